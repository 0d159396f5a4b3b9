"""One adapter per coding agent, and the registry through which other packages use them."""
