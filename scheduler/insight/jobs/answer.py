"""The answer about a job, as `-o json` prints it."""

from __future__ import annotations

import msgspec

from scheduler.formats.records import DecisionRecord, MovedPod


class Change(msgspec.Struct, kw_only=True, rename="camel", omit_defaults=True):
    """`action` says which of the other fields it has."""

    action: str
    text: str
    object: str = ""
    """`Kind/name` or `Kind/namespace/name`, of what is to be changed."""
    amounts: dict[str, str] = {}
    count: int = 0
    like: str = ""
    labels: dict[str, str] = {}
    nodes: list[str] = []
    pods: list[str] = []
    budgets: list[str] = []
    """The PodDisruptionBudgets that would not let all of `pods` be evicted."""
    taints: list[str] = []
    seconds: int = 0
    until: str = ""


class Fix(msgspec.Struct, rename="camel"):
    """With all of its changes the job starts, as an attempt has shown."""

    text: str
    changes: list[Change]
    victims: list[str] = []
    """Those that it then preempts."""
    ahead: list[str] = []
    """The waiting gangs and Pods that start with it too, and go first."""
    is_least: bool = True
    """False if the search for a smaller one of its kind was cut short."""


class JobExplanation(msgspec.Struct, kw_only=True, rename="camel"):
    job: str
    profile: str = ""
    gang: str | None = None
    stage: str = ""
    summary: str = ""
    held_by: str = ""
    """As `what_holds` says."""
    message: str = ""
    short_of: dict[str, str] = {}
    never_fits: bool = False
    fix: str = ""
    """All of `fixes` in words, or advice where there is none."""
    fixes: list[Fix] = []
    start_estimate: str | None = None
    minimum: int = 0
    pending: list[str] = []
    placed: dict[str, str] = {}
    """By Pod, the node that it is bound to."""
    placements: dict[str, str] = {}
    """By Pod, the node that it would go to."""
    ahead: list[str] = []
    """The waiting gangs and Pods that start before it is tried."""
    victims: list[str] = []
    moves: list[MovedPod] = []
    source: str = "evaluation"
    records: list[DecisionRecord] = []
