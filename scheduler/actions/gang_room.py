"""An upper bound on how many members of a gang fit, which spares most hopeless trials and ranks the domains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.resources import LIMIT
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.filtering import run_filters, run_pre_filters
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState
from scheduler.objects.pod import Pod, share

# What these reject, no member placed or victim evicted can mend.
_STATIC = frozenset({"NodeAffinity", "NodeUnschedulable", "TaintToleration"})


@dataclass(eq=False)
class Member:
    profile: Profile
    pod: Pod
    answers: dict[Hashable, Any] | None = None

    @property
    def kind(self) -> Hashable:
        """Equal for members that need the same of a node. Their labels often differ, by an index."""
        return self.profile.name, self.pod.constraints, tuple(self.pod.requests.items())


class Room:
    def __init__(self, members: Sequence[Member]) -> None:
        self._cluster = members[0].profile.cluster
        kinds = [member.kind for member in members]
        examples = dict(zip(kinds, members, strict=True))
        self.is_uniform = len(examples) == 1
        self._kinds = [(count, _needs(examples[k]), self._allowed(examples[k])) for k, count in Counter(kinds).items()]
        self._largest: dict[str, int] = {}
        for resource in () if self.is_uniform else {r for member in examples.values() for r in member.pod.requests}:
            self._largest[resource] = int(self._cluster.resources[resource].divisor.max(initial=1))

    def size(self, pod: Pod) -> float:
        """Its greatest share of the largest node. 0 in a gang whose members are alike."""
        return max((share(pod, resource) / most for resource, most in self._largest.items()), default=0)

    def _allowed(self, member: Member) -> Mask:
        profile, rows, state = member.profile, self._cluster.all_rows, CycleState()
        state.left_out = frozenset(profile.plugins.keys() - _STATIC)
        state.skipped_filters |= state.left_out
        rows = run_pre_filters(profile, state, member.pod, rows, Diagnosis(len(rows)))
        allowed = np.zeros(self._cluster.size, dtype=np.bool_)
        allowed[run_filters(profile, state, member.pod, rows, None, []).index] = True
        return allowed

    def _slots(self, needs: list[tuple[str, int]], allowed: Mask, most: int, emptied: bool) -> Ints:
        slots = allowed * most
        for resource, amount in needs:
            column = self._cluster.resources[resource]
            slots = np.minimum(slots, np.maximum(column.allocatable if emptied else column.free, 0) // amount)
        return slots

    def by_domain(self, codes: Ints, emptied: bool = False) -> Ints:
        """For each code, at most how many members fit on its rows; with `emptied`, if they ran nothing else."""
        total = np.zeros(int(codes.max(initial=0)) + 1, dtype=np.int64)
        for count, needs, allowed in self._kinds:
            slots = np.bincount(codes, self._slots(needs, allowed, count, emptied), len(total))
            total += np.minimum(slots, count).astype(np.int64)
        return total

    def spare_by_domain(self, codes: Ints) -> Ints:
        """For each code, how many of the commonest member its rows have room for, however many there are."""
        _, needs, allowed = max(self._kinds, key=lambda kind: kind[0])
        return np.bincount(codes, self._slots(needs, allowed, 2**20, False)).astype(np.int64)

    def within(self, rows: Rows, emptied: bool = False) -> int:
        return sum(
            min(count, int(self._slots(needs, allowed, count, emptied)[rows.index].sum()))
            for count, needs, allowed in self._kinds
        )

    def scarcest(self, rows: Rows) -> tuple[str, int] | None:
        """The resource that limits the members most, and how much of it one of them needs."""
        found = [
            (int(self._slots([need], allowed, count, False)[rows.index].sum()) - count, need)
            for count, needs, allowed in self._kinds
            for need in needs
            if allowed[rows.index].any()
        ]
        return min(found)[1] if found and min(found)[0] < 0 else None


def _needs(member: Member) -> list[tuple[str, int]]:
    """Only what its profile would surely check."""
    fit: Any = next((hook.plugin for hook in member.profile.filter if hook.name == "NodeResourcesFit"), None)
    needs: list[tuple[str, int]] = [] if fit is None or fit.guarded else fit.checked_needs(member.pod)
    return [(resource, min(amount, LIMIT)) for resource, amount in needs]
