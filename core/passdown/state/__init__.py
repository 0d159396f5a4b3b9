"""Application records: jobs, segments and markers."""
