"""Private: carries out the engine's work."""
