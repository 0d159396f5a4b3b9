"""The `passdown-hook` entry point."""
