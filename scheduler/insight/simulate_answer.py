"""The answer of `simulate`, as `-o json` prints it."""

from __future__ import annotations

import msgspec

from scheduler.formats.records import MovedPod


class Outcome(msgspec.Struct):
    pod: str
    node: str | None = None
    was: str | None = None
    """Its node before a drain, a repack or a move."""
    message: str = ""


class Difference(msgspec.Struct, rename="camel"):
    pod: str
    node: str | None
    other_node: str | None
    message: str


class BrokenGang(msgspec.Struct, kw_only=True, rename="camel"):
    gang: str
    minimum: int
    running: int
    lost: list[str]
    starts_again: bool
    message: str


class StrainedBudget(msgspec.Struct, kw_only=True, rename="camel"):
    """A PodDisruptionBudget that would refuse an eviction, if all were asked for at once."""

    budget: str
    allowed: int
    pods: list[str]
    blocks: bool
    """False if the drain need only wait for replacements."""
    reason: str


class Drained(msgspec.Struct, kw_only=True, rename="camel"):
    nodes: list[str]
    broken_gangs: list[BrokenGang]
    budgets: list[StrainedBudget]


class JoinedDomain(msgspec.Struct, kw_only=True, rename="camel"):
    label: str
    value: str | None
    """None if the model lacks the label."""
    nodes: int
    """With the copies."""
    largest_before: int
    """The most nodes that any domain of that label had."""


class Copies(msgspec.Struct):
    like: str
    count: int
    topology: list[JoinedDomain]


class Unhelped(msgspec.Struct, kw_only=True, rename="camel"):
    """It waits even when there are copies to spare."""

    job: str
    pods: list[str]
    held_by: str
    message: str


class NodesNeeded(msgspec.Struct, kw_only=True, rename="camel"):
    count: int
    filled: int
    """How many of them their Pods would fill, by amounts alone."""
    relies_on_preemption: bool
    without_preemption: int | None
    """None if Pods are evicted however many nodes there are."""
    unhelped: list[Unhelped]


class Simulation(msgspec.Struct, kw_only=True, rename="camel"):
    placed: int
    pending: int
    evicted: list[str]
    moves: list[MovedPod]
    nodes_in_use_before: int
    nodes_in_use: int
    pods: list[Outcome]
    differences: list[Difference] | None = None
    """With another configuration: the Pods that it would place elsewhere, strand, or no longer strand."""
    drain: Drained | None = None
    copies: Copies | None = None
    nodes_needed: NodesNeeded | None = None
