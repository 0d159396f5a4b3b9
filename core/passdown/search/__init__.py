"""Searches past sessions by text, changed file and date."""
