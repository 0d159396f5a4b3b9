"""Run a client and collect its sessions."""
