"""Files, locks, paths, processes and caches."""
