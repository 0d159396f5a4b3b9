"""Readers that turn a client's transcript into a redacted Session."""
