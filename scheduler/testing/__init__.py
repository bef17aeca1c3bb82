"""Runs a plugin through the real engine, with no cluster. docs/sdk.md lists what is public of these names."""

from scheduler.sandbox.builders import node, pod
from scheduler.testing._harness import Harness

__all__ = ["Harness", "node", "pod"]
