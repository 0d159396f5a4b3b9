"""The command-line interface and the Textual screens."""
