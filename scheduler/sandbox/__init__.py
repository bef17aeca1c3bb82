"""Private: a real control plane on loopback, for the demo and the tests."""
