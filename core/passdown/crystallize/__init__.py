"""The optional language-model pass that rewrites a note's summary and items."""
