"""Spreads like Pods evenly over zones, nodes or any other topology."""

from __future__ import annotations

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from scheduler.cache.arrays import Ints, Mask, Rows
from scheduler.cache.delta import Delta
from scheduler.cache.queries import PodQuery
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.constraints import Spread
from scheduler.objects.node import NODE, Node
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.objects.selectors import Selector
from scheduler.rules.args import PodTopologySpreadArgs
from scheduler.rules.default_spread import HOSTNAME, SOURCES, DefaultSpread
from scheduler.rules.node_masks import HARD_EFFECTS, matching_pod, present, taint_counts
from scheduler.rules.scoring import MAX_SCORE, extremes, rounded
from scheduler.rules.topology import Topology, topology_of

_SKEWED = Status.unschedulable("node(s) didn't match pod topology spread constraints")
_UNLABELLED = Status.unresolvable(f"{_SKEWED.message} (missing required label)")
_NO_DOMAIN = 2**31 - 1
"""The fewest Pods in any of no domains."""


class _Tally(msgspec.Struct):
    """Where one required constraint stands."""

    spread: Spread
    query: PodQuery
    topology: Topology
    eligible: Mask
    by_domain: Ints
    domains: Ints
    """The codes that have an eligible node."""
    fewest: int
    allowed: int
    """By how many Pods a domain may already exceed the fewest."""


def _query(pod: Pod, spread: Spread) -> PodQuery:
    return PodQuery(frozenset([pod.namespace]), spread.selector, terminating=False)


class PodTopologySpread(Plugin):
    Args = PodTopologySpreadArgs

    def __init__(self, args: PodTopologySpreadArgs, context: Context) -> None:
        super().__init__(args, context)
        self._defaults = DefaultSpread(args, self.cluster)
        self._defaults_filter = context.requires_spreading = any(each.required for each in self._defaults.constraints)

    def _constraints(self, pod: Pod, required: bool) -> list[Spread]:
        if not pod.constraints.spread:
            return self._defaults.of(pod, required)
        return [self._keyed(each, pod) for each in pod.constraints.spread if each.required == required]

    def _keyed(self, spread: Spread, pod: Pod) -> Spread:
        if not spread.match_label_keys or not self.context.gates["MatchLabelKeysInPodTopologySpread"]:
            return spread
        own = Selector.of({key: pod.labels[key] for key in spread.match_label_keys if key in pod.labels})
        return msgspec.structs.replace(spread, selector=spread.selector & own)

    def _eligible(self, pod: Pod, spread: Spread, keys: tuple[str, ...]) -> tuple[Mask, Ints]:
        """The nodes whose Pods count, which have all of `keys`, and the domains of those nodes."""
        cluster, own = self.cluster, pod.constraints

        def compute() -> tuple[Mask, Ints]:
            mask = matching_pod(cluster, own) if spread.honors_affinity else present(cluster)
            if spread.honors_taints and (taints := taint_counts(cluster, own.tolerations, HARD_EFFECTS)) is not None:
                mask = mask & (taints == 0)
            for key in keys:
                mask = mask & topology_of(cluster, key).labelled
            return mask, np.flatnonzero(np.bincount(topology_of(cluster, spread.topology_key).column.codes[mask]))

        affinity = spread.honors_affinity and (own.node_selector, own.node_affinity.required)
        return cluster.memo((spread.topology_key, keys, affinity, spread.honors_taints and own.tolerations), compute)

    def hints(self) -> Iterable[Hint]:
        sources = [Hint(kind) for kind in SOURCES] if self._defaults_filter else []
        return [Hint(POD, test=self._changes_count), Hint(NODE, Action.UPDATE | Action.DELETE, _moves_domain), *sources]

    def _changes_count(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        constraints = self._constraints(pod, required=True)
        if any(spread.topology_key not in self.cluster.label_keys for spread in constraints):
            return False  # Only a node can mend that.
        queries = [_query(pod, spread) for spread in constraints]
        return any((old is not None and q.matches(old)) != (new is not None and q.matches(new)) for q in queries)

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        constraints = self._constraints(pod, required=True) if pod.constraints.spread or self._defaults_filter else []
        if not constraints:
            return SKIP
        keys = tuple([spread.topology_key for spread in constraints])
        state.scratch[self] = tallies = []
        for spread in constraints:
            query, topology = _query(pod, spread), topology_of(self.cluster, spread.topology_key)
            eligible, domains = self._eligible(pod, spread, keys)
            by_domain = state.counts(self.cluster.queries, query).by_domain(topology.column, eligible)
            fewest = extremes(by_domain[domains])[0] if len(domains) >= max(spread.min_domains, 1) else 0
            allowed = spread.max_skew - spread.selector.matches(pod.labels)
            tallies.append(_Tally(spread, query, topology, eligible, by_domain, domains, fewest, allowed))
        return None

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        checks = []
        for tally in state.scratch[self]:
            if not tally.topology.everywhere:
                checks.append((~tally.topology.labelled[nodes.index], _UNLABELLED))
            checks.append((_skewed(tally, nodes, nodes.delta), _SKEWED))
        return Rejections.first_of(checks)

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        labels, found = self.cluster.node_at(row).labels, []
        for tally in state.scratch[self]:
            spread, there = tally.spread, int(tally.by_domain[tally.topology.column.codes[row]])
            if spread.topology_key not in labels:
                found.append(f"the node has no label {spread.topology_key}")
            elif there - tally.fewest > tally.allowed:
                too_few = len(tally.domains) < spread.min_domains
                least = f"only {len(tally.domains)} of minDomains {spread.min_domains} exist" if too_few else ""
                found.append(
                    f"{spread.topology_key}={labels[spread.topology_key]} has {there} Pods matching {spread.selector}, "
                    f"{least or f'the emptiest domain has {tally.fewest}'}, and maxSkew is {spread.max_skew}"
                )
        return "; ".join(found) or "the Pods nominated to this node would exceed maxSkew"

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        constraints = state.scratch[self, "soft"] = self._constraints(pod, required=False)
        for spread in constraints[:-1] if pod.constraints.spread else ():  # Here it can pause between them.
            state.counts(self.cluster.queries, _query(pod, spread))
        return None if constraints else SKIP

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        constraints: list[Spread] = state.scratch[self, "soft"]
        # The system's defaults must also spread over nodes that have no zone.
        lenient = not pod.constraints.spread and self._defaults.is_system
        keys = () if lenient else tuple([spread.topology_key for spread in constraints])
        scored = None
        for key in keys:
            if not (topology := topology_of(self.cluster, key)).everywhere:
                scored = topology.labelled[nodes.index] & (True if scored is None else scored)
        if scored is None:
            return self._score_labelled(pod, constraints, keys, nodes)
        scores = np.zeros(len(nodes), dtype=np.int64)
        if scored.any():
            scores[scored] = self._score_labelled(pod, constraints, keys, nodes.where(scored))
        return scores

    def _score_labelled(self, pod: Pod, constraints: list[Spread], keys: tuple[str, ...], rows: Rows) -> Ints | int:
        at, costs = rows.index, []
        for spread in constraints:
            topology = topology_of(self.cluster, spread.topology_key)
            counts = self.cluster.queries[_query(pod, spread)]
            if spread.topology_key == HOSTNAME:
                cost = counts.column(self.cluster.size)[at] * math.log(len(rows) + 2) + (spread.max_skew - 1)
            else:
                codes = topology.column.codes[at]
                by_domain = counts.by_domain(topology.column, self._eligible(pod, spread, keys)[0])
                cost = (by_domain * math.log(np.count_nonzero(np.bincount(codes)) + 2) + (spread.max_skew - 1))[codes]
            costs.append(cost if topology.everywhere else cost * topology.labelled[at])
        scores = rounded(sum(costs[1:], costs[0]))
        lowest, highest = extremes(scores)
        return MAX_SCORE if lowest == highest else (highest + lowest - scores) * MAX_SCORE // highest


def _skewed(tally: _Tally, rows: Rows, delta: Delta | None) -> Mask:
    codes = tally.topology.column.codes[rows.index]
    if delta is None:
        full: Mask = tally.by_domain > tally.fewest + tally.allowed
        skewed: Mask = full[codes]
        return skewed
    own: Ints = tally.by_domain[codes] + (delta.matching(tally.query) * tally.eligible)[rows.index]
    if len(tally.domains) < tally.spread.min_domains:
        return np.greater(own, tally.allowed)
    # Each row changes only its own domain, so the fewest is then either that or the fewest among the others.
    counts = np.append(tally.by_domain[tally.domains], _NO_DOMAIN)
    emptiest = tally.domains[counts.argmin()]
    among_others = np.where(codes == emptiest, np.partition(counts, 1)[1], tally.fewest)
    skew: Ints = own - np.minimum(own, among_others)
    return np.greater(skew, tally.allowed)


def _moves_domain(pod: Pod, old: Node, new: Node | None) -> bool:
    return new is None or old.labels != new.labels or old.taints != new.taints
