"""Private: one small module per command."""
