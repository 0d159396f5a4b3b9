"""String and date functions."""
