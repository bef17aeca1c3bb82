"""An engine that commits nothing, and compares another scheduler's decisions with its own."""
