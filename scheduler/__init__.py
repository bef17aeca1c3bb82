"""Berth, a Kubernetes scheduler. Only `scheduler.sdk` and `scheduler.testing` are public."""
