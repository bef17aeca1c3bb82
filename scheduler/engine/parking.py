"""Pods that wait for the cluster to change, grouped by shape so that a hint runs once for a thousand replicas."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import structlog

from scheduler.engine.entry import Entry
from scheduler.framework.plugin import DEFAULT_HINTS, Action, Hint
from scheduler.framework.profile import Profile
from scheduler.framework.stats import Stats
from scheduler.objects.meta import Kind
from scheduler.objects.pod import Pod

_log = structlog.get_logger()
_OUTSIDER = ""
"""Stands for whoever rejected a Pod without being a plugin, such as an extender."""
_Rejecter = tuple[str, str]
"""A profile and a plugin."""
_Change = tuple[Kind[Any], Action]
_ACTIONS = (Action.ADD, Action.UPDATE, Action.DELETE)


@dataclass(slots=True, eq=False)
class Group:
    plugins: frozenset[str]
    rejecters: list[_Rejecter]
    entries: dict[Entry, None] = field(default_factory=dict)

    @property
    def pod(self) -> Pod:
        """Any one, to stand for all."""
        return next(reversed(self.entries)).pod


class Parking:
    def __init__(self, profiles: Iterable[Profile], stats: Stats) -> None:
        self._stats = stats
        self.groups: dict[Hashable, Group] = {}
        self._by_rejecter: dict[_Rejecter, dict[Group, None]] = {}
        self._hints: dict[_Change, list[tuple[_Rejecter, Hint]]] = {}
        self._cares_about: dict[_Rejecter, list[_Change | str]] = {}
        self.changes = 0
        self._latest: dict[_Change | str, int] = {}
        """The number of the latest change of each sort, and of each plugin's latest call to wake its Pods."""
        for profile in profiles:
            hints = {name: plugin.hints() for name, plugin in profile.plugins.items()} | {_OUTSIDER: DEFAULT_HINTS}
            for name, declared in hints.items():
                cares = self._cares_about[profile.name, name] = [name]
                for hint in declared:
                    for change in [(hint.kind, action) for action in _ACTIONS if action in hint.on]:
                        self._hints.setdefault(change, []).append(((profile.name, name), hint))
                        cares.append(change)

    @property
    def kinds(self) -> list[Kind[Any]]:
        return list(dict.fromkeys(kind for kind, _ in self._hints))

    def add(self, entry: Entry, plugins: frozenset[str], nominated: bool) -> None:
        key = entry.parked_as = entry.pod.shape(), plugins, nominated
        group = self.groups.get(key)
        if group is None:
            group = self.groups[key] = Group(plugins, _rejecters(entry, plugins))
            for rejecter in group.rejecters:
                self._by_rejecter.setdefault(rejecter, {})[group] = None
        group.entries[entry] = None

    def remove(self, entry: Entry) -> None:
        group = self.groups[entry.parked_as]
        del group.entries[entry]
        if not group.entries:
            del self.groups[entry.parked_as]
            for rejecter in group.rejecters:
                del self._by_rejecter[rejecter][group]
        entry.parked_as = None

    def entries(self) -> Iterator[Entry]:
        return (entry for group in self.groups.values() for entry in group.entries)

    def _count(self, what: _Change | str) -> None:
        self.changes += 1
        self._latest[what] = self.changes

    def missed_a_change(self, entry: Entry, plugins: frozenset[str]) -> bool:
        """Whether something that these plugins care about has changed since the entry's attempt began."""
        return self.changes > entry.last_change_seen and any(
            self._latest.get(what, 0) > entry.last_change_seen
            for rejecter in _rejecters(entry, plugins)
            for what in self._cares_about[rejecter]
        )

    def rejected_by(self, plugin: str) -> list[Entry]:
        self._count(plugin)
        return [entry for group in self.groups.values() if plugin in group.plugins for entry in group.entries]

    def helped_by(self, kind: Kind[Any], action: Action, old: Any, new: Any, event: str) -> list[Entry]:
        change = kind, action
        self._count(change)
        if not self.groups:
            return []
        helped: dict[Group, None] = {}
        for rejecter, hint in self._hints.get(change, ()):
            for group in self._by_rejecter.get(rejecter, ()):
                if group not in helped and self._test(hint, rejecter[1], group.pod, old, new, event):
                    helped[group] = None
        return [entry for group in helped for entry in group.entries]

    def _test(self, hint: Hint, plugin: str, pod: Pod, old: Any, new: Any, event: str) -> bool:
        if hint.test is None:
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


def _rejecters(entry: Entry, plugins: frozenset[str]) -> list[_Rejecter]:
    profile = entry.profile
    return [(profile.name, name) for name in {name if name in profile.plugins else _OUTSIDER for name in plugins}]
