"""Parsers and writers for the hand-off file formats."""
