"""Times passdown as whole processes, relative to baselines. See docs/benchmarks.md."""
