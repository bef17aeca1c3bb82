"""Which fixes to try for a job that cannot start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import NamedTuple

from scheduler.batch.gangs import gangs_of
from scheduler.batch.reservations import reservations_of
from scheduler.batch.volcano import volcano_of
from scheduler.framework.reservation import Reservation
from scheduler.framework.unit import Unit
from scheduler.insight.jobs import changes
from scheduler.insight.jobs.answer import Change, Fix
from scheduler.insight.jobs.holding import missing_members, missing_tasks
from scheduler.insight.jobs.least import Dial, Edit, least_fix
from scheduler.insight.jobs.remedies import Remedies, choice
from scheduler.insight.jobs.what_if import Job, WhatIf

_MOST_NEW_MEMBERS = 5000
_MINUTE = 60


class Stuck(NamedTuple):
    """What the attempt at the job, as things are, has shown."""

    turn: int
    """The index of its Unit that does not start."""
    own: set[str]
    """The UIDs of all its Pods."""
    lacking: Sequence[str]
    reservation: Reservation | None
    kept_for_others: Sequence[Reservation]
    retry_at: float | None
    """When a policy has said that its answer may change."""


class Fixing:
    def __init__(self, job: Job, stuck: Stuck) -> None:
        self._job, self._cluster = job, job.scene.cluster
        self._index, self._own, self._lacking, self._reservation, self._kept_for_others, self._retry_at = stuck

    def fixes(self) -> list[Fix]:
        """The mildest first. What is wrong with the job itself is mended in each."""
        return list({fix.text: fix for edits in self._completions() for fix in self._options(edits)}.values())

    def _completions(self) -> Iterator[list[Edit]]:
        """The ways to have each gang's PodGroup, members and Queue there."""
        whole, smaller = list[Edit](), list[Edit]()
        for index, unit in enumerate(self._job.units):
            if unit.gang is not None and not unit.gang.exists:
                for edits in whole, smaller:
                    edits.append(partial(changes.create_pod_group, index=index))
            elif missing_members(unit):
                whole += self._more_members(index, unit)
                smaller += [] if missing_tasks(unit) else [partial(changes.lower_minimum, index=index)]
        queues = [partial(changes.open_queue, name=name) for name in self._closed_queues()]
        yield [*whole, *queues]
        if any(missing_members(unit) and not missing_tasks(unit) for unit in self._job.units):
            yield [*smaller, *queues]

    def _more_members(self, index: int, unit: Unit) -> Iterator[Edit]:
        """Those that are gated count first. New ones are like the commonest that there are."""
        gangs, missing, tasks = gangs_of(self._cluster), missing_members(unit), missing_tasks(unit)
        assert gangs is not None and unit.gang is not None
        gated = [pod for pod in gangs.pending(unit.gang).values() if pod.gates and not pod.terminating]
        if gated := sorted(gated, key=lambda pod: not tasks[pod.task])[: len(gated) if tasks else missing]:
            yield partial(changes.remove_gates, index=index, gated=gated)
        missing, tasks = missing - len(gated), tasks - Counter(pod.task for pod in gated)
        if missing > _MOST_NEW_MEMBERS:
            return
        sorts = Counter((pod.task, *pod.requests.items()) for pod in unit.pods)
        models = sorted(unit.pods, key=lambda pod: sorts[pod.task, *pod.requests.items()])
        tasks[models[-1].task] += max(missing - tasks.total(), 0)
        for task, like in {pod.task: pod for pod in models}.items():
            if tasks[task]:
                yield partial(changes.create_members, index=index, like=like, count=tasks[task])

    def _closed_queues(self) -> list[str]:
        volcano, gangs = volcano_of(self._cluster), gangs_of(self._cluster)
        leads = [unit.lead for unit in self._job.units if volcano and volcano.refusal(unit.lead)]
        terms = ((gangs and gangs.of(pod)) or pod.membership for pod in leads)
        return list(dict.fromkeys(each.queue for each in terms if each))

    def _options(self, edits: list[Edit]) -> list[Fix]:
        if edits and (enough := least_fix(self._job, edits, [])):
            return [enough]
        leaving = sorted((pod for pod in self._cluster.pods.values() if pod.terminating), key=lambda pod: pod.key)
        if leaving and (passing := self._fix(edits, [choice(leaving, changes.wait_for_leavers, 1)])):
            return passing
        with self._remedies(edits) as remedies:
            if remedies.lacks_members:
                return []
            quota, own_pods = remedies.raising_max(), remedies.ending(for_quota=True) if remedies.excesses else []
        found = self._fix(edits, quota) if quota else []
        found = found or self._for_room(edits, quota)
        waiting = [fix for edit in self._waiting() for fix in self._fix([*edits, edit], quota)]
        return waiting + found + (self._fix(edits, own_pods) if own_pods else [])

    def _for_room(self, edits: list[Edit], quota: list[Dial]) -> list[Fix]:
        found = next(filter(None, (self._fix([*edits, limit], quota) for limit in self._time_limits())), [])
        with self._remedies(edits) as remedies:
            cordons, labels, wishes = remedies.uncordoning(), remedies.labelling(), remedies.relaxing()
            repairs, has_topology_key = remedies.repairing(), remedies.has_topology_key
        for dials in filter(None, (cordons, repairs and repairs + cordons, labels, wishes)):
            found += self._fix(edits, dials + quota)
        found += self._making_room(edits, [], quota)
        if not found and (
            wider := [dial._replace(guess=dial.steps) for dial in (*cordons, *repairs, *labels, *wishes)]
        ):
            found += self._making_room(edits, wider, quota)
        if has_topology_key:
            anywhere: list[Edit] = [*edits, partial(changes.drop_topology_key, index=self._index)]
            found += self._fix(anywhere, quota) or ([] if found else self._for_room(anywhere, quota))
        return found

    def _making_room(self, edits: list[Edit], wider: list[Dial], quota: list[Dial]) -> list[Fix]:
        """`wider` let it use more nodes, and are not enough by themselves."""
        with self._remedies([*edits, *(partial(_turn_fully, dial) for dial in wider)]) as remedies:
            grown = list(remedies.adding_nodes())
            ending, claiming = remedies.ending(for_quota=False), remedies.raising_min(self._lacking)

        def fix(dials: list[Dial]) -> list[Fix]:
            return self._fix(edits, dials + wider + quota) if dials else []

        added = sorted(chain(*map(fix, grown)), key=lambda each: sum(change.count for change in each.changes))
        return fix(ending) + added[:1] + fix(claiming)

    def _fix(self, edits: list[Edit], dials: list[Dial]) -> list[Fix]:
        return list(filter(None, [least_fix(self._job, edits, dials)]))

    @contextmanager
    def _remedies(self, edits: list[Edit]) -> Iterator[Remedies]:
        with self._job.what_if() as case:
            for edit in edits:
                edit(case)
            yield Remedies(case, self._index, self._own)

    def _waiting(self) -> Iterator[Edit]:
        if self._retry_at is not None:
            yield partial(changes.wait_for_its_claim, wall=self._retry_at)
        reservations, reservation = reservations_of(self._cluster), self._reservation
        if reservations and reservation and reservation.start and not reservation.unlimited:
            rows = dict.fromkeys(self._cluster.row_of[pod.node_name] for pod in reservation.pods)
            ends = (each for row in rows for each in reservations.timeline.departures(row))
            ended = [pod for end, pod in ends if end <= reservation.start]
            yield partial(changes.wait_until, wall=reservation.estimate, ended=ended)

    def _time_limits(self) -> Iterator[Edit]:
        """In whole minutes, the longest with which it ends before each reserved start."""
        grace = max(pod.grace_seconds for unit in self._job.units for pod in unit.pods)
        for start in sorted({each.start for each in self._kept_for_others}, reverse=True):
            if (minutes := int((start - grace - self._job.scene.clock.wall()) // _MINUTE)) > 0:
                yield partial(changes.set_time_limit, seconds=minutes * _MINUTE)


def _turn_fully(dial: Dial, case: WhatIf) -> Change:
    return dial.turn(case, range(dial.steps))
