"""Units that wait for the cluster to change, grouped so that a hint runs once for all that it cannot tell apart."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import structlog

from scheduler.batch.promises import Promises
from scheduler.batch.reservations import reservations_of
from scheduler.engine.interests import (
    ANY_TEAM,
    MIN_RESOURCES,
    Audience,
    Interest,
    Rejecter,
    audiences,
    interests,
    may_bring_a_guarantee,
    may_share,
    standing_for,
)
from scheduler.engine.parked_group import Cause, First, Group
from scheduler.engine.queued import Queued
from scheduler.framework.plugin import DEFAULT_HINTS, Action, Hint
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Watch
from scheduler.framework.reservation import RESERVATION
from scheduler.framework.stats import Stats
from scheduler.framework.status import PluginError
from scheduler.objects.groups.ended import EndedPod
from scheduler.objects.groups.gang import Group as PodGroup
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

_log = structlog.get_logger()
_OUTSIDER = ""
"""Stands for whoever rejected a Pod without being a plugin, such as an extender."""
_Change = tuple[Kind[Any], Action]
_ACTIONS = (Action.ADD, Action.UPDATE, Action.DELETE)
_MANY = 4
"""So many gangs' hints cost more than one look at their common chances."""


_ByLikeness = dict[Hashable, dict[Group, None]]
_ByRejecter = dict[Rejecter, _ByLikeness]


class _Verdicts(dict[Hashable, bool]):
    """Of gangs' chances, for as long as the cluster does not change."""

    def could_start(self, group: Group) -> bool:
        if (chances := group.watch.chances) is None:
            return True
        if (verdict := self.get(group.likeness)) is None:
            verdict = self[group.likeness] = chances.could_start()
        return verdict


class Parking:
    def __init__(self, profiles: Mapping[str, Profile], stats: Stats, clock: Callable[[], float]) -> None:
        self._profiles, self._stats, self._clock = profiles, stats, clock
        self._cluster = next(iter(profiles.values())).cluster
        self._reservations = reservations_of(self._cluster)
        self.since: dict[Queued, float] = {}
        """The earliest first."""
        self.groups: dict[Hashable, Group] = {}
        self.stirred: dict[Group, None] = {}
        """Those with causes."""
        self._firsts: dict[str, First] | None = None
        """By team, as last found. None once a cause may help a Unit that it did not help then."""
        self._listeners: dict[str, dict[Audience, _ByRejecter]] = {}
        """By the audience's team."""
        self._hints: dict[_Change, list[tuple[Rejecter, Hint]]] = {}
        self._cares_about: dict[tuple[str, str], list[_Change | str]] = {}
        self._common: set[str] = set()
        self._favoured: tuple[Hashable, set[str]] = None, set()
        self.unheard: Kind[Any] | None = None
        """No hint hears of this kind. Whoever sets it wakes all Units in their stead."""
        self.changes = 0
        self.takings = 0
        """Of room, by Holds and reservations. They wake nobody, but may make a cause untrue."""
        self._latest: dict[_Change | str, int] = {}
        """The number of the latest change of each sort, and of each plugin's latest call to wake its Pods."""
        for profile in profiles.values():
            hints = {name: plugin.hints() for name, plugin in profile.plugins.items()} | {_OUTSIDER: DEFAULT_HINTS}
            for name, declared in hints.items():
                self.declare(profile, name, declared)
            if (promises := self._cluster.shared.get(Promises)) is not None:
                freeing = [Hint(POD, Action.UPDATE | Action.DELETE, is_about_room=True), *promises.hints()]
                self.declare(profile, MIN_RESOURCES, [], [hint._replace(while_true=True) for hint in freeing])

    def declare(self, profile: Profile, name: str, hints: Iterable[Hint], common: Iterable[Hint] = ()) -> None:
        """What wakes the Units whose Watches have this name.

        A stand-in answers for the `common` hints, and for those that are about room. They are `while_true`, and tell
        teams and time limits apart only by the Holds and reservations that give way to them.
        """
        cares = self._cares_about[profile.name, name] = [name, (NODE, Action.ADD)]
        sorted_out = [(hint, _is_about_freed_room(hint)) for hint in hints]
        for hint, is_common in sorted_out + [(hint, True) for hint in common]:
            self._common.update([name] if is_common else ())
            for change in [(hint.kind, action) for action in _ACTIONS if action in hint.on]:
                self._hints.setdefault(change, []).append((Rejecter(profile.name, name, is_common), hint))
                cares.append(change)

    @property
    def kinds(self) -> list[Kind[Any]]:
        return list(dict.fromkeys(kind for kind, _ in self._hints if kind is not RESERVATION))

    def add(self, unit: Queued, wake_on: Sequence[Watch], blamed: Collection[str], apart: Hashable) -> None:
        """Units share a group only if they agree in `apart`."""
        keys: dict[Hashable, None] = {}
        for watch in wake_on:
            profile = self._profiles[watch.pod.scheduler_name]
            for interest in interests(unit, watch, profile, () if apart else self._common):
                heard = self._audiences(unit, interest, blamed, bool(apart))
                if (group := self.groups.get(key := (interest.likeness, apart, *heard))) is None:
                    likeness = (chances.likeness, apart) if (chances := interest.watch.chances) else None
                    group = self.groups[key] = Group(interest.watch, interest.is_common, heard, likeness)
                    self._file(group)
                keys[key] = None
                group.add(unit, interest.runtime)
        unit.parked_as, unit.parked_after, unit.blamed = list(keys), self.changes, blamed
        self.since[unit] = self._clock()

    def _audiences(
        self, unit: Queued, interest: Interest, blamed: Collection[str], is_apart: bool
    ) -> dict[tuple[Rejecter, Audience], None]:
        watch, profile = interest.watch, interest.watch.pod.scheduler_name
        found: dict[tuple[Rejecter, Audience], None] = {}
        has_a_stand_in = not is_apart and may_share(unit, watch)
        for name, audience in audiences(unit, watch, blamed, self._profiles, not (is_apart or interest.is_common)):
            if name in self._common and (interest.is_common or not has_a_stand_in):
                found[Rejecter(profile, name, True), audience] = None
            if not interest.is_common:
                found[Rejecter(profile, name if (profile, name) in self._cares_about else _OUTSIDER), audience] = None
        return found

    def remove(self, unit: Queued) -> None:
        for key in unit.parked_as:
            group = self.groups[key]
            group.remove(unit)
            if not group.units:
                del self.groups[key]
                self.stirred.pop(group, None)
                group.causes.clear()  # Some refer to it, and a cycle that is this old is seldom collected.
                self._unfile(group)
        del self.since[unit]
        unit.parked_as = ()

    def _file(self, group: Group) -> None:
        for rejecter, audience in group.audiences:
            by_rejecter = self._listeners.setdefault(audience.team, {}).setdefault(audience, {})
            by_rejecter.setdefault(rejecter, {}).setdefault(group.likeness, {})[group] = None

    def _unfile(self, group: Group) -> None:
        for rejecter, audience in group.audiences:
            _prune(self._listeners, audience.team, audience, rejecter, group.likeness, group)

    def pods_by_plugin(self) -> Counter[tuple[str, str]]:
        """By profile and plugin. A Pod counts under each plugin that rejected it."""
        counts: Counter[tuple[str, str]] = Counter()
        for unit in self.since:
            for plugin in filter(None, unit.blamed):
                counts[unit.lead.scheduler_name, plugin] += len(unit.members)
        return counts

    def _count(self, what: _Change | str) -> None:
        self.changes += 1
        self._latest[what] = self.changes

    def missed_a_change(self, unit: Queued, wake_on: Sequence[Watch]) -> bool:
        """Whether something that these plugins care about has changed since the Unit's attempt began."""
        return self.changes > unit.last_change_seen and any(
            self._latest.get(what, 0) > unit.last_change_seen
            for watch in wake_on
            for name in watch.plugins
            for what in self._cares_about.get((watch.pod.scheduler_name, name))
            or self._cares_about[watch.pod.scheduler_name, _OUTSIDER]
        )

    def _rejected_by(self, plugin: str) -> list[Group]:
        self._count(plugin)
        return [group for group in self.groups.values() if plugin in group.watch.plugins and not group.is_common]

    def rejected_by(self, plugin: str) -> list[Queued]:
        return [unit for group in self._rejected_by(plugin) for unit in group.units]

    def passing(self, plugin: str, test: Callable[[Pod], bool]) -> Iterator[tuple[list[Queued], Callable[[], bool]]]:
        """As `rejected_by`, for the groups that pass a test, each with a way to run that again."""
        groups, hint = self._rejected_by(plugin), Hint(POD, test=lambda pod, old, new: test(pod))
        cause = Cause(hint, plugin, None, None, "ForceActivate", self.changes)
        for group in groups:
            if (passes := partial(self._test, group.watch, group.watch.pod, cause))():
                yield list(group.units), passes

    def helped_by(self, kind: Kind[Any], action: Action, old: Any, new: Any, event: str) -> list[Queued]:
        change = kind, action
        self._count(change)
        if not self.groups or kind is self.unheard:
            return []
        helped: dict[Group, None] = {}
        concerned = self._concerned(old, new) if kind is POD else None
        verdicts = _Verdicts() if kind is POD else None
        for rejecter, hint in self._hints.get(change, ()):
            if concerned is not None and rejecter not in concerned:
                continue
            if not self._applies(change_ := Cause(hint, rejecter.plugin, old, new, event, self.changes)):
                continue
            waiting = self._listening_to(rejecter, kind) if concerned is None else concerned[rejecter]
            for group in _hopeful(waiting, verdicts):
                if group in helped or (cause := self._helping(group, change_, group.teams)) is None:
                    continue
                if (kind is POD or group.is_common) and (chances := group.watch.chances) is not None:
                    # Several Holds may end with one event, so only a Pod's own amounts tell what has come free.
                    if not (hint.is_about_room and event == "AssignedPodDelete") or chances.gains_by(old):
                        self._stir(group, cause if hint.while_true else cause._replace(hint=Hint(POD)), is_sure=False)
                elif hint.while_true:
                    self._stir(group, cause)
                elif kind is POD and any(who == rejecter and to.for_a_guarantee for who, to in group.audiences):
                    if self._is_owed(group):  # The first to start may use up the min.
                        self._stir(group, cause._replace(hint=Hint(POD, test=partial(self._is_owed, group))))
                else:
                    helped[group] = None
        return [unit for group in helped for unit in group.units]

    def _concerned(self, old: Pod | None, new: Pod | None) -> dict[Rejecter, list[_ByLikeness]]:
        pods, found = [pod for pod in (old, new) if pod is not None], dict[Rejecter, list[_ByLikeness]]()
        for team in dict.fromkeys(["", *[pod.team for pod in pods]]):
            for (_, concern, for_a_guarantee), by_rejecter in self._listeners.get(team, {}).items():
                if for_a_guarantee and (old is None or not may_bring_a_guarantee(old, self._cluster)):
                    continue
                if concern is None or any(map(concern.covers, pods)):
                    for rejecter, by_likeness in by_rejecter.items():
                        found.setdefault(rejecter, []).append(by_likeness)
        return found

    def _listening_to(self, rejecter: Rejecter, kind: Kind[Any]) -> list[_ByLikeness]:
        """What a gang's PodGroup or ended members give up is room or quota, as a Pod's is, and never a guarantee."""
        is_of_a_gang = issubclass(kind.schema, (PodGroup, EndedPod))
        return [
            by_rejecter[rejecter]
            for by_audience in self._listeners.values()
            for audience, by_rejecter in by_audience.items()
            if rejecter in by_rejecter and not (is_of_a_gang and audience.for_a_guarantee)
        ]

    def _is_owed(self, group: Group, *_: object) -> bool:
        unit, hooks = next(iter(group.units)), self._profiles[group.watch.pod.scheduler_name].admit
        try:
            return any(status.is_open_guarantee for hook in hooks if (status := hook(unit)) is not None)
        except PluginError:  # It shows at the attempt.
            return True

    def _stir(self, group: Group, cause: Cause, is_sure: bool = True) -> None:
        """Unless it is sure, the gang's chances are weighed when it is next in line, once for a burst of changes."""
        self.stirred[group] = self._firsts = None
        group.tested_at = (self.changes, self.takings) if is_sure else None
        group.causes.append(cause if is_sure else cause._replace(is_sure=False))
        group.line_up()

    def next_in_line(self) -> dict[Queued, str]:
        """Of each team, the first Unit that a change may still help, with the name of that event."""
        now, verdicts = (self.changes, self.takings), _Verdicts()
        for group in list(self.stirred):
            if group.in_line and group.tested_at != now:
                group.tested_at = now
                self._test_again(group, verdicts)
            if not (group.causes and group.in_line):
                group.causes.clear()
                del self.stirred[group]
        outdated = None
        if (firsts := self._firsts) is None or not self.stirred:
            firsts = self._firsts = {}
        else:
            outdated = [
                team
                for team, ((_, _, ticket, unit), group, _) in firsts.items()
                if ticket != unit.ticket or not group.surely_helps(unit)
            ]
            for team in outdated:
                del firsts[team]
        for group in self.stirred:
            group.offer(firsts, outdated)
        return {item[3]: event for item, _, event in firsts.values()}

    def _test_again(self, group: Group, verdicts: _Verdicts) -> None:
        """From the latest cause back to one that helps every team."""
        causes, still_true = group.causes, list[Cause]()
        if not (all(cause.is_sure for cause in causes) or verdicts.could_start(group)):
            causes[:] = [cause for cause in causes if cause.is_sure]
        while causes and not (still_true and still_true[-1].longest is None):
            if (cause := self._helping(group, before := causes.pop(), group.in_line)) is not None:
                still_true.append(cause)
                if cause.longest != before.longest:
                    self._firsts = None
        causes += reversed(still_true)

    def _helping(self, group: Group, cause: Cause, among: Collection[str]) -> Cause | None:
        """The cause with the Units that it helps now, unless there are none `among` these teams."""
        if self._test(group.watch, group.watch.pod, cause):
            return cause if cause.longest is None else cause._replace(longest=None)
        if not group.is_common:
            return None
        teams, is_timed = self._let_by(cause)
        teams = [team for team in teams if team == ANY_TEAM or team in among]
        runtimes = sorted(group.runtimes) if is_timed else [math.inf]
        longest = {team: most for team in teams if (most := self._longest(group.watch, cause, team, runtimes))}
        return cause._replace(longest=longest) if longest else None

    def _longest(self, watch: Watch, cause: Cause, team: str, runtimes: list[float]) -> float:
        """Of these limits, or 0. Whatever helps with one also helps with a shorter one."""

        def fails(runtime: float) -> bool:
            return not self._test(watch, standing_for(watch.pod, team, runtime), cause)

        return 0 if fails(runtimes[0]) else runtimes[bisect_left(runtimes, True, 1, key=fails) - 1]

    def _let_by(self, cause: Cause) -> tuple[Collection[str], bool]:
        """The teams that may get past a Hold or a reservation which stops a stand-in, and whether limits count."""
        if not cause.hint.is_about_room:
            return self._favoured_teams(), False
        row = self._cluster.row_of.get(cause.old.node_name, -1)
        holders = {held.team for held in self._cluster.holds.on(row)}
        if self._reservations is not None and self._reservations.has_any_on(row):
            return {ANY_TEAM, *holders, *self._favoured_teams()}, True
        return holders, False

    def _favoured_teams(self) -> set[str]:
        if self._reservations is not None and self._favoured[0] != (now := (self.changes, self.takings)):
            self._favoured = now, self._reservations.favoured_teams()
        return self._favoured[1]

    def _applies(self, cause: Cause) -> bool:
        try:
            return cause.hint.only_if is None or cause.hint.only_if(cause.old, cause.new)
        except Exception as error:
            _log.error("A queueing hint failed, so Pods are retried", plugin=cause.plugin, error=repr(error))
            return True

    def _test(self, watch: Watch, pod: Pod, cause: Cause) -> bool:
        hint, plugin, old, new, event = cause[:5]
        if hint.test is None or not watch.tested:
            return True
        started = perf_counter()
        try:
            helps = bool(hint.test(pod, old, new))
            verdict = "Queue" if helps else "QueueSkip"
        except Exception as error:
            _log.error("A queueing hint failed, so the Pod is retried", plugin=plugin, pod=pod.key, error=repr(error))
            helps, verdict = True, "Error"
        self._stats.hint_seconds[plugin, event, verdict].observe(perf_counter() - started)
        return helps


def _is_about_freed_room(hint: Hint) -> bool:
    return hint.is_about_room and hint.while_true and hint.kind is POD and Action.ADD not in hint.on


def _prune(index: dict[Any, Any], key: Hashable, *deeper: Hashable) -> None:
    """Removes an entry of nested dicts, and those of them that it leaves empty."""
    if deeper:
        _prune(index[key], *deeper)
    if not (deeper and index[key]):
        del index[key]


def _hopeful(waiting: list[_ByLikeness], verdicts: _Verdicts | None) -> Iterator[Group]:
    for by_likeness in waiting:
        for alike in by_likeness.values():
            if verdicts is None or len(alike) < _MANY or verdicts.could_start(next(iter(alike))):
                yield from alike
