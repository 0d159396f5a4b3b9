"""Computes project status, and formats it for the user and the agent at session start."""
