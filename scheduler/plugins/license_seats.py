"""Holds the Pods that use a licence to its number of seats, across the cluster."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

import msgspec

from scheduler import sdk
from scheduler.sdk import POD, Action, CycleState, Hint, Node, Nodes, Plugin, Pod, Rejections, Status

ANNOTATION = "berth/licenses"
_NAME = r"[^\s=,]+"
_ITEM = re.compile(rf"\s*({_NAME})\s*=\s*([0-9]{{1,9}})\s*")
_MOST_NAMED = 5


def _read(pod: Pod) -> tuple[Counter[str], list[str]]:
    """The seats that it asks for, and the items that are malformed."""
    seats, malformed = Counter[str](), []
    for item in pod.annotations.get(ANNOTATION, "").split(","):
        if match := _ITEM.fullmatch(item):
            seats[match[1]] += int(match[2])
        elif item.strip():
            malformed.append(item.strip())
    return +seats, malformed


class LicenseSeats(Plugin):
    class Args(sdk.Args):
        seats: dict[str, int] = msgspec.field(default_factory=dict)

        def problems(self) -> Iterable[tuple[str, str]]:
            for name, count in self.seats.items():
                if not re.fullmatch(_NAME, name):
                    yield "seats", f"the name {name!r} must not be empty, or hold a space, a comma or '='"
                if count < 0:
                    yield "seats", f"{name} must have 0 seats or more, not {count}"

    pod_annotations = (ANNOTATION,)

    def setup(self) -> None:
        self._taken = self.ledger(lambda pod: _read(pod)[0] if ANNOTATION in pod.annotations else None)

    def hints(self) -> Iterable[Hint]:
        return [Hint(POD, Action.UPDATE | Action.DELETE, lambda pod, old, new: bool(_read(old)[0] & _read(pod)[0]))]

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if ANNOTATION not in pod.annotations:
            return Status.skip()
        wanted, malformed = _read(pod)
        if malformed:
            return Status.unresolvable(
                f"the annotation {ANNOTATION} has {malformed[0][:60]!r} where NAME=COUNT belongs"
            )
        for name, count in wanted.items():
            if name not in self.args.seats:
                return Status.unresolvable(f"licence {name[:60]} is not among the seats of LicenseSeats")
            if count > self.args.seats[name]:
                return Status.unresolvable(f"licence {name} has {self.args.seats[name]} seat(s), and it needs {count}")
        state[self] = wanted
        for name, count in wanted.items():
            if (taken := self._taken.total(name)) + count > (seats := self.args.seats[name]):
                return Status.unschedulable(
                    f"licence {name} has {taken} of {seats} seat(s) in use, and it needs {count}"
                )
        return None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        """PreFilter has the plainer message. This is what knows of victims and nominations."""
        return Rejections.first_of(
            (
                nodes.total(self._taken, name) + count > self.args.seats[name],
                Status.unschedulable(f"node(s) had no free seat of licence {name}"),
            )
            for name, count in state[self].items()
        )

    def describe_node(self, state: CycleState, pod: Pod, node: Node) -> str:
        found = []
        for name, count in state.get(self, {}).items():
            if node.total(self._taken, name) + count > self.args.seats[name]:
                holders = sorted(self._taken.holders(name))
                more = f" and {len(holders) - _MOST_NAMED} more" if len(holders) > _MOST_NAMED else ""
                found.append(f"{name} is held by {', '.join(holders[:_MOST_NAMED]) or 'nominated Pods'}{more}")
        return "; ".join(found)
