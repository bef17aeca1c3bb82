"""Rebuilds the cache's columns, indexes and ledgers from its objects, and compares."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.cache.cluster import NO_PODS, Cluster
from scheduler.cache.resources import LIMIT, held_by
from scheduler.objects.pod import Pod


def validate(cluster: Cluster) -> None:
    """Raises AssertionError, naming every difference. It walks everything, so it is for tests."""
    found = [*_rows(cluster, range(cluster.size)), *_indexes(cluster), *_holds(cluster)]
    assert not found, "; ".join(found)


def _rows(cluster: Cluster, rows: Iterable[int]) -> Iterator[str]:
    return (f"{what} of row {row} ({cluster.names[row]})" for row in rows for what in _differences(cluster, row))


def _requested(pods: Iterable[Pod]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(dict(held_by(pod)))
    return dict(+total)


def _lowest_priority(cluster: Cluster, row: int) -> int:
    return min((pod.priority for pod in cluster.pods_on[row].values()), default=NO_PODS)


def _differences(cluster: Cluster, row: int) -> Iterator[str]:
    node, resources, requested = cluster.nodes[row], cluster.resources, _requested(cluster.pods_on[row].values())
    allocatable = node.allocatable if node else {}
    if (resources.allocatable[row], resources.requested[row]) != (allocatable, requested):
        yield "the amounts"
    if (row in resources.clamped) != any(each > LIMIT for each in (*allocatable.values(), *requested.values())):
        yield "the clamp mark"
    for resource, column in resources.columns.items():
        offered = min(allocatable.get(resource.removeprefix("~"), 0), LIMIT)
        taken = min(requested.get(resource, 0), LIMIT)
        if (column.allocatable[row], column.requested[row], column.free[row]) != (offered, taken, offered - taken):
            yield f"the column {resource}"
        elif (column.divisor[row], column.taken[row]) != (float(max(offered, 1)), float(taken)):
            yield f"the floats of {resource}"
        elif node is not None and offered - taken < column.free_everywhere:
            yield f"what is free everywhere of {resource}"
    if cluster.lowest_priority[row] != _lowest_priority(cluster, row):
        yield "the lowest priority"
    for key, codes in cluster.code_columns.items():
        if codes.values[codes.codes[row]] != (node and codes.value_of(node)):
            yield f"the column {key}"


def _indexes(cluster: Cluster) -> Iterator[str]:
    on_rows = {uid: (row, pod) for row, pods in enumerate(cluster.pods_on) for uid, pod in pods.items()}
    if on_rows != {uid: (cluster.row_of.get(pod.node_name), pod) for uid, pod in cluster.pods.items()}:
        yield "the Pods of each row"
    nodes = {row: node for row, node in enumerate(cluster.nodes) if node is not None}
    taken = (row for row in range(cluster.size) if row in nodes or cluster.pods_on[row] or cluster.holds.on(row))
    in_use = {cluster.names[row]: row for row in taken}
    if cluster.row_of != in_use or cluster.node_by_uid != {node.uid: node for node in nodes.values()}:
        yield "the rows in use"
    if not np.array_equal(cluster.all_rows.numbers, list(nodes)):
        yield "the rows with a node"
    if not cluster.assumed | cluster.doomed <= cluster.pods.keys() or cluster.holds.pods.keys() & cluster.pods.keys():
        yield "the assumed, doomed or holding Pods"
    indexed = {(image, row, size) for image, sizes in cluster.images.items() for row, size in sizes.items()}
    if indexed != {(image, row, size) for row, node in nodes.items() for image, size in node.images.items()}:
        yield "the images"
    if cluster.label_keys != Counter(key for node in nodes.values() for key in node.labels):
        yield "the label keys"
    for below, sums in cluster.outranked.sums.items():
        if sums.by_row != cluster.outranked.build(*below).by_row or not sums.is_sound():
            yield f"the sums up to the priority {below}"
    for query, counts in cluster.queries.counts.items():
        expected = Counter(row for row, pod in on_rows.values() if query.matches(pod))
        if counts.by_row != expected or not counts.is_sound():
            yield f"the counts of {query}"
        if len(cluster.queries.matching(query)) != expected.total():
            yield f"the label index under {query}"
    for key, (ledger, make) in cluster.ledgers.items():
        if ledger.contents() != make().filled(cluster.pods.values(), cluster.row_of).contents():
            yield f"the ledger {key}"


def _holds(cluster: Cluster) -> Iterator[str]:
    holds, rows = cluster.holds, range(cluster.size)
    on_rows = {held.uid: (cluster.names[row], held) for row in rows for held in holds.on(row)}
    if (
        on_rows != {uid: (held.node_name, held) for uid, held in holds.pods.items()}
        or holds.guaranteed - on_rows.keys()
    ):
        yield "the Holds of each row"
    for rank, rivals in holds.rivals.items():
        ahead = [[held for held in holds.on(row) if holds.goes_before(held, *rank)] for row in rows]
        if rivals.resources.requested != list(map(_requested, ahead)) or len(rivals.pods) != sum(map(len, ahead)):
            yield f"the Holds before {rank}"


class SelfCheck:
    """The same check for a running scheduler: a few rows and one query at a time, repairing what it finds."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._next_row = self._turn = 0

    def step(self, rows: int = 64) -> list[str]:
        """Returns the differences that were repaired."""
        cluster, found = self._cluster, list[str]()
        start = self._next_row if self._next_row < cluster.size else 0
        self._next_row = min(start + rows, cluster.size)
        for row in range(start, self._next_row):
            if differences := list(_rows(cluster, [row])):
                found += differences
                self._repair(row)
        if queries := list(cluster.queries.counts):
            self._turn += 1
            query = queries[self._turn % len(queries)]
            counts = cluster.queries.counts[query]
            for row in range(start, self._next_row):
                if counts.by_row.get(row, 0) != sum(map(query.matches, cluster.pods_on[row].values())):
                    found.append(f"the counts of {query.selector}")
                    cluster.queries.drop(query)
                    break
        return found

    def _repair(self, row: int) -> None:
        cluster, node = self._cluster, self._cluster.nodes[row]
        cluster.resources.requested[row] = _requested(cluster.pods_on[row].values())
        cluster.resources.offer(row, node)
        cluster.lowest_priority[row] = _lowest_priority(cluster, row)
        for column in cluster.code_columns.values():
            column.update(row, node)
