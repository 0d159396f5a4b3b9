"""Imports past transcripts that the hooks did not capture."""
