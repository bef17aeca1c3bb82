"""A node on which a Pod would fit after some evictions."""

from __future__ import annotations

from typing import NamedTuple

from scheduler.objects.pod import Pod


class Candidate(NamedTuple):
    row: int
    victims: tuple[Pod, ...]
    """The most important first."""
    violations: int
    """How many of them a PodDisruptionBudget would have kept."""
