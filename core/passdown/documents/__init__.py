"""Parses, renders and edits markdown documents in place."""
