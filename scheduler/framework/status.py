"""What a plugin answers: of a Pod as a whole, or of every node at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.objects.pod import Pod


class Code(Enum):
    """The values are upstream's names, as they appear in metrics."""

    SUCCESS = "Success"
    SKIP = "Skip"
    WAIT = "Wait"
    UNSCHEDULABLE = "Unschedulable"
    UNRESOLVABLE = "UnschedulableAndUnresolvable"
    ERROR = "Error"


@dataclass(frozen=True, slots=True)
class Status:
    """Wherever a Status may be returned, None means success."""

    code: Code = Code.SUCCESS
    reasons: tuple[str, ...] = ()
    timeout: float = 0
    node_names: frozenset[str] | None = None
    is_guarantee: bool = False
    guaranteed_in: frozenset[str] = frozenset()
    against: frozenset[str] | None = None
    lacking: tuple[str, ...] = ()
    among: Callable[[Pod], bool] | None = field(default=None, compare=False)
    is_over_quota: bool = False
    holds_until: float | None = None

    @staticmethod
    def unschedulable(*reasons: str) -> Status:
        """Not as things stand, but evicting Pods might change that."""
        return Status(Code.UNSCHEDULABLE, reasons)

    @staticmethod
    def unresolvable(*reasons: str) -> Status:
        """Not as things stand, and evicting Pods would not help. The Pod is still retried when things change."""
        return Status(Code.UNRESOLVABLE, reasons)

    @staticmethod
    def error(message: str) -> Status:
        """Something broke. The Pod is retried after a backoff, without waiting for anything to change."""
        return Status(Code.ERROR, (str(message),))

    @staticmethod
    def skip() -> Status:
        """This plugin has nothing to do for this Pod at the point that follows."""
        return SKIP

    @staticmethod
    def wait(timeout: float, reason: str = "") -> Status:
        """From Permit: hold the Pod's room until it is allowed or rejected, for at most `timeout` seconds."""
        return Status(Code.WAIT, (reason,) if reason else (), timeout)

    @staticmethod
    def only(node_names: Iterable[str]) -> Status:
        """From PreFilter: no other node is worth filtering."""
        return Status(node_names=frozenset([node_names] if isinstance(node_names, str) else node_names))

    @staticmethod
    def guaranteed(*resources: str) -> Status:
        """From `admit`: it is owed its room, so priority protects no Pod of another namespace from it."""
        return Status().but_guaranteed(*resources)

    @staticmethod
    def guaranteed_against(teams: Iterable[str]) -> Status:
        """From `admit`: a guarantee that exposes only these teams. For new victims, the plugin must `wake` it."""
        return Status(is_guarantee=True, against=frozenset([teams] if isinstance(teams, str) else teams))

    @staticmethod
    def short_of(resources: Iterable[str], among: Callable[[Pod], bool], *reasons: str) -> Status:
        """From `admit`: it would be admitted once enough Pods `among` those with these resources left, on any nodes."""
        return Status(Code.UNSCHEDULABLE, reasons, lacking=tuple(resources), among=among)

    @staticmethod
    def until(wall_time: float) -> Status:
        """From `admit`: no objection, and if it still waits by then, judge it again."""
        return Status(holds_until=wall_time)

    def but_guaranteed(self, *resources: str) -> Status:
        return replace(self, is_guarantee=True, guaranteed_in=frozenset(resources))

    def over_quota(self) -> Status:
        """Of a rejection from `admit` that no new node would mend. Its Pods get the reason QuotaExceeded."""
        return replace(self, is_over_quota=True)

    @property
    def rejects(self) -> bool:
        return self.code is Code.UNSCHEDULABLE or self.code is Code.UNRESOLVABLE

    @property
    def is_open_guarantee(self) -> bool:
        """Against any team."""
        return self.is_guarantee and self.against is None

    @property
    def message(self) -> str:
        return ", ".join(self.reasons)


SKIP = Status(Code.SKIP)


class Rejections(NamedTuple):
    """A Filter's answer: a code for each node asked about. 0 passes, and `table` says what the others mean."""

    codes: Ints | Mask
    table: Mapping[int, Status] | Sequence[Status]

    @staticmethod
    def where(rejected: Mask, status: Status) -> Rejections:
        return Rejections(rejected, {1: status})

    @staticmethod
    def first_of(checks: Iterable[tuple[Mask, Status]]) -> Rejections | None:
        """Each node gets the status of the first check that is true for it."""
        failed = [(rejected, status) for rejected, status in checks if np.count_nonzero(rejected)]
        if len(failed) < 2:
            return Rejections.where(*failed[0]) if failed else None
        codes = np.zeros(len(failed[0][0]), dtype=np.int64)
        for code in range(len(failed), 0, -1):
            codes[failed[code - 1][0]] = code
        return Rejections(codes, {code: status for code, (_, status) in enumerate(failed, 1)})


class PluginError(Exception):
    """A plugin raised or answered with an error. The text is upstream's, and becomes the Pod's message."""

    def __init__(self, point: str, plugin: str, cause: str | Exception) -> None:
        if isinstance(cause, Exception):
            cause = f"{type(cause).__name__}: {cause}"
        self.point, self.plugin = point, plugin
        what = f'"{plugin}" filter plugin' if point == "Filter" else f'{point} plugin "{plugin}"'
        super().__init__(f"running {what}: {cause}")
