"""A Pod that is evicted so that its controller makes it again on another node."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec

from scheduler.formats.records import MovedPod
from scheduler.objects.pod import Pod

_NAMED_FOR_GOOD = ("StatefulSet",)


@dataclass(frozen=True, eq=False)
class Move:
    pod: Pod
    """On the node that it leaves."""
    target: str

    @property
    def held(self) -> Pod:
        """The Hold that stands for its replacement."""
        return msgspec.structs.replace(self.pod, uid=f"{self.pod.uid}/moved", node_name=self.target, choices=None)

    @property
    def replacement(self) -> Pod:
        """As its controller is expected to make it."""
        document = msgspec.json.decode(self.pod.raw) | {"status": {}}
        document["spec"].pop("nodeName", None)
        raw, uid = msgspec.json.encode(document), f"{self.pod.uid}/again"
        return msgspec.structs.replace(self.pod, uid=uid, raw=raw, node_name="", started="", bound_at="", choices=None)

    @property
    def record(self) -> MovedPod:
        return MovedPod(self.pod.key, self.pod.node_name, self.target)

    def is_replaced_by(self, other: Pod) -> bool:
        owner = self.pod.controller
        if owner is None or other.controller is None or other.controller.uid != owner.uid or other.uid == self.pod.uid:
            return False
        return other.name == self.pod.name if owner.kind in _NAMED_FOR_GOOD else other.requests == self.pod.requests
