"""Units that wait for the cluster to change, grouped by shape so that a hint runs once for a thousand replicas."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import structlog

from scheduler.engine.heap import UnitHeap
from scheduler.engine.queued import Queued
from scheduler.framework.plugin import DEFAULT_HINTS, Action, Hint
from scheduler.framework.profile import Profile
from scheduler.framework.proposal import Concern, Watch
from scheduler.framework.reservation import RESERVATION
from scheduler.framework.stats import Stats
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD

_log = structlog.get_logger()
_OUTSIDER = ""
"""Stands for whoever rejected a Pod without being a plugin, such as an extender."""
_Rejecter = tuple[str, str]
"""A profile and a plugin."""
_Change = tuple[Kind[Any], Action]
_ACTIONS = (Action.ADD, Action.UPDATE, Action.DELETE)
_MANY = 4
"""So many gangs' hints cost more than one look at their common chances."""


class _Cause(NamedTuple):
    hint: Hint
    plugin: str
    old: Any
    new: Any
    event: str
    is_sure: bool = True


@dataclass(slots=True, eq=False)
class Group:
    watch: Watch
    """Of the first, whose Pod stands for all."""
    rejecters: list[_Rejecter]
    likeness: Hashable
    """Of its chances, or None."""
    units: dict[Queued, None] = field(default_factory=dict)
    causes: list[_Cause] = field(default_factory=list)
    """Changes that may still help, by hints that are `while_true`."""
    in_line: UnitHeap = field(default_factory=UnitHeap)
    """The Units that any of those would wake."""
    unstirred: dict[Queued, None] = field(default_factory=dict)
    """The others: they have been tried since the latest."""
    tested_at: Hashable = None


_ByLikeness = dict[Hashable, dict[Group, None]]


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
        self.since: dict[Queued, float] = {}
        self.groups: dict[Hashable, Group] = {}
        self.stirred: dict[Group, None] = {}
        """Those with causes."""
        self._by_concern: dict[Concern | None, dict[_Rejecter, _ByLikeness]] = {}
        self._hints: dict[_Change, list[tuple[_Rejecter, Hint]]] = {}
        self._cares_about: dict[_Rejecter, list[_Change | str]] = {}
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

    def declare(self, profile: Profile, name: str, hints: Iterable[Hint]) -> None:
        """What wakes the Units whose Watches have this name."""
        cares = self._cares_about[profile.name, name] = [name, (NODE, Action.ADD)]
        for hint in hints:
            for change in [(hint.kind, action) for action in _ACTIONS if action in hint.on]:
                self._hints.setdefault(change, []).append(((profile.name, name), hint))
                cares.append(change)

    @property
    def kinds(self) -> list[Kind[Any]]:
        return list(dict.fromkeys(kind for kind, _ in self._hints if kind is not RESERVATION))

    def add(self, unit: Queued, wake_on: Sequence[Watch], blamed: Collection[str], apart: Hashable) -> None:
        """Units share a group only if they agree in `apart`."""
        watches: dict[Hashable, Watch] = {(each.shape or each.pod.shape(), *each[1:], apart): each for each in wake_on}
        unit.parked_as, unit.blamed, self.since[unit] = list(watches), blamed, self._clock()
        for key, watch in watches.items():
            if (group := self.groups.get(key)) is None:
                likeness = (watch.chances.likeness, apart) if watch.chances else None
                group = self.groups[key] = Group(watch, self._rejecters(watch), likeness)
                for rejecter in group.rejecters:
                    by_likeness = self._by_concern.setdefault(watch.concern, {}).setdefault(rejecter, {})
                    by_likeness.setdefault(likeness, {})[group] = None
            group.units[unit] = group.unstirred[unit] = None

    def remove(self, unit: Queued) -> None:
        for key in unit.parked_as:
            group = self.groups[key]
            del group.units[unit]
            group.unstirred.pop(unit, None)
            if not group.units:
                del self.groups[key]
                self.stirred.pop(group, None)
                self._unfile(group)
        del self.since[unit]
        unit.parked_as = ()

    def _unfile(self, group: Group) -> None:
        for rejecter in group.rejecters:
            by_rejecter = self._by_concern[group.watch.concern]
            del by_rejecter[rejecter][group.likeness][group]
            if not by_rejecter[rejecter][group.likeness]:
                del by_rejecter[rejecter][group.likeness]
            if not by_rejecter[rejecter]:
                del by_rejecter[rejecter]
            if not by_rejecter:
                del self._by_concern[group.watch.concern]

    def pods_by_plugin(self) -> Counter[tuple[str, str]]:
        """By profile and plugin. A Pod counts under each plugin that rejected it."""
        counts: Counter[tuple[str, str]] = Counter()
        for unit in self.since:
            for plugin in filter(None, unit.blamed):
                counts[unit.lead.scheduler_name, plugin] += len(unit.members)
        return counts

    def _rejecters(self, watch: Watch) -> list[_Rejecter]:
        profile = watch.pod.scheduler_name
        return list(
            {(profile, n) if (profile, n) in self._cares_about else (profile, _OUTSIDER) for n in watch.plugins}
        )

    def _count(self, what: _Change | str) -> None:
        self.changes += 1
        self._latest[what] = self.changes

    def missed_a_change(self, unit: Queued, wake_on: Sequence[Watch]) -> bool:
        """Whether something that these plugins care about has changed since the Unit's attempt began."""
        return self.changes > unit.last_change_seen and any(
            self._latest.get(what, 0) > unit.last_change_seen
            for watch in wake_on
            for rejecter in self._rejecters(watch)
            for what in self._cares_about[rejecter]
        )

    def rejected_by(self, plugin: str) -> list[Queued]:
        self._count(plugin)
        return [unit for group in self.groups.values() if plugin in group.watch.plugins for unit in group.units]

    def stir(self, plugin: str, test: Callable[[Pod], bool]) -> None:
        """As `rejected_by`, but those are woken one by one, while the test holds."""
        self._count(plugin)
        cause = _Cause(Hint(POD, test=lambda pod, old, new: test(pod)), plugin, None, None, "ForceActivate")
        for group in self.groups.values():
            if plugin in group.watch.plugins and self._test(group.watch, cause):
                self._stir(group, cause)

    def helped_by(self, kind: Kind[Any], action: Action, old: Any, new: Any, event: str) -> list[Queued]:
        change = kind, action
        self._count(change)
        if not self.groups or kind is self.unheard:
            return []
        helped: dict[Group, None] = {}
        concerned = [
            by_rejecter
            for concern, by_rejecter in self._by_concern.items()
            if kind is not POD or concern is None or any(map(concern.covers, filter(None, (old, new))))
        ]
        verdicts = _Verdicts() if kind is POD else None
        for rejecter, hint in self._hints.get(change, ()):
            cause = _Cause(hint, rejecter[1], old, new, event)
            waiting = [by_rejecter[rejecter] for by_rejecter in concerned if rejecter in by_rejecter]
            for group in _hopeful(waiting, verdicts) if waiting and self._applies(cause) else ():
                if group in helped or not self._test(group.watch, cause):
                    continue
                if kind is POD and (chances := group.watch.chances) is not None:
                    # Several Holds may end with one event, so only a Pod's own amounts tell what has come free.
                    if not (hint.is_about_room and event == "AssignedPodDelete") or chances.gains_by(old):
                        self._stir(group, cause if hint.while_true else cause._replace(hint=Hint(POD)), is_sure=False)
                elif hint.while_true:
                    self._stir(group, cause)
                else:
                    helped[group] = None
        return [unit for group in helped for unit in group.units]

    def _stir(self, group: Group, cause: _Cause, is_sure: bool = True) -> None:
        """Unless it is sure, the gang's chances are weighed when it is next in line, once for a burst of changes."""
        self.stirred[group], group.tested_at = None, (self.changes, self.takings) if is_sure else None
        group.causes.append(cause._replace(is_sure=is_sure))
        for unit in group.unstirred:
            group.in_line.push(unit.rank, unit)
        group.unstirred.clear()

    def next_in_line(self) -> dict[Queued, str]:
        """The first Unit of each group that a change may still help, with the name of that event."""
        found, now, verdicts = {}, (self.changes, self.takings), _Verdicts()
        for group in list(self.stirred):
            first, causes = group.in_line.first(), group.causes
            if first is not None and group.tested_at != now:
                group.tested_at = now
                if not verdicts.could_start(group):
                    causes[:] = [cause for cause in causes if cause.is_sure]
                while causes and not self._test(group.watch, causes[-1]):
                    causes.pop()
            if first is not None and causes:
                found[first] = causes[-1].event
            else:
                causes.clear()
                del self.stirred[group]
        return found

    def _applies(self, cause: _Cause) -> bool:
        try:
            return cause.hint.only_if is None or cause.hint.only_if(cause.old, cause.new)
        except Exception as error:
            _log.error("A queueing hint failed, so Pods are retried", plugin=cause.plugin, error=repr(error))
            return True

    def _test(self, watch: Watch, cause: _Cause) -> bool:
        hint, plugin, old, new, event, _ = cause
        if hint.test is None or not watch.tested:
            return True
        started, pod = perf_counter(), watch.pod
        try:
            helps = bool(hint.test(pod, old, new))
            verdict = "Queue" if helps else "QueueSkip"
        except Exception as error:
            _log.error("A queueing hint failed, so the Pod is retried", plugin=plugin, pod=pod.key, error=repr(error))
            helps, verdict = True, "Error"
        self._stats.hint_seconds[plugin, event, verdict].observe(perf_counter() - started)
        return helps


def _hopeful(waiting: list[_ByLikeness], verdicts: _Verdicts | None) -> Iterator[Group]:
    for by_likeness in waiting:
        for alike in by_likeness.values():
            if verdicts is None or len(alike) < _MANY or verdicts.could_start(next(iter(alike))):
                yield from alike
