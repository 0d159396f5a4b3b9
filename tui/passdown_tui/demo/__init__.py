"""A temporary project, its past sessions and a scripted agent, for `passdown demo`."""
