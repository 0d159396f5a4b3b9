"""Plan and apply the steps that end a session: note, commits and hand-off files."""
