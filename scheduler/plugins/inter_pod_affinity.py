"""Puts Pods near to or apart from other Pods, by their own terms and by those of the Pods already placed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.counts import Counts
from scheduler.cache.delta import Delta
from scheduler.framework.context import Context
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plugin
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Rejections, Status
from scheduler.objects.constraints import Term
from scheduler.objects.excess import MOST_REQUIRED_TERMS, size_of
from scheduler.objects.kinds import NAMESPACE
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.rules.affinity_terms import Namespaces, Pull, Required, RunningTerms
from scheduler.rules.args import InterPodAffinityArgs
from scheduler.rules.scoring import MAX_SCORE, extremes
from scheduler.rules.topology import topology_of

_NO_PEER = Status.unresolvable("node(s) didn't match pod affinity rules")
_AVOIDS = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
_REPELLED = Status.unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")
_MOST_NAMED = 3
_MOST_TESTED_ON_VICTIMS = 250
"""In terms, keys and values. A what-if cannot pause, so for the terms past that every victim counts as staying."""


def _repellers(placed: Pod) -> tuple[Term, ...]:
    return placed.constraints.anti_affinity[:MOST_REQUIRED_TERMS]


class InterPodAffinity(Plugin):
    Args = InterPodAffinityArgs
    args: InterPodAffinityArgs

    def __init__(self, args: InterPodAffinityArgs, context: Context) -> None:
        super().__init__(args, context)
        self._running = self.cluster.ledger(RunningTerms, RunningTerms)
        self._namespaces = Namespaces(self.cluster.store(NAMESPACE))

    def hints(self) -> Iterable[Hint]:
        return (
            Hint(POD, test=self._pod_may_help),
            Hint(NODE, Action.UPDATE | Action.DELETE, lambda pod, old, new: new is None or old.labels != new.labels),
            Hint(NAMESPACE, only_if=lambda old, new: (old and old.metadata.labels) != (new and new.metadata.labels)),
        )

    def _pod_may_help(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        selects, own = self._namespaces.selects, pod.constraints

        def is_peer(other: Pod | None) -> bool:
            return other is not None and all(selects(term, other) for term in own.affinity)

        def conflicts(other: Pod | None) -> bool:
            return other is not None and (
                any(selects(term, other) for term in own.anti_affinity)
                or any(selects(term, pod) for term in _repellers(other))
            )

        # The last peer's going helps too, if it leaves the Pod to be the first of its group.
        if own.affinity and is_peer(old) != is_peer(new) and (is_peer(new) or is_peer(pod)):
            return True
        return conflicts(old) and (new is None or new.labels != (old and old.labels))

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        pulls = state.scratch[self] = self._running.pulls(pod, self._namespaces, self.cluster)
        for term in pod.constraints.anti_affinity:  # Now, since preemption may be the first to ask, and cannot pause.
            state.counts(self.cluster.queries, self._namespaces.query(term))
        if pod.constraints.affinity or pod.constraints.anti_affinity:
            return None
        return None if pulls and any(pull.force is Required.ANTI_AFFINITY for pull in pulls) else SKIP

    def filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | None:
        at = nodes.index
        checks = [(self._lacks_peers(pod, nodes.delta)[at], _NO_PEER)] if pod.constraints.affinity else []
        delta, tested = nodes.delta, 0
        for term in pod.constraints.anti_affinity:
            query = self._namespaces.query(term)
            if delta is not None and delta is nodes.delta:
                tested += 1 + size_of(term.selector)
                delta = delta.additions() if tested > _MOST_TESTED_ON_VICTIMS else delta
            change = None if delta is None else delta.matching(query)
            counts = state.counts(self.cluster.queries, query)
            checks.append((self._around(term.topology_key, [counts], change)[at] > 0, _AVOIDS))
        checks += [(repelling[at] > 0, _REPELLED) for repelling in self._repelling(state, pod, nodes.delta)]
        return Rejections.first_of(checks)

    def _around(self, key: str, counts: list[Counts], change: Ints | None) -> Ints:
        """For each row, the count in its domain after that row's own change."""
        topology = topology_of(self.cluster, key)
        parts = [topology.around(each) for each in counts]
        if change is not None:
            parts.append(change * topology.labelled)
        return sum(parts[1:], parts[0])

    def _lacks_peers(self, pod: Pod, delta: Delta | None) -> Mask:
        """A peer is a Pod that all the terms select."""
        terms = pod.constraints.affinity
        query = self._namespaces.query_for_all(terms)
        peers, change = self.cluster.queries[query], None if delta is None else delta.matching(query)
        labelled = [topology_of(self.cluster, term.topology_key).labelled for term in terms]
        near = np.logical_and.reduce([self._around(term.topology_key, [peers], change) > 0 for term in terms])
        if all(self._namespaces.selects(term, pod) for term in terms):
            # The first of a group that wants to be together has nobody to join.
            in_a_domain = np.logical_or.reduce(labelled)
            anywhere = int(peers.column(self.cluster.size) @ in_a_domain) + (0 if change is None else change)
            near |= np.logical_and.reduce(labelled) & (anywhere == 0)
        lacking: Mask = ~near
        return lacking

    def _repelling(self, state: CycleState, pod: Pod, delta: Delta | None) -> Iterator[Ints]:
        """For each topology, how many terms of the Pods around each row repel this one."""
        by_key: dict[str, list[Counts]] = {}
        for key, force, counts in state.scratch[self]:
            if force is Required.ANTI_AFFINITY:
                by_key.setdefault(key, []).append(counts)
        delta = delta if delta and delta.pods else None
        for other in delta.added() if delta else ():
            for term in _repellers(other):
                if term.topology_key in self.cluster.label_keys:
                    by_key.setdefault(term.topology_key, [])
        for key, each in by_key.items():
            change = None if delta is None else delta.total((self, key), partial(self._repels, pod, key))
            yield self._around(key, each, change)

    def _repels(self, pod: Pod, key: str, other: Pod) -> int:
        terms = _repellers(other)
        return sum(term.topology_key == key and self._namespaces.selects(term, pod) for term in terms) if terms else 0

    def describe(self, state: CycleState, pod: Pod, row: int, reason: str) -> str:
        labels = self.cluster.node_at(row).labels
        if reason == _NO_PEER.message:
            keys = list(dict.fromkeys(term.topology_key for term in pod.constraints.affinity))
            if missing := [key for key in keys if key not in labels]:
                return f"the node has no label {', '.join(missing)}"
            selector = self._namespaces.query_for_all(pod.constraints.affinity).selector
            return f"needs a Pod matching {selector} in {' and '.join(f'{key}={labels[key]}' for key in keys)}"
        if reason == _AVOIDS.message:
            terms = [
                (term, self.cluster.queries[self._namespaces.query(term)]) for term in pod.constraints.anti_affinity
            ]
        else:
            selecting = self._running.selecting(pod, self._namespaces, self.cluster.label_keys)
            terms = [(term, pull.counts) for term, pull in selecting if pull.force is Required.ANTI_AFFINITY]
        found = (self._describe_conflict(term, counts, row, own=reason == _AVOIDS.message) for term, counts in terms)
        return "; ".join(filter(None, found)) or "it conflicts with a Pod that is nominated to this node"

    def _describe_conflict(self, term: Term, counts: Counts, row: int, own: bool) -> str:
        column = topology_of(self.cluster, term.topology_key).column
        code = column.codes[row]
        crowded = np.flatnonzero((column.codes == code) & (code != 0) & (counts.column(self.cluster.size) > 0))
        names = sorted(
            other.key
            for there in crowded[:_MOST_NAMED]
            for other in self.cluster.pods_on[there].values()
            if (self._namespaces.selects(term, other) if own else term in other.constraints.anti_affinity)
        )
        more = ", ..." if len(names) > _MOST_NAMED or len(crowded) > _MOST_NAMED else ""
        who = f"{', '.join(names[:_MOST_NAMED])}{more} in {term.topology_key}={column.values[code]}"
        return "" if not names else f"avoids {term.selector}: {who}" if own else f"{who} avoids {term.selector}"

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        preferences = pod.constraints.preferences
        if self.args.ignore_preferred_terms_of_existing_pods and not preferences:
            return SKIP
        cluster = self.cluster
        theirs: list[Pull] | None = state.scratch.get(self)
        pulls = [
            (term.topology_key, weight, state.counts(cluster.queries, self._namespaces.query(term)))
            for term, weight in preferences
            if term.topology_key in cluster.label_keys
        ]
        for key, force, counts in self._running.pulls(pod, self._namespaces, cluster) if theirs is None else theirs:
            if force is not Required.ANTI_AFFINITY:
                pulls.append((key, force if isinstance(force, int) else self.args.hard_pod_affinity_weight, counts))
        total = None
        by_key: dict[str, Ints] = {}
        for key, weight, counts in pulls:
            if weight and counts and np.count_nonzero(sums := topology_of(cluster, key).sums(counts)):
                by_key[key] = by_key[key] + sums * weight if key in by_key else sums * weight
        # Summed by domain first, so that each topology is spread over the nodes once however many terms use it.
        for key, sums in by_key.items():
            pull = topology_of(self.cluster, key).spread_out(sums, nodes)
            total = pull if total is None else total + pull
        state.scratch[self, "pull"] = total
        return SKIP if total is None else None

    def score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        pull: Ints = state.scratch[self, "pull"]
        lowest, highest = extremes(pull)
        if lowest == highest:
            return 0
        if (steps := highest - lowest) < len(pull):  # Then a table of the scores is less work than the nodes.
            table: Ints = (MAX_SCORE * (np.arange(steps + 1) / steps)).astype(np.int64)
            return table.take(pull - lowest)
        return (MAX_SCORE * ((pull - lowest) / steps)).astype(np.int64)
