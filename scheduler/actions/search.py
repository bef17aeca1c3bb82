"""Looks for a place for a gang's minimum within one domain: by the scores, and failing that by backtracking."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice

import numpy as np

from scheduler.actions.nearby import topology_of
from scheduler.actions.room import Domain, Level, Role, Room, Split, size
from scheduler.actions.trial import Steps, Trial
from scheduler.batch.gangs import gangs_of
from scheduler.cache.arrays import Mask, Rows
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Placement
from scheduler.objects.pod import Pod, share

_MOST_SORTS = 64
"""Among more sorts of members than this, a few steps back would mend next to nothing."""
_MOST_DOMAINS_RANKED = 256
_SECOND_GUESSES, _MOST_MEMBERS_GUESSED_AGAIN = 3, 256
"""At the nearest domains, after those that their amounts promised have not held the gang."""


@dataclass(eq=False)
class _Sort:
    """Members of which any one can take another's place."""

    role: Role
    pods: list[Pod] = field(default_factory=list)
    barred: set[str] = field(default_factory=set)
    """Nodes on which one of them has led nowhere, or `_EVERY_NODE`."""


_EVERY_NODE = ""


def _likeness(room: Room, pod: Pod) -> Hashable:
    if pod.volumes or pod.resource_claims or pod.fields:
        return pod.uid
    return room.role_of[pod.uid], pod.priority, pod.task, pod.ports, *pod.annotations.items()


def needs_others(pod: Pod, profile: Profile) -> bool:
    """It may lack only a peer, or a balance of its spread, that comes after it."""
    own = pod.constraints
    spreads = any(each.required for each in own.spread) if own.spread else profile.context.requires_spreading
    return spreads or bool(own.affinity)


class Search:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._cluster, self._transaction = trial, trial.cluster, trial.transaction
        self._needed, pods = trial.unit.minimum, trial.unit.pods
        self.room = room = trial.room = Room(pods, trial.profiles)
        sizes = {role: size(self._cluster, role.pods[0]) if room.roles[1:] else 0 for role in room.roles}
        # The largest first, since small ones fill the gaps that large ones leave and not the other way round.
        homes = trial.transaction.homes
        # The first chooses the domain that the gang prefers, which a launcher with no GPU must not.
        lacks = {role: trial.nearby is not None and not role.has_devices for role in room.roles}

        def turn(pod: Pod) -> tuple[float, ...]:
            role, all_start = room.role_of[pod.uid], self._needed >= len(pods)
            return pod.uid not in homes, all_start and lacks[role], -pod.priority, lacks[role], -sizes[role]

        self._pods = sorted(pods, key=turn)
        self._is_uniform = len({_likeness(room, pod) for pod in pods}) == 1
        self.topology = topology_of(trial.profile, gang := trial.unit.gang)
        gangs = gangs_of(self._cluster)
        home = gangs.domain(gang, self.topology.required) if gangs and gang else {}
        self.home: Domain = tuple([Level(*each) for each in home.items()])
        """That of its placed members, to which a Filter keeps the rest."""
        self._min_devices = gangs.min_devices(gang) if gangs and gang and self.topology.required else {}

    def domains(self, emptied: Mask | None = None) -> Iterator[tuple[int, Domain]]:
        """Those of its topology key, with their bounds."""
        if not self.topology.required or self.home:
            return iter([(self.room.within((), emptied), ())])
        found = self.room.split((), Split(self.topology.required), emptied, self._min_devices)
        if emptied is not None or self._trial.nearby is None:
            return found
        return chain(sorted(islice(found, _MOST_DOMAINS_RANKED), key=self._spread_within), found)

    def _spread_within(self, found: tuple[int, Domain]) -> tuple[bool, tuple[int, ...]]:
        (fit, domain), pod, nearby = found, self._pods[0], self._trial.nearby
        if fit < self._needed or nearby is None:
            return True, ()
        best = nearby.best_within(pod, Rows(self.room.slots(self.room.role_of[pod.uid], domain).nonzero()[0]))
        return False, best.spread if best else (self._needed,)

    def preferred_splits(self) -> Iterator[Split]:
        """One for each level that it prefers, the narrowest first. A launcher with no GPU need not keep to them."""
        required, preferred = self.topology
        roles = [role for role in self.room.roles if role.has_devices]
        for depth in range(len(preferred), 0, -1):
            yield Split(required + preferred[:depth], tuple(roles) or None, len(required))

    def near_its_members(self, split: Split) -> Mask | None:
        """The rows of the domains that have any, or None if none is placed."""
        if (nearby := self._trial.nearby) is None or not self._trial.unit.has_begun:
            return None
        return nearby.closeness() >= len(split.keys)

    def preferred_domains(self, split: Split, emptied: Mask) -> Iterator[tuple[int, Domain]]:
        near, role = self.near_its_members(split), next(iter(split.roles or self.room.roles))
        for fit, domain in self.room.split((), split, emptied):
            if fit < self._needed or near is None or (self.room.inside(role, domain) & near).any():
                yield fit, domain

    def neighbourhoods(self, domain: Domain, emptied: Callable[[], Mask | None] = lambda: None) -> Iterator[Domain]:
        """Members that must be near each other end up around the first, so each place for it is worth a try."""
        for tie in self.room.ties():
            yield from (part for fit, part in self.room.split(domain, tie, emptied()) if fit >= self._needed)

    def place(self, domain: Domain, effort: int = 0) -> Steps[list[Placement]]:
        """The whole minimum or nothing. `effort` is in decisions, for going back on a choice."""
        for part in chain([domain], self.neighbourhoods(domain)):
            if found := (yield from self._fill_nearest(part)):
                return found
        wishes = self._pods[0].constraints
        if self._is_uniform and not self._needs_others(self._pods[0]) and len(wishes.anti_affinity) < 2:
            return []  # However they are placed, as many fit.
        tries = [(part, self._pods, 0) for part in self.neighbourhoods(domain) if not self._is_uniform]
        if self._needed < len(self._pods) and not self._is_uniform:
            tries.append((domain, self._pods[::-1], effort // 2))
        for part, pods, extra in (*tries, (domain, self._pods, effort)):
            if found := (yield from self._pack(part, pods, extra)):
                return found
        return []

    def _fill_nearest(self, domain: Domain) -> Steps[list[Placement]]:
        found, nearby = [(yield from self.fill(domain))], self._trial.nearby
        if nearby is None or not found[0] or self._needed > _MOST_MEMBERS_GUESSED_AGAIN:
            return found[0]
        while nearby.was_misled and len(found) <= _SECOND_GUESSES:
            found.append((yield from self.fill(domain)))
        return min(filter(None, found), key=lambda placements: nearby.spread(each.pod for each in placements))

    def _needs_others(self, pod: Pod) -> bool:
        return needs_others(pod, self.room.role_of[pod.uid].profile)

    def _has_a_part(self, pod: Pod, placed: Counter[str]) -> bool:
        """Whether the minimum has room for it beside the tasks that it must have. `placed` are counted by task."""
        if not (tasks := self._trial.unit.min_tasks) or placed[pod.task] < tasks.get(pod.task, 0):
            return True
        return placed.total() + (Counter(tasks) - placed).total() < self._needed

    def rows(self, pod: Pod, domain: Domain) -> Callable[[], Rows] | None:
        return partial(self.room.rows, pod, domain) if domain else None

    def fill(
        self, domain: Domain, make_room: Callable[[Pod], Steps[Placement | None]] | None = None
    ) -> Steps[list[Placement]]:
        """Each member goes where it scores best, and sees those before it. `make_room` is for one with no node."""
        trial, mark, waiting, placements = self._trial, self._transaction.mark(), self._pods, list[Placement]()
        trial.domain, tasks = domain, Counter[str]()
        if trial.nearby is not None:
            trial.nearby.start_over()
        while waiting and len(placements) < self._needed:
            failed, full, before = list[Pod](), set[Hashable](), len(placements)
            for pod in waiting:
                if not self._has_a_part(pod, tasks):
                    continue
                hopeless = len(waiting) + before - len(failed) < self._needed
                placement = None
                if not (hopeless and _likeness(self.room, pod) in full):
                    placement = yield from trial.decide(pod.uid, self.rows(pod, domain))
                    if placement is None and make_room is not None:
                        placement = yield from make_room(pod)
                if placement is None:
                    failed.append(pod)
                    full.add(_likeness(self.room, pod))
                    continue
                placements.append(placement)
                tasks[pod.task] += 1
                if len(placements) == self._needed:
                    break
                self._transaction.place(placement.pod)
            waiting = list(filter(self._needs_others, failed)) if len(placements) > before else []
        yield from trial.roll_back(mark)
        if not self._transaction.vacated and make_room is None:
            trial.fit = max(trial.fit, len(placements))
        return placements if len(placements) == self._needed else []

    def _pack(self, domain: Domain, pods: list[Pod], effort: int) -> Steps[list[Placement]]:
        """Each takes the fullest node. At a dead end the last is taken back, and its like are barred from that node."""
        trial, transaction, by_likeness = self._trial, self._transaction, dict[Hashable, _Sort]()
        for pod in pods:
            by_likeness.setdefault(_likeness(self.room, pod), _Sort(self.room.role_of[pod.uid])).pods.append(pod)
        sorts, start, trial.domain = list(by_likeness.values()), transaction.mark(), domain
        path: list[tuple[_Sort, Pod, Placement, int, list[tuple[_Sort, str]]]] = []
        bars: list[tuple[_Sort, str]] = []
        """Those that hold only as long as the path so far does."""
        last_decision = math.inf
        while len(path) < self._needed and trial.decisions < last_decision:
            step = None
            tasks = Counter(pod.task for _, pod, *_ in path) if trial.unit.min_tasks else Counter[str]()
            if last_decision == math.inf or self._may_fit(domain, sorts, self._needed - len(path)):
                wanted = [sort for sort in sorts if sort.pods and self._has_a_part(sort.pods[-1], tasks)]
                step = yield from self._next(domain, wanted, bars, self._needed - len(path))
            if step is not None:
                path.append((step[0], step[0].pods.pop(), step[1], transaction.mark(), bars))
                transaction.place(step[1].pod)
                bars = []
                trial.fit = trial.fit if transaction.vacated else max(trial.fit, len(path))
            elif path and effort and len(sorts) <= _MOST_SORTS:
                last_decision = min(last_decision, trial.decisions + effort)
                for sort, node_name in bars:
                    sort.barred.remove(node_name)
                sort, pod, placement, mark, bars = path.pop()
                transaction.rollback(mark)
                sort.pods.append(pod)
                sort.barred.add(placement.pod.node_name)
                bars.append((sort, placement.pod.node_name))
            else:
                break
        yield from trial.roll_back(start)
        return [placement for _, _, placement, _, _ in path] if len(path) == self._needed else []

    def _next(
        self, domain: Domain, sorts: list[_Sort], bars: list[tuple[_Sort, str]], needed: int
    ) -> Steps[tuple[_Sort, Placement] | None]:
        """A member of the first sort that has a node."""
        for sort in sorts:
            if sort.pods and _EVERY_NODE not in sort.barred:
                pod, rows = sort.pods[-1], partial(self._open_rows, sort, domain)
                placement = yield from self._trial.decide(pod.uid, rows, partial(self._fullest, pod))
                if placement is not None:
                    return sort, placement
                if not self._needs_others(pod):
                    sort.barred.add(_EVERY_NODE)
                    bars.append((sort, _EVERY_NODE))
                    if sum(len(each.pods) for each in _open(sorts)) < needed:
                        break
        return None

    def _open_rows(self, sort: _Sort, domain: Domain) -> Rows:
        inside, row_of = self.room.inside(sort.role, domain), self._cluster.row_of
        inside[[row_of[name] for name in sort.barred if name in row_of]] = False
        return Rows(inside.nonzero()[0])

    def _fullest(self, pod: Pod, feasible: Rows) -> int:
        resources = self._cluster.resources
        return int(np.argmin(sum(resources[r].free[feasible.index] / amount for r, amount in pod.requests.items())))

    def _may_fit(self, domain: Domain, sorts: list[_Sort], needed: int) -> bool:
        """By the slots of each sort, and by the sum of each resource on the nodes that have any slot."""
        useful, pods = np.zeros(self._cluster.size, dtype=np.bool_), list[Pod]()
        for sort in _open(sorts):
            rows = self._open_rows(sort, domain).numbers
            slots = self.room.slots(sort.role, ())[rows]
            useful[rows[slots > 0]] = True
            pods += sort.pods[: int(slots.sum())]
        checked = set.intersection(*({name for name, _ in role.needs} for role in self.room.roles))
        return len(pods) >= needed and all(
            sum(sorted(share(pod, name) for pod in pods)[:needed])
            <= self._cluster.resources[name].free[useful].sum(dtype=np.float64)
            for name in checked
        )


def _open(sorts: list[_Sort]) -> Iterable[_Sort]:
    return (sort for sort in sorts if sort.pods and _EVERY_NODE not in sort.barred)
