"""The requests and replies of the extender protocol, whose shapes are those of Go structs without JSON names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from scheduler.objects.pod import Pod

_T = TypeVar("_T")


class Victims(NamedTuple):
    uids: list[str]
    violations: int


class Verdicts(NamedTuple):
    passed: list[str]
    failed: dict[str, str]
    unresolvable: dict[str, str]
    error: str


class _Object:
    """A JSON object as Go reads it: a name matches in any case, and null is as good as absent."""

    def __init__(self, raw: bytes | Raw) -> None:
        fields = msgspec.json.decode(raw, type=dict[str, Raw] | None) or {}
        self._fields: dict[str, Raw] = {name.lower(): value for name, value in fields.items()}

    def get(self, name: str, shape: type[_T]) -> _T | None:
        if (raw := self._fields.get(name.lower())) is None:
            return None
        try:
            value: _T | None = msgspec.json.decode(raw, type=shape | None)
        except msgspec.ValidationError as error:
            raise ValueError(f"{name}: {error}") from None
        return value

    def inner(self, name: str) -> _Object:
        return _Object(self._fields.get(name.lower(), b"null"))

    def each(self, name: str) -> list[_Object]:
        return [_Object(raw) for raw in self.get(name, list[Raw]) or ()]


def _pod(pod: Pod) -> dict[str, Any]:
    """As kube-scheduler's cache has it: without its kind."""
    document: dict[str, Any] = msgspec.json.decode(pod.raw, type=dict[str, Raw])
    if pod.node_name:  # The JSON of an assumed Pod has none.
        document["spec"] = msgspec.json.decode(document["spec"], type=dict[str, Raw]) | {"nodeName": pod.node_name}
    return {key: value for key, value in document.items() if key not in ("apiVersion", "kind")}


def nodes_request(pod: Pod, names: Sequence[str], whole_nodes: Mapping[str, bytes] | None) -> bytes:
    """For filter and prioritize. Without `whole_nodes` only the names are sent."""
    if whole_nodes is None:
        return msgspec.json.encode({"Pod": _pod(pod), "Nodes": None, "NodeNames": names})
    nodes = {"metadata": {}, "items": [Raw(whole_nodes[name]) for name in names]}
    return msgspec.json.encode({"Pod": _pod(pod), "Nodes": nodes, "NodeNames": None})


def preempt_request(pod: Pod, victims: Iterable[tuple[str, Sequence[Pod], int]], *, whole: bool) -> bytes:
    by_node = {
        name: {"Pods": [_pod(each) if whole else {"UID": each.uid} for each in pods], "NumPDBViolations": violations}
        for name, pods, violations in victims
    }
    full, brief = (by_node, None) if whole else (None, by_node)
    return msgspec.json.encode({"Pod": _pod(pod), "NodeNameToVictims": full, "NodeNameToMetaVictims": brief})


def bind_request(pod: Pod, node_name: str) -> bytes:
    request = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
    return msgspec.json.encode(request)


# Each reader raises ValueError for a reply of another shape.


def read_verdicts(body: bytes, *, by_name: bool) -> Verdicts:
    reply = _Object(body)
    passed = reply.get("NodeNames", list[str]) if by_name else None
    if passed is None:
        passed = [node.inner("metadata").get("name", str) or "" for node in reply.inner("Nodes").each("items")]
    failed, unresolvable = (
        {node: reason or "" for node, reason in (reply.get(name, dict[str, str | None]) or {}).items()}
        for name in ("FailedNodes", "FailedAndUnresolvableNodes")
    )
    return Verdicts(passed, failed, unresolvable, reply.get("Error", str) or "")


def read_scores(body: bytes) -> Counter[str]:
    scores: Counter[str] = Counter()
    for item in map(_Object, msgspec.json.decode(body, type=list[Raw] | None) or ()):
        scores[item.get("Host", str) or ""] += item.get("Score", int) or 0
    return scores


def read_victims(body: bytes) -> dict[str, Victims]:
    by_node = {
        name: _Object(raw) for name, raw in (_Object(body).get("NodeNameToMetaVictims", dict[str, Raw]) or {}).items()
    }
    return {
        name: Victims([pod.get("UID", str) or "" for pod in each.each("Pods")], each.get("NumPDBViolations", int) or 0)
        for name, each in by_node.items()
    }


def read_error(body: bytes) -> str:
    return _Object(body).get("Error", str) or ""
