"""Extracts a `Draft` from a `Session` with heuristics; no language model is used."""
