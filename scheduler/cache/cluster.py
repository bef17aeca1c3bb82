"""The cluster as the scheduler believes it to be. A node is a row."""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.codes import CodeColumn, V
from scheduler.cache.holds import Holds, Rivals
from scheduler.cache.ledger import Ledger
from scheduler.cache.outranked import Outranked
from scheduler.cache.queries import Queries
from scheduler.cache.resources import Resources
from scheduler.cache.store import Store
from scheduler.objects.kept import Kept
from scheduler.objects.meta import Kind, T
from scheduler.objects.node import Node
from scheduler.objects.pod import Pod, share

_L = TypeVar("_L", bound=Ledger)
_M = TypeVar("_M")

NO_PODS = 2**62
"""The lowest priority on a node that has no Pods."""
_MOST_CODE_COLUMNS = 256
_MEMO_CELLS = 4_000_000
"""Memos are mostly columns, so their number is bounded by this over the number of rows."""


class Cluster:
    """Every column has `size` rows. A row may lack its node, since a Pod may be seen before it and may outlive it."""

    def __init__(self) -> None:
        self.kept = Kept()
        self.kept_of_nodes = Kept()
        self.size = 0
        self.nodes: list[Node | None] = []
        self.names: list[str] = []
        self.row_of: dict[str, int] = {}
        """A name has a row for as long as it has a node, a Pod or a Hold."""
        self.node_by_uid: dict[str, Node] = {}
        self.raw_nodes: dict[str, bytes] = {}
        """JSON by name, only if `kept_of_nodes.whole`."""
        self.pods: dict[str, Pod] = {}
        """Bound and assumed Pods by UID, of every scheduler."""
        self.pods_on: list[dict[str, Pod]] = []
        self.assumed: set[str] = set()
        self.doomed: set[str] = set()
        """Pods that a scheduler has preempted. The watch may not show our own victims as terminating yet."""
        self.holds = Holds(lambda: Rivals(self.row_of, self.size, self._blank))
        self.evictions: deque[tuple[float, Pod]] = deque(maxlen=1024)
        """The latest Pods to be doomed, and when."""
        self.lowest_priority: Ints = np.zeros(0, dtype=np.int64)
        self.resources = Resources()
        self.queries = Queries(self.pods, self.row_of)
        self.outranked = Outranked(self.pods, self.row_of)
        self.label_keys: Counter[str] = Counter()
        """How many nodes have each."""
        self.stores: dict[Kind[Any], Store[Any]] = {}
        self.ledgers: dict[Hashable, tuple[Ledger, Callable[[], Ledger]]] = {}
        self.shared: dict[Hashable, Any] = {}
        self.code_columns: dict[Hashable, CodeColumn[Any]] = {}
        self.images: dict[str, dict[int, int]] = {}
        """By image name, its size on each row that has it."""
        self.node_version = 0
        """Rises whenever a node comes, goes or changes."""
        self.pod_events = 0
        """Rises whenever a placed Pod comes, goes or changes, but not in a Transaction."""
        self._memos: dict[Hashable, Any] = {}
        self._all_rows: Rows | None = None
        self._free_rows: list[int] = []

    # Reading

    @property
    def all_rows(self) -> Rows:
        """The rows that have a node."""
        if self._all_rows is None:
            self._all_rows = Rows(np.flatnonzero(np.array([node is not None for node in self.nodes], dtype=np.bool_)))
        return self._all_rows

    def node(self, name: str) -> Node | None:
        row = self.row_of.get(name)
        return None if row is None else self.nodes[row]

    def node_at(self, row: int) -> Node:
        node = self.nodes[row]
        assert node is not None, "only rows with a node are filtered or scored"
        return node

    def rivals_on(self, row: int, pod: Pod) -> list[Pod]:
        """The Holds on one node that go before `pod`."""
        return [held for held in self.holds.on(row) if held.uid != pod.uid and self.holds.outranks(held, pod)]

    def holding_room_on(self, row: int, pod: Pod) -> list[Pod]:
        """The Pods on a node, and the Holds that `pod` must leave room for."""
        return [*self.pods_on[row].values(), *self.rivals_on(row, pod)]

    def label(self, key: str) -> CodeColumn[str]:
        """All keys that no node has share one column, so a Pod that makes some up displaces no real one."""
        if key not in self.label_keys:
            return self.code_columns.get(None) or self.code_column(None, lambda node: None)
        return self.code_columns.get(key) or self.code_column(key, lambda node: node.labels.get(key))

    def code_column(self, key: Hashable, value_of: Callable[[Node], V | None]) -> CodeColumn[V]:
        """Kept up as nodes change. Plain strings as keys are taken by labels."""
        column = self.code_columns.get(key)
        if column is None:
            if len(self.code_columns) >= _MOST_CODE_COLUMNS:
                # Memos may hold codes, which mean nothing in a column that is built anew.
                self.code_columns.clear()
                self._memos.clear()
            column = self.code_columns[key] = CodeColumn(value_of, self.nodes)
        return column

    def memo(self, key: Hashable, compute: Callable[[], _M]) -> _M:
        """For what depends on nothing but `key` and the Node objects. It is dropped when any of them changes."""
        try:
            found: _M = self._memos[key]
        except KeyError:
            found = compute()
            if len(self._memos) >= min(4096, max(256, _MEMO_CELLS // (self.size + 1))):
                del self._memos[next(iter(self._memos))]
            self._memos[key] = found
        return found

    def room_after_evictions(self, row: int, resource: str, priority: int) -> int:
        """What is free on a node once every Pod below that priority has left it."""
        room = self.resources.free(row, resource)
        if self.lowest_priority.item(row) < priority:
            room += sum(share(pod, resource) for pod in self.pods_on[row].values() if pod.priority < priority)
        return room

    def forget_idle(self) -> None:
        """What was worked out for Pods that may have left. All of it is made again on demand."""
        self._memos.clear()
        self.outranked.sums.clear()
        self.resources.tighten()
        for queries in self.queries, *(rivals.queries for rivals in self.holds.rivals.values()):
            queries.forget_idle()

    def store(self, kind: Kind[T]) -> Store[T]:
        """Asking for a kind before the engine starts is what has it watched."""
        if kind not in self.stores:
            self.stores[kind] = Store(kind)
        return self.stores[kind]

    def ledger(self, key: Hashable, make: Callable[[], _L]) -> _L:
        """The one ledger of this key, which all profiles share."""
        if key not in self.ledgers:
            self.ledgers[key] = make().filled(self.pods.values(), self.row_of), make
        return self.ledgers[key][0]  # type: ignore[return-value]

    def share(self, make: Callable[..., _M], *arguments: Any) -> _M:
        """The one object of this class, for what plugins of all profiles must agree on. The first caller makes it."""
        if make not in self.shared:
            self.shared[make] = make(self, *arguments)
        found: _M = self.shared[make]
        return found

    def _blank(self, like: Ledger) -> Ledger:
        return next(make() for ledger, make in self.ledgers.values() if ledger is like)

    # Nodes

    def set_node(self, node: Node) -> Node | None:
        """Returns the node of that name that it replaces."""
        row = self._row_for(node.name)
        old = self.nodes[row]
        if old != node:
            self._write_node(row, old, node)
        return old

    def remove_node(self, name: str) -> Node | None:
        """Its Pods stay until they are removed themselves."""
        old = self.node(name)
        if old is not None:
            row = self.row_of[name]
            self._write_node(row, old, None)
            self._free_row(row)
        return old

    def _write_node(self, row: int, old: Node | None, new: Node | None) -> None:
        self.nodes[row] = new
        self.node_version += 1
        self._memos.clear()
        if old is None or new is None:
            self._all_rows = None
        if old is not None:
            del self.node_by_uid[old.uid]
        if new is not None:
            self.node_by_uid[new.uid] = new
        self.resources.offer(row, new)
        for label in new.labels if new else ():
            self.label_keys[label] += 1
        for label in old.labels if old else ():
            self.label_keys[label] -= 1
            if not self.label_keys[label]:
                del self.label_keys[label]
        for key, column in list(self.code_columns.items()):
            column.update(row, new)
            if column.stale:
                del self.code_columns[key]
        images = new.images if new else {}
        for image in old.images.keys() - images.keys() if old else ():
            del self.images[image][row]
            if not self.images[image]:
                del self.images[image]
        for image, size in images.items():
            self.images.setdefault(image, {})[row] = size

    def _row_for(self, name: str) -> int:
        row = self.row_of.get(name)
        if row is None:
            if not self._free_rows:
                self._grow()
            # The lowest, so that the rows in use stay a prefix whenever they can.
            row = self.row_of[name] = heapq.heappop(self._free_rows)
            self.names[row] = name
        return row

    def _grow(self) -> None:
        more = max(8, self.size // 16)
        self._free_rows = list(range(self.size, self.size + more))
        self.size += more
        self.nodes += [None] * more
        self.names += [""] * more
        self.pods_on += [{} for _ in range(more)]
        self.lowest_priority = np.concatenate([self.lowest_priority, np.full(more, NO_PODS, dtype=np.int64)])
        self.resources.grow(more)
        self.holds.rivals.clear()
        self.code_columns.clear()
        self._memos.clear()
        self.node_version += 1

    def _free_row(self, row: int) -> None:
        if self.nodes[row] is None and not self.pods_on[row] and not self.holds.on(row):
            del self.row_of[self.names[row]]
            self.names[row] = ""
            heapq.heappush(self._free_rows, row)

    # Pods

    def set_pod(self, pod: Pod) -> Pod | None:
        """Count a bound Pod, in place of any earlier or assumed version of it, which is returned."""
        old = self.pods.get(pod.uid)
        if old is not None and old.counts_like(pod):
            self.pods[pod.uid] = self.pods_on[self.row_of[pod.node_name]][pod.uid] = pod
            self.assumed.discard(pod.uid)
            return old
        doomed = pod.uid in self.doomed
        if old is not None:
            self.remove_pod(pod.uid)
        self.add_pod(pod, assumed=False, doomed=doomed)
        return old

    def assume(self, pod: Pod) -> None:
        """Count a Pod on its `node_name` before it is bound. It stays until it is confirmed or removed."""
        assert pod.uid not in self.pods and pod.uid not in self.holds.pods, "a Pod counts once"
        self.add_pod(pod, assumed=True, doomed=False)

    def add_pod(self, pod: Pod, assumed: bool, doomed: bool) -> None:
        row = self._row_for(pod.node_name)
        self.pods[pod.uid] = self.pods_on[row][pod.uid] = pod
        if assumed:
            self.assumed.add(pod.uid)
        if doomed or pod.preempted:
            self.doomed.add(pod.uid)
        if pod.priority < self.lowest_priority.item(row):
            self.lowest_priority[row] = pod.priority
        self.resources.count(row, pod, 1)
        self.queries.count(row, pod, 1)
        self.outranked.count(row, pod, 1)
        for ledger, _ in self.ledgers.values():
            ledger.add(pod, row)

    def remove_pod(self, uid: str) -> Pod | None:
        """Of a Pod that is gone, and of an assumed one that is to be forgotten."""
        pod = self.pods.pop(uid, None)
        if pod is None:
            return None
        row = self.row_of[pod.node_name]
        del self.pods_on[row][uid]
        self.assumed.discard(uid)
        self.doomed.discard(uid)
        if pod.priority == self.lowest_priority.item(row):
            self.lowest_priority[row] = min([other.priority for other in self.pods_on[row].values()], default=NO_PODS)
        self.resources.count(row, pod, -1)
        self.queries.count(row, pod, -1)
        self.outranked.count(row, pod, -1)
        for ledger, _ in self.ledgers.values():
            ledger.remove(pod, row)
        self._free_row(row)
        return pod

    def set_doomed(self, uid: str, doomed: bool) -> None:
        """Ledgers may count a Pod that is being evicted differently, so it is counted anew."""
        assumed = uid in self.assumed
        if doomed != (uid in self.doomed) and (pod := self.remove_pod(uid)) is not None:
            self.add_pod(pod, assumed, doomed)

    # Holds

    def hold(self, held: Pod, guaranteed: bool = False) -> Pod | None:
        """Returns the Hold that this replaces."""
        old = self.release(held.uid)
        self.holds.add(held, self._row_for(held.node_name), guaranteed)
        return old

    def release(self, uid: str) -> Pod | None:
        if (old := self.holds.pods.get(uid)) is not None:
            self.holds.remove(old, row := self.row_of[old.node_name])
            self._free_row(row)
        return old
