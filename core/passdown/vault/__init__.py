"""The vault, a directory of Markdown notes, and the caches derived from it."""
