"""Transcript parsing that the adapters share."""
