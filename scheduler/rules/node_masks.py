"""Which nodes a selector selects, and which have a taint in a Pod's way. The masks are memos: never write to one."""

from __future__ import annotations

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.codes import CodeColumn
from scheduler.objects.constraints import Constraints
from scheduler.objects.selectors import Expression, NodeSelector, NodeSelectorTerm, as_integer
from scheduler.objects.taints import Taint, Toleration, untolerated

HARD_EFFECTS = ("NoSchedule", "NoExecute")


def present(cluster: Cluster) -> Mask:
    """The rows that have a node."""
    return cluster.memo(present, lambda: np.array([node is not None for node in cluster.nodes], dtype=np.bool_))


def _accepted(cluster: Cluster, column: CodeColumn[str], expression: Expression) -> Mask:
    """Without a test for each value where that can be avoided, since a label may have one for each node."""
    if expression.operator in ("In", "NotIn"):
        among = column.among(expression.values)
        return among if expression.operator == "In" else ~among
    if expression.operator in ("Exists", "DoesNotExist"):
        return np.not_equal(column.codes, 0) if expression.operator == "Exists" else np.equal(column.codes, 0)
    if expression.problem():
        return column.where(expression.accepts)

    def parse() -> tuple[Ints, Mask]:
        parsed = [None if value is None else as_integer(value) for value in column.values]
        return np.array([n or 0 for n in parsed], dtype=np.int64), np.array([n is not None for n in parsed])

    (numbers, are_numbers), bound = cluster.memo((as_integer, column), parse), int(expression.values[0])
    accepted: Mask = (are_numbers & (numbers > bound if expression.operator == "Gt" else numbers < bound))[column.codes]
    return accepted


def matching_term(cluster: Cluster, term: NodeSelectorTerm) -> Mask:
    if not term.usable:
        return np.zeros(cluster.size, dtype=np.bool_)
    mask = present(cluster)
    for expression in term.match_expressions:
        mask = mask & _accepted(cluster, cluster.label(expression.key), expression)
    for field in term.match_fields:
        if field.key == "metadata.name":
            mask = mask & _accepted(cluster, cluster.code_column(matching_term, lambda node: node.name), field)
        else:
            mask = mask & field.accepts("")
    return mask


def matching(cluster: Cluster, selector: NodeSelector) -> Mask:
    def compute() -> Mask:
        mask = np.zeros(cluster.size, dtype=np.bool_)
        for term in selector.node_selector_terms:
            mask |= matching_term(cluster, term)
        return mask

    return cluster.memo(selector, compute)


def matching_pod(cluster: Cluster, constraints: Constraints) -> Mask:
    """By a Pod's node selector and its required node affinity together."""
    labels, required = constraints.node_selector, constraints.node_affinity.required

    def compute() -> Mask:
        mask = present(cluster) if required is None else matching(cluster, required)
        for expression in labels.expressions:
            mask = mask & _accepted(cluster, cluster.label(expression.key), expression)
        return mask

    return cluster.memo((matching_pod, labels, required), compute)


def taint_counts(cluster: Cluster, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> Ints | None:
    """For each row, how many of its taints with these effects are not tolerated. None if that is 0 everywhere."""

    def compute() -> Ints | None:
        column: CodeColumn[tuple[Taint, ...]] = cluster.code_column(taint_counts, lambda node: node.taints or None)
        by_code = np.array([len(untolerated(taints or (), tolerations, effects)) for taints in column.values])
        counts: Ints = by_code[column.codes]
        return counts if counts.any() else None

    return cluster.memo((tolerations, effects), compute)
