"""Git queries and commits."""
