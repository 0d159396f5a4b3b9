"""Open, edit and persist a review."""
