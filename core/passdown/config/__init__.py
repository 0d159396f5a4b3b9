"""User settings, repository configuration and trust."""
