"""One module per command. Each module's docstring is the command's `--help` text."""
