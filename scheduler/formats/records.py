"""Records as they are served and stored. Fields may be added; any other change raises their version."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec

VERSION = 1
SHADOW_VERSION = 1

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e10)]


class ScoredNode(msgspec.Struct, gc=False):
    name: str
    total: int
    scores: dict[str, int]
    """By plugin, weighted."""


class MovedPod(msgspec.Struct, gc=False):
    pod: str
    node: str = msgspec.field(name="from")
    target: str = msgspec.field(name="to")

    def __str__(self) -> str:
        return f"{self.pod} from {self.node} to {self.target}"


class DecisionRecord(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, gc=False):
    """One attempt to schedule one Pod."""

    version: int
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    namespace: str
    name: str
    uid: str
    profile: str
    outcome: str
    """scheduled, unschedulable or error."""
    attempt: int
    node: str = ""
    nominated_node: str = ""
    message: str = ""
    nodes: int = 0
    feasible_nodes: int = 0
    rejections: dict[str, int] = {}
    """By plugin, the number of nodes that it was the first to reject."""
    top_nodes: list[ScoredNode] = []
    victims: list[str] = []
    moves: list[MovedPod] = []
    decision_seconds: _Seconds
    total_seconds: _Seconds
    """Since the Pod was first queued."""


class Verdict(StrEnum):
    SAME = "same"
    EQUAL = "equal"
    LOWER = "lower"
    REFUSED = "refused"
    PARTIAL_GANG = "partial_gang"
    WOULD_START = "would_start"
    EVICTED_TOO = "evicted_too"
    OTHER_VICTIM = "other_victim"
    SPARED = "spared"
    NOT_COMPARED = "not_compared"


AGREEMENTS = (Verdict.SAME, Verdict.EQUAL)
OF_BINDINGS = (*AGREEMENTS, Verdict.LOWER, Verdict.REFUSED, Verdict.PARTIAL_GANG)
OF_VICTIMS = (Verdict.EVICTED_TOO, Verdict.OTHER_VICTIM, Verdict.SPARED)


class ShadowRecord(
    msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, gc=False, tag_field="kind", tag=True
):
    """What Berth would have done in another scheduler's place. With no `outcome`, it passes for no decision."""

    version: int
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    scheduler: str
    verdict: str
    namespace: str
    name: str
    uid: str
    gang: str = ""
    actual_node: str = ""
    berth_nodes: list[str] = []
    berth_victims: list[str] = []
    preemptor: str = ""
    pods: int = 0
    waited_seconds: _Seconds = 0
    cause: str = ""
    """The plugin that refuses the actual node, or that scores it furthest below the best."""
    message: str = ""
    top_nodes: list[ScoredNode] = []


Record = DecisionRecord | ShadowRecord


class DecisionList(msgspec.Struct):
    version: int
    items: list[DecisionRecord]


# Rotated logs are named as kube-apiserver names its own, so that log shippers' patterns fit both.
_STAMP = "%Y-%m-%dT%H-%M-%S.%f"


def rotated_name(log: Path, when: datetime) -> Path:
    return log.with_name(f"{log.stem}-{when.astimezone(UTC).strftime(_STAMP)[:-3]}{log.suffix}")


def rotation_time(log: Path, name: str) -> datetime | None:
    """When the file of this name was rotated from `log`, or None if it is some other file."""
    match = re.fullmatch(rf"{re.escape(log.stem)}-([-0-9T]{{19}}\.[0-9]{{3}}){re.escape(log.suffix)}(\.gz)?", name)
    try:
        return datetime.strptime(match[1], _STAMP).replace(tzinfo=UTC) if match else None
    except ValueError:
        return None
