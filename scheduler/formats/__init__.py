"""Private: reads text: YAML, durations and names."""
