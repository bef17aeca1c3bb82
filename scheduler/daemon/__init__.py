"""Private: the running service."""
