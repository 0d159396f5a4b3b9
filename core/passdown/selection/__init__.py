"""Selects the files for the work commit, on positive evidence that the session wrote them."""
