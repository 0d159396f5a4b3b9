"""Install and remove client configuration."""
