"""Compares the node that the followed scheduler gave a Pod with Berth's decision, on the cluster without that Pod."""

from __future__ import annotations

from typing import Any

from scheduler.actions.place import place
from scheduler.actions.search import Search
from scheduler.actions.trial import Steps, Trial
from scheduler.cache.arrays import Rows
from scheduler.engine.engine import Engine
from scheduler.formats.records import ScoredNode, ShadowRecord, Verdict
from scheduler.framework.decide import Decision
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Proposal
from scheduler.objects.groups.gang import Gang
from scheduler.objects.pod import Pod
from scheduler.shadow.verdicts import Verdicts
from scheduler.shadow.what_if import WhatIf, alone


class Bindings:
    def __init__(self, engine: Engine, verdicts: Verdicts, patience: float) -> None:
        self._cluster, self._profiles, self._gangs = engine.cluster, engine.profiles, engine.roster.gangs
        self._verdicts, self._patience = verdicts, patience
        self.in_part: dict[str, tuple[float, list[ShadowRecord]]] = {}
        """By gang below its minimum: since when, and its members' records, which stand if the rest follows soon."""
        self._over_quota: ShadowRecord | None = None
        """The latest record of a Pod that a quota has refused."""

    def compare(self, what_if: WhatIf, pod: Pod, node_name: str) -> Steps[ShadowRecord]:
        """`pod` is pending. Raises PluginError."""
        profile, row = self._profiles[pod.scheduler_name], self._cluster.row_of.get(node_name, -1)
        fields: dict[str, Any] = {}

        def record(verdict: Verdict, **more: Any) -> ShadowRecord:
            return self._verdicts.draft(verdict, pod.on(node_name), **fields, **more)

        if (node := self._cluster.node(node_name)) is None:
            return record(Verdict.NOT_COMPARED, message="its node is not in the cache")
        if b'"extendedResourceClaimStatus"' in pod.raw:  # Berth would take that claim for one of a failed attempt.
            return record(Verdict.NOT_COMPARED, message="a ResourceClaim had been made for its extended resources")
        for hook in profile.pre_enqueue:
            if (status := hook(pod)) is not None and status.rejects:
                return record(Verdict.REFUSED, cause=hook.name, message=status.message)
        gang, gathering = self._gangs and self._gangs.of(pod), profile.context.gathering
        if gang and gathering and gang.topology_key and gang.topology_key not in node.labels:
            # A member by itself is kept only to the domain of those before it.
            message = f"the node has no label {gang.topology_key}, which is the gang's topology key"
            return record(Verdict.REFUSED, cause=gathering.plugin, message=message)
        if placements := (yield from what_if.propose(alone(pod), [place], scores=True)).placements:
            decision = what_if.trial.last[1]
            best = _scored(profile, decision, decision.position)
            if (own := decision.feasible.numbers == row).any():
                actual = _scored(profile, decision, int(own.argmax()))
                if actual.total == best.total:
                    return record(Verdict.SAME if decision.ties == 1 else Verdict.EQUAL)
                cause = max(best.scores, key=lambda plugin: best.scores[plugin] - actual.scores[plugin])
                return record(Verdict.LOWER, berth_nodes=[best.name], cause=cause, top_nodes=[best, actual])
            fields["berth_nodes"] = [placements[0].pod.node_name]

        def place_there(trial: Trial, _search: Search | None) -> Steps[Proposal | None]:
            placement = yield from trial.decide(pod.uid, lambda: Rows.of(row))
            return None if placement is None else Proposal([placement])

        if (yield from what_if.propose(alone(pod), [place_there])).placements:
            return record(Verdict.LOWER, message="Berth would keep it nearer to its gang, or to its nominated node")
        decision = what_if.trial.last[1]
        refusals = [(plugin, status.message) for plugin, status, _ in decision.diagnosis.groups()]
        cause, message = refusals[0] if refusals else ("", decision.message)
        refused = record(Verdict.REFUSED, cause=cause, message=message)
        if (refusal := what_if.trial.refusal) is not None and refusal[1].is_over_quota:
            self._over_quota = refused
        return refused

    def conclude(self, record: ShadowRecord, now: float) -> None:
        """Once the cache has the Pod on its node."""
        if record is self._over_quota:  # Its gang needed it, so the members before it would not have started either.
            for other in self.in_part.pop(record.gang, (now, []))[1]:
                other.verdict, other.cause, other.berth_nodes, other.top_nodes = record.verdict, record.cause, [], []
                other.message = f"the minimum of gang {record.gang} is over its quota"
                self._verdicts.give(other)
        if record.verdict in (Verdict.REFUSED, Verdict.NOT_COMPARED) or not record.gang:
            self._verdicts.give(record)
        else:
            self.in_part.setdefault(record.gang, (now, []))[1].append(record)
        if record.gang in self.in_part:
            self._review(record.gang, now)

    def review_gangs(self, now: float) -> None:
        for key in list(self.in_part):
            self._review(key, now)

    def _review(self, key: str, now: float) -> None:
        (since, records), lack = self.in_part[key], self._lacks(key)
        if lack and now < since + self._patience:
            return
        del self.in_part[key]
        for record in records:
            if lack:
                record.verdict, record.message = Verdict.PARTIAL_GANG, lack
                record.cause, record.berth_nodes, record.top_nodes = "", [], []
            self._verdicts.give(record)

    def _lacks(self, key: str) -> str:
        """Why Berth would not have let the gang start as it stands, if it would not."""
        if (gangs := self._gangs) is None:
            return ""
        gang = gangs.by_key.get(key) or Gang(key)
        if not gang.exists:
            return f"the PodGroup {key} does not exist"
        missing = 0 if gangs.is_finishing(gang) else gangs.missing(gang)
        return f"gang {key} lacks {missing} of its {gang.min_member} Pods" if missing else ""


def _scored(profile: Profile, decision: Decision, position: int) -> ScoredNode:
    weights, name = profile.spec.weights, profile.cluster.names[decision.feasible.numbers.item(position)]
    scores = {
        plugin: (score if isinstance(score, int) else score.item(position)) * weights.get(plugin, 1)
        for plugin, score in decision.scores.items()
    }
    return ScoredNode(name, sum(scores.values()), scores)
