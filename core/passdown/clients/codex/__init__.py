"""The Codex adapter."""
