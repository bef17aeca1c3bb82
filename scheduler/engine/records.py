"""The most recent decisions, kept so that one can be explained as it was made."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

import numpy as np

from scheduler.engine.entry import Entry
from scheduler.engine.record_format import VERSION, DecisionRecord, ScoredNode
from scheduler.framework.decide import Decision
from scheduler.framework.profile import Profile

KEPT = 4096
TOP_NODES = 3


class Records:
    def __init__(self) -> None:
        self.recent: deque[DecisionRecord] = deque(maxlen=KEPT)
        """The oldest first."""
        self.sink: Callable[[DecisionRecord], None] | None = None
        """Gets every record once its outcome is known. It must not block or raise."""

    def add(self, record: DecisionRecord) -> None:
        self.recent.append(record)
        if self.sink is not None:
            self.sink(record)


def draft(entry: Entry, decision: Decision | None, seconds: float) -> DecisionRecord:
    """All but the outcome, which may be long in coming. `decision` is None if a plugin failed."""
    pod = entry.pod
    record = DecisionRecord(
        version=VERSION,
        time=datetime.fromtimestamp(entry.profile.context.clock.wall(), UTC),
        namespace=pod.namespace,
        name=pod.name,
        uid=pod.uid,
        profile=entry.profile.name,
        outcome="",
        attempt=entry.attempts,
        decision_seconds=seconds,
        total_seconds=0,
    )
    if decision is not None:
        record.nodes, record.feasible_nodes = decision.diagnosis.nodes, len(decision.feasible)
        for plugin, _, answer in decision.diagnosis.rejected:
            if count := int(np.count_nonzero(answer.codes)):
                record.rejections[plugin] = record.rejections.get(plugin, 0) + count
        if decision.placed is not None:
            record.node = decision.placed.node_name
            record.top_nodes = _top_nodes(entry.profile, decision)
        elif decision.plan is not None:
            record.nominated_node = decision.plan.nominate or ""
            record.victims = [victim.key for victim in decision.plan.victims]
    return record


def _top_nodes(profile: Profile, decision: Decision) -> list[ScoredNode]:
    """The winner first."""
    if decision.totals is None:
        return []
    totals, weights, top, position = decision.totals.copy(), profile.spec.weights, [], decision.position
    for _ in range(min(TOP_NODES, len(totals))):
        scores = {
            plugin: (score if isinstance(score, int) else score.item(position)) * weights.get(plugin, 1)
            for plugin, score in decision.scores.items()
        }
        name = profile.cluster.names[decision.feasible.numbers.item(position)]
        top.append(ScoredNode(name, totals.item(position), scores))
        totals[position] = -1
        position = int(totals.argmax())
    return top
