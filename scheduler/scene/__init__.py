"""Private: loads a cluster into an engine that only answers questions."""
