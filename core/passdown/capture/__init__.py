"""Writes each segment of a session to exactly one note."""
