"""The reservations of the cluster, and whom each keeps from its room."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from scheduler.batch.claimed import is_of_devices
from scheduler.batch.gangs import gangs_of
from scheduler.batch.limits import Job, Limits
from scheduler.batch.quotas import Quotas, quotas_of
from scheduler.batch.teams import teams_of
from scheduler.batch.timeline import Timeline
from scheduler.cache.arrays import Ints, Mask
from scheduler.cache.cluster import Cluster
from scheduler.cache.resources import LIMIT
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint
from scheduler.framework.reservation import Reservation
from scheduler.framework.unit import Unit
from scheduler.objects.groups.gang import MAX_RUNTIME_ANNOTATION, Gang, Group
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod, share
from scheduler.objects.pod_schema import POD

_FAR_MORE = 2
"""Times another team's share. Shares that are about even go up and down, which must not let a large job starve."""


def owner_of(unit: Unit) -> str:
    return unit.gang.key if unit.gang else unit.lead.uid


def _max_runtime(group: Any) -> str:
    return "" if group is None else str(group.metadata.annotations.get(MAX_RUNTIME_ANNOTATION, ""))


class _Kept:
    """One reservation by rows. It is made anew when nodes change, since rows then may."""

    def __init__(self, reservation: Reservation, cluster: Cluster, timeline: Timeline) -> None:
        self.reservation, self._timeline, self.node_version = reservation, timeline, cluster.node_version
        self.rows: Mask = np.zeros(cluster.size, dtype=np.bool_)
        self.total = Counter[str]()
        self.wanted: dict[int, Counter[str]] = {}
        for pod in reservation.pods:
            if (node := cluster.node(pod.node_name)) is not None:
                # Of a resource that the node does not list, someone else keeps count.
                amounts = {r: share(pod, r) for r in (*pod.requests, "pods") if r in node.allocatable}
                self.rows[row := cluster.row_of[node.name]] = True
                self.wanted.setdefault(row, Counter()).update(amounts)
                self.total.update(amounts)
        self._lacking = {resource: np.zeros(cluster.size, dtype=np.int64) for resource in self.total}
        self.stale = set(self.wanted)

    def lacking(self) -> dict[str, Ints]:
        """By resource and row, what it needs beyond the room of the Pods that will have ended. That must stay free."""
        while self.stale:
            row = self.stale.pop()
            gone = [pod for end, pod in self._timeline.departures(row) if end <= self.reservation.start]
            for resource, amount in self.wanted[row].items():
                self._lacking[resource][row] = min(max(0, amount - sum(share(pod, resource) for pod in gone)), LIMIT)
        return self._lacking


def is_below_its_min(quotas: Quotas, team: str) -> bool:
    """In any resource. It may always be in devices, since their claims end without its Pods changing."""
    mins = quota.min.items() if (quota := quotas.of(team)) else ()
    return any(is_of_devices(resource) or quotas.used(team, resource) < least for resource, least in mins)


class _BelowMin:
    """The teams that use less than their min of any resource."""

    def __init__(self) -> None:
        self._version: int | None = None
        self._teams, self._changed = set[str](), set[str]()

    def _note(self, quotas: Quotas, team: str) -> None:
        if team in quotas.by_team:
            self._changed.add(team)

    def teams(self, quotas: Quotas) -> set[str]:
        if self._version is None:
            quotas.before_change.append(partial(self._note, quotas))
        if self._version != quotas.version:
            self._version, self._teams, self._changed = quotas.version, set(), set(quotas.by_team)
        for team in self._changed:
            (self._teams.add if is_below_its_min(quotas, team) else self._teams.discard)(team)
        self._changed.clear()
        return self._teams


class Reservations:
    """One for the cluster, in `cluster.shared`, if any profile reserves. Only the engine's commit writes to it."""

    def __init__(self, cluster: Cluster, wall: Callable[[], float]) -> None:
        self._cluster, self._wall = cluster, wall
        self.limits = Limits(cluster)
        self.timeline = Timeline(cluster, self.limits, wall)
        self.timeline.rows.on_change = self._row_changed
        self.limits.jobs.listen(self._job_changed)
        self.by_key: dict[str, Reservation] = {}
        self._kept: dict[str, _Kept] = {}
        self._below_min = _BelowMin()

    def of(self, unit: Unit) -> Reservation | None:
        return self.by_key.get(owner_of(unit)) if self.by_key and unit.members else None

    def put(self, reservation: Reservation) -> None:
        self._kept.pop(reservation.owner, None)
        self.by_key[reservation.owner] = reservation

    def remove(self, reservation: Reservation) -> None:
        self._kept.pop(reservation.owner, None)
        del self.by_key[reservation.owner]

    def _row_changed(self, row: int) -> None:
        for kept in self._kept.values():
            if row in kept.wanted:
                kept.stale.add(row)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if old is None or new is None or old.limits != new.limits:
            self.limit_changed()

    def gang_changed(self, old: Gang | None, new: Gang | None) -> None:
        if (old.max_runtime if old else "") != (new.max_runtime if new else ""):
            self.limit_changed()

    def limit_changed(self) -> None:
        self.timeline.forget()
        self._kept.clear()

    def _by_rows(self, reservation: Reservation) -> _Kept:
        kept = self._kept.get(reservation.owner)
        if kept is None or kept.node_version != self._cluster.node_version:
            kept = self._kept[reservation.owner] = _Kept(reservation, self._cluster, self.timeline)
        return kept

    def rows(self, reservation: Reservation) -> Mask:
        return self._by_rows(reservation).rows

    def all_rows(self, reservations: Iterable[Reservation]) -> Mask:
        rows = np.zeros(self._cluster.size, dtype=np.bool_)
        for each in reservations:
            rows |= self.rows(each)
        return rows

    def total(self, reservation: Reservation) -> Counter[str]:
        return self._by_rows(reservation).total

    # Whom they keep out

    def binding(self, pod: Pod) -> list[Reservation]:
        """Those that the Pod must not delay."""
        return [each for each in self.by_key.values() if self._binds(each, pod)]

    def _binds(self, reservation: Reservation, pod: Pod) -> bool:
        if reservation.priority < pod.priority or reservation.owner == pod.uid or reservation.owner == pod.group:
            return False
        return not self.yields(reservation, pod)

    def yields(self, reservation: Reservation, pod: Pod) -> bool:
        """A min is not kept for a team that would borrow it, nor any room for one that has far more than the Pod's."""
        quotas, teams, theirs = quotas_of(self._cluster), teams_of(self._cluster), reservation.team
        if quotas is None or pod.team == theirs or quotas.of(pod.team) is None:
            return False
        if quotas.is_owed(theirs, self.total(reservation)):
            return False
        if quotas.is_owed(pod.team, pod.requests):
            return True
        if teams is None or pod.priority < reservation.priority or quotas.of(theirs) is None:
            return False
        own, other = teams.fork(pod.team, theirs)
        # A share only rises with the Pod, so the one that is known rules most teams out.
        if not 0 < (richer := teams.share(other)[0]) >= _FAR_MORE * teams.share(own)[0]:
            return False
        return richer >= _FAR_MORE * teams.share(own, pod.requests)[0]

    def favoured_teams(self) -> set[str]:
        """Every team to which any of them may yield, and perhaps more."""
        quotas, teams = quotas_of(self._cluster), teams_of(self._cluster)
        if quotas is None or not quotas.by_team:
            return set()
        yielding = {each.team for each in self.by_key.values() if not quotas.is_owed(each.team, self.total(each))}
        found = set(self._below_min.teams(quotas)) if yielding else set()
        if teams is not None:
            found.update(*(teams.poorer_than(team, _FAR_MORE) for team in filter(quotas.of, yielding)))
        return found

    def with_room_for(self, pod: Pod) -> list[Reservation]:
        """Those on whose nodes as much is free as it requests."""
        names, every = self._cluster.names, self.by_key.values()
        return [each for each in every if any(self._fits(pod, names[row]) for row in self._by_rows(each).wanted)]

    def delayed_by(self, reservation: Reservation, pod: Pod, nodes: Nodes) -> Mask:
        """The nodes on which the Pod would take room that the reservation needs, if it were still there by then."""
        kept, delayed = self._by_rows(reservation), np.zeros(len(nodes), dtype=np.bool_)
        for resource, lacking in kept.lacking().items():
            if amount := share(pod, resource):
                # A victim that would have ended in time leaves no room that the reservation had not counted on.
                counted = nodes.freed((reservation, resource), partial(self._share_ending, kept, resource))
                wanted = lacking[nodes.index] + counted
                delayed |= (wanted > 0) & (nodes.free(resource) - wanted < min(amount, LIMIT))
        delayed &= kept.rows[nodes.index]
        return delayed

    def _share_ending(self, kept: _Kept, resource: str, victim: Pod) -> int:
        is_there = self._cluster.row_of[victim.node_name] in kept.wanted
        return share(victim, resource) if is_there and self.ends_in_time(victim, kept.reservation) else 0

    def ends_in_time(self, pod: Pod, reservation: Reservation) -> bool:
        return self.limits.end(pod, self._wall()) <= reservation.start

    def needing(self, pod: Pod, row: int) -> Iterator[Reservation]:
        """As `delayed_by`, for one node as it is."""
        for reservation in self.by_key.values():
            if row in (kept := self._by_rows(reservation)).wanted:
                free = partial(self._cluster.resources.free, row)
                lacks = ((resource, column.item(row)) for resource, column in kept.lacking().items())
                if any(lack and 0 < share(pod, r) > free(r) - lack for r, lack in lacks) and self._binds(
                    reservation, pod
                ):
                    yield reservation

    def keeps_out(self, pod: Pod, row: int) -> bool:
        return any(not self.ends_in_time(pod, reservation) for reservation in self.needing(pod, row))

    def is_filling_in(self, pod: Pod, node_name: str) -> bool:
        """Whether a Pod that has passed the Filters there takes room that it must have left in time."""
        return any(True for _ in self.needing(pod, self._cluster.row_of[node_name]))

    def may_let_in(self, pod: Pod, node_name: str) -> bool:
        """Whether the node may have room for the Pod that no reservation needs, if only by evictions."""
        if self._cluster.node(node_name) is None:
            return False
        row = self._cluster.row_of[node_name]
        if self._cluster.lowest_priority.item(row) >= pod.priority:
            return self._fits(pod, node_name) and not self.keeps_out(pod, row)
        room, offered = self._cluster.room_after_evictions, self._cluster.resources.allocatable[row]
        return all(n <= room(row, r, pod.priority) for r, n in pod.requests.items() if r in offered)

    def has_any_on(self, row: int) -> bool:
        return any(row in self._by_rows(each).wanted for each in self.by_key.values())

    def _fits(self, pod: Pod, node_name: str) -> bool:
        resources, row = self._cluster.resources, self._cluster.row_of[node_name]
        return all(n <= resources.free(row, r) for r, n in pod.requests.items() if r in resources.allocatable[row])

    def limit_hints(self) -> Iterator[Hint]:
        """For a Pod that is kept out, when a limit that is not on the Pod itself changes."""

        def of_its_job(pod: Pod, old: Job | None, new: Job) -> bool:
            return pod.controller is not None and pod.controller.uid == new.metadata.uid

        def has_new_limits(old: Job | None, new: Job) -> bool:
            return old is None or old.limits != new.limits

        def of_its_group(pod: Pod, old: Any, new: Any) -> bool:
            return bool(pod.group == new.key)

        def has_new_runtime(old: Any, new: Any) -> bool:
            return _max_runtime(old) != _max_runtime(new)

        written = Action.ADD | Action.UPDATE
        yield Hint(self.limits.jobs.kind, written, of_its_job, only_if=has_new_limits)
        if (gangs := gangs_of(self._cluster)) is not None:
            yield from (Hint(kind, written, of_its_group, only_if=has_new_runtime) for kind in gangs.kinds)

    def with_its_gang(self, pod: Pod) -> list[Pod]:
        """And the members that could do no work without it."""
        gangs = gangs_of(self._cluster)
        return [pod, *(gangs.dragged_down_by([pod]) if gangs else ())]

    # Whose turn it is

    def rivals(self, pod: Pod, usable: Mask) -> list[Reservation]:
        """Those that bind the Pod, on any of these rows."""
        return [each for each in self.binding(pod) if (self.rows(each) & usable).any()]

    def usable(self, pod: Pod, allowed: Mask) -> Mask:
        """Of the allowed rows, those that are large enough in what any node lists."""
        usable = allowed
        for resource, amount in pod.requests.items():
            if np.count_nonzero((column := self._cluster.resources[resource]).offered):
                usable = usable & (column.allocatable >= min(amount, LIMIT))
        return usable

    def affected_by(self, kind: Kind[Any], old: Any, new: Any) -> Iterator[Reservation]:
        """Those that a change may have spoilt, or may let start sooner."""
        if kind is POD:
            row = self._cluster.row_of.get((old or new).node_name, -1)
            for each in self.by_key.values():
                if old is None and self._passes_a_max(each, new.team):
                    yield each
                elif row in self._by_rows(each).wanted:
                    if old is not None or not self._binds(each, new) or new.uid not in self._cluster.assumed:
                        yield each
                elif old is not None and row >= 0 and self._opens_sooner(each, row):
                    yield each
        elif kind is NODE:
            yield from (
                each for each in self.by_key.values() if any(p.node_name == (old or new).name for p in each.pods)
            )
        elif kind is self.limits.jobs.kind:
            yield from self.by_key.values() if old is not None and new is not None and old.limits != new.limits else ()
        elif issubclass(kind.schema, Group) and _max_runtime(old) != _max_runtime(new):
            yield from self.by_key.values()

    def _passes_a_max(self, reservation: Reservation, grown: str) -> bool:
        """Now that this team uses more."""
        quotas, total = quotas_of(self._cluster), self.total(reservation)
        return quotas is not None and any(
            total[resource] and sum(quotas.used(each, resource) for each in teams) + total[resource] > most
            for quota, teams in quotas.caps(reservation.team)
            if quota.max and grown in teams
            for resource, most in quota.max.items()
        )

    def _opens_sooner(self, reservation: Reservation, row: int) -> bool:
        return self._cluster.nodes[row] is not None and any(
            opening.key < reservation.worst
            for needs, most in reservation.roles
            for opening in self.timeline.openings([row], needs, most)[:1]
        )

    def idle(self) -> Counter[str]:
        """By resource, what is free on reserved nodes and wanted there."""
        idle = Counter[str]()
        for _, amounts in self.idle_by_row():
            idle.update(amounts)
        return idle

    def idle_by_row(self) -> Iterator[tuple[int, dict[str, int]]]:
        """A row comes once for each reservation on it."""
        for reservation in self.by_key.values():
            for row, wanted in self._by_rows(reservation).wanted.items():
                yield row, {r: max(0, min(n, self._cluster.resources.free(row, r))) for r, n in wanted.items()}


def reservations_of(cluster: Cluster) -> Reservations | None:
    return cluster.shared.get(Reservations)
