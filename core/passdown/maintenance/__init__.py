"""The queue worker, retention and session deletion."""
