"""Counts of Pods by topology domain, where a domain is the nodes that share one value of a label."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.codes import CodeColumn
from scheduler.cache.counts import Counts


class Topology(NamedTuple):
    column: CodeColumn[str]
    labelled: Mask
    everywhere: bool
    """Every row in use has the label."""
    one_node_each: bool
    """No two nodes share a domain, as with hostnames."""

    def around(self, counts: Counts, counted: Mask | None = None) -> Ints:
        """For each row, the sum over the `counted` rows of its domain; 0 without the label. Never write to it."""
        if not self.one_node_each:
            return counts.by_domain(self.column, counted)[self.column.codes]
        own = counts.column(len(self.labelled))
        return own * (self.labelled if counted is None else self.labelled & counted)


def topology_of(cluster: Cluster, key: str) -> Topology:
    def compute() -> Topology:
        column = cluster.label(key)
        labelled = column.codes != 0
        one_node_each = int(np.bincount(column.codes)[1:].max(initial=0)) <= 1
        return Topology(column, labelled, bool(labelled[cluster.all_rows.index].all()), one_node_each)

    return cluster.memo((Topology, key), compute)
