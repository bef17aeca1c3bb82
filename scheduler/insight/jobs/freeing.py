"""Guesses which Pods must end to make room, by amounts alone. Attempts then confirm the guess, and pare it down."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from scheduler.batch.gangs import gangs_of
from scheduler.cache.cluster import Cluster
from scheduler.objects.pod import CRITICAL_PRIORITY, Pod, share

Needs = Sequence[tuple[str, int]]
_PER_POD = 1e-3
"""Of the cost, so that of two ways to free as much the one with fewer Pods wins."""


class Ending:
    """Pods that end together: one by itself, or a gang that could do no work without it."""

    def __init__(self, pods: list[Pod], cost: float) -> None:
        self.pods, self.cost = pods, cost
        self.frees: dict[str, Counter[str]] = {}
        """By node."""
        for pod in pods:
            self.frees.setdefault(pod.node_name, Counter()).update(pod.requests, pods=1)

    def total(self) -> Counter[str]:
        return sum(self.frees.values(), Counter())


class Endings:
    """Those that are possible. The cost of one is how much of `resource` it takes from work, in members' worths."""

    def __init__(self, cluster: Cluster, own: Collection[str], member: Pod, resource: str) -> None:
        """`own` are the UIDs of the job's Pods that are placed."""
        self._cluster, self._own, self._member, self._resource = cluster, own, member, resource
        self._gangs, self._of = gangs_of(cluster), dict[str, Ending]()

    def may_end(self, pod: Pod) -> bool:
        return not (pod.stays_put or pod.priority >= CRITICAL_PRIORITY or pod.uid in self._own)

    def of(self, pods: Iterable[Pod]) -> list[Ending]:
        """By name, since what-ifs shuffle the cache's order."""
        ranked = sorted(filter(self.may_end, pods), key=lambda pod: pod.key)
        return list(dict.fromkeys(self._of.get(pod.uid) or self._ending(pod) for pod in ranked))

    def on(self, row: int) -> list[Ending]:
        return self.of(self._cluster.pods_on[row].values())

    def _ending(self, pod: Pod) -> Ending:
        gangs, member = self._gangs, self._member
        gang = gangs.of(pod) if gangs and gangs.is_member(pod) else None
        pods = list(gangs.placed(gang).values()) if gangs and gang and not gang.survives_losses else [pod]
        goes_anyway = pod.terminating or (member.may_preempt and pod.priority < member.priority)
        taken = 0 if goes_anyway else sum(share(each, self._resource) for each in pods)
        ending = Ending(pods, taken / share(member, self._resource) + _PER_POD * len(pods))
        self._of |= {each.uid: ending for each in pods}
        return ending


def covering(candidates: Iterable[tuple[Ending, Mapping[str, int]]], lacks: Mapping[str, int]) -> list[Ending] | None:
    """Each candidate comes with what it frees. Those that free most of the lack for their cost are taken first."""
    left, lacks, chosen = dict(candidates), +Counter(lacks), []

    def worth(each: Ending) -> float:
        return sum(min(left[each].get(resource, 0) / lack, 1) for resource, lack in lacks.items()) / each.cost

    ranked = [(-worth(each), number, each) for number, each in enumerate(left)]
    heapq.heapify(ranked)
    while lacks and ranked:
        _, number, each = heapq.heappop(ranked)
        if (now := worth(each)) and ranked and now < -ranked[0][0]:
            heapq.heappush(ranked, (-now, number, each))
        elif now:
            chosen.append(each)
            lacks -= Counter(left[each])
    return None if lacks else chosen


class Clearing:
    """Seats members one by one, each where the least must end for it."""

    def __init__(self, cluster: Cluster, endings: Endings, ended: Iterable[Ending] = ()) -> None:
        self._cluster, self._endings = cluster, endings
        self._gained: dict[str, Counter[str]] = {}
        self.ended: dict[Ending, None] = {}
        for each in ended:
            self._end(each)

    def seat(self, needs: Needs, rows: Collection[int], count: int) -> int:
        """Returns how many have found a seat."""
        # A node's entry may understate its cost, which is worked out only once it comes first.
        cheapest, seated, row_of = [(0.0, row) for row in sorted(rows)], 0, self._cluster.row_of
        while cheapest and seated < count:
            _, row = heapq.heappop(cheapest)
            if (more := self._for_one_more(needs, row)) is None:
                continue
            if (cost := sum(each.cost for each in more)) and cheapest and cost > cheapest[0][0]:
                heapq.heappush(cheapest, (cost, row))
                continue
            for each in more:
                self._end(each)
            self._gained.setdefault(self._cluster.names[row], Counter()).subtract(dict(needs))
            seated += 1
            for other in {row, *(row_of[name] for each in more for name in each.frees)}:
                if other in rows:
                    heapq.heappush(cheapest, (0.0, other))
        return seated

    def _for_one_more(self, needs: Needs, row: int) -> list[Ending] | None:
        name, free = self._cluster.names[row], self._cluster.resources.free
        gained = self._gained.get(name, Counter())
        if not (lacks := {r: lack for r, amount in needs if (lack := amount - free(row, r) - gained[r]) > 0}):
            return []
        return covering(((each, each.frees[name]) for each in self._endings.on(row) if each not in self.ended), lacks)

    def _end(self, ending: Ending) -> None:
        self.ended[ending] = None
        for name, freed in ending.frees.items():
            self._gained.setdefault(name, Counter()).update(freed)
