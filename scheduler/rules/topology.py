"""Counts of Pods by topology domain, where a domain is the nodes that share one value of a label."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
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

    def sums(self, counts: Counts) -> Ints:
        """For each domain, in the order that `spread_out` takes. Not to be written to."""
        if self.one_node_each:
            column = counts.column(len(self.labelled))
            return column if self.everywhere else column * self.labelled
        return counts.by_domain(self.column)

    def spread_out(self, sums: Ints, rows: Rows) -> Ints:
        own: Ints = sums[rows.index] if self.one_node_each else sums.take(self.column.codes[rows.index])
        return own

    def around(self, counts: Counts) -> Ints:
        """For each row, the sum over its domain; 0 without the label."""
        return self.sums(counts) if self.one_node_each else self.sums(counts).take(self.column.codes)


def topology_of(cluster: Cluster, key: str) -> Topology:
    def compute() -> Topology:
        column = cluster.label(key)
        labelled = column.codes != 0
        one_node_each = int(np.bincount(column.codes)[1:].max(initial=0)) <= 1
        return Topology(column, labelled, bool(labelled[cluster.all_rows.index].all()), one_node_each)

    return cluster.memo((Topology, key), compute)
