"""A profile's `plugins`, merged with the defaults and spread over the extension points as kube-scheduler does it."""

from __future__ import annotations

from dataclasses import dataclass

from scheduler.config import schema, versions
from scheduler.config.catalog import DEVICES_SCORED_FROM, Catalog
from scheduler.config.findings import Findings
from scheduler.formats.yaml_text import Keys
from scheduler.framework.spec import Point

_MULTI_POINT = "multiPoint"
# Where configurations written for kubernetes-sigs/scheduler-plugins list its plugins. Berth's need fewer points.
_POINTS_ELSEWHERE = {
    "Coscheduling": {Point.PRE_ENQUEUE, Point.POST_FILTER, Point.RESERVE, Point.PERMIT, Point.POST_BIND},
    "CapacityScheduling": {Point.RESERVE},
}


@dataclass(frozen=True)
class ListedPlugin:
    name: str
    weight: int | None
    keys: Keys
    """Where the file lists it; the profile's `plugins` for a default."""


class PluginLists:
    def __init__(self, plugins: schema.Plugins, keys: Keys, catalog: Catalog, findings: Findings) -> None:
        self._keys = keys
        self._catalog = catalog
        self._findings = findings
        versions.check_lacking_points(plugins, catalog.gates, keys, findings)
        self.multi_point = self._merge_with_defaults(plugins.multi_point)
        own = {point: self._enabled_at(point, plugins.at(point)) for point in Point}
        self.by_point = {point: self._expand(point, own[point], plugins.at(point)) for point in Point}
        self.weights = self._weigh([*own[Point.SCORE], *self.multi_point])
        self._require_queue_sort_and_bind()

    def _enabled(self, section: str, plugins: schema.PluginSet) -> list[ListedPlugin]:
        """Those that exist, once each."""
        entries: dict[str, ListedPlugin] = {}
        for i, plugin in enumerate(plugins.enabled):
            keys = (*self._keys, section, "enabled", i)
            if plugin.name not in self._catalog:
                self._report_unknown(plugin.name, (*keys, "name"))
            elif plugin.name in entries:
                self._findings.error((*keys, "name"), f"{plugin.name} is enabled twice under {section}")
            else:
                entries[plugin.name] = ListedPlugin(plugin.name, plugin.weight, keys)
        if (newer := entries.get("NodeDeclaredFeatures")) and not self._catalog.gates["NodeDeclaredFeatures"]:
            versions.is_accepted_from(35, self._catalog.gates, (*newer.keys, "name"), self._findings)
        return list(entries.values())

    def _report_unknown(self, name: str, keys: Keys) -> None:
        problem, findings = self._catalog.describe_unknown(name), self._findings
        if name not in versions.IN_TREE_LIMITS:
            findings.error(keys, problem)
        elif versions.is_accepted(versions.has_in_tree_limits, self._catalog.gates, keys, problem, findings):
            findings.warn(keys, f"this enables nothing: {problem}")

    def _disabled(self, section: str, plugins: schema.PluginSet) -> set[str]:
        for i, plugin in enumerate(plugins.disabled):
            if plugin.name != "*" and plugin.name not in self._catalog:
                text = f"this disables nothing: {self._catalog.describe_unknown(plugin.name)}"
                self._findings.warn((*self._keys, section, "disabled", i, "name"), text)
        return {plugin.name for plugin in plugins.disabled}

    def _merge_with_defaults(self, plugins: schema.PluginSet) -> list[ListedPlugin]:
        """A default that is enabled again keeps its place; one that is disabled and enabled goes to the end."""
        disabled = self._disabled(_MULTI_POINT, plugins)
        defaults = {} if "*" in disabled else self._catalog.defaults()
        merged = {
            name: ListedPlugin(name, weight, self._keys) for name, weight in defaults.items() if name not in disabled
        }
        merged.update((entry.name, entry) for entry in self._enabled(_MULTI_POINT, plugins))
        return list(merged.values())

    def _enabled_at(self, point: Point, plugins: schema.PluginSet) -> list[ListedPlugin]:
        entries = []
        for entry in self._enabled(point.value, plugins):
            points = self._catalog.points(entry.name)
            if point in points:
                entries.append(entry)
            elif (entry.name, point) == ("DynamicResources", Point.SCORE):
                versions.is_accepted_from(DEVICES_SCORED_FROM, self._catalog.gates, entry.keys, self._findings)
            elif (entry.name, point) == ("NodeResourcesFit", Point.RESERVE):
                self._findings.warn(entry.keys, "NodeResourcesFit has no part in reserve: room is held without it")
            elif point not in _POINTS_ELSEWHERE.get(entry.name, ()):
                has = ", ".join(other for other in Point if other in points)
                self._findings.error((*entry.keys, "name"), f"{entry.name} is not a {point} plugin; it runs at {has}")
        return entries

    def _expand(self, point: Point, own: list[ListedPlugin], plugins: schema.PluginSet) -> tuple[str, ...]:
        """First those that both the point and multiPoint list, then multiPoint's others, then the point's others."""
        disabled = self._disabled(point.value, plugins)
        inherited = [
            entry.name
            for entry in self.multi_point
            if point in self._catalog.points(entry.name) and not disabled & {"*", entry.name}
        ]
        names = [entry.name for entry in own]
        return tuple(dict.fromkeys([*(name for name in names if name in inherited), *inherited, *names]))

    def _weigh(self, entries: list[ListedPlugin]) -> dict[str, int]:
        """A plugin's first entry gives its weight."""
        scoring, defaults = self.by_point[Point.SCORE], self._catalog.defaults()
        weights: dict[str, int] = {}
        for entry in entries:
            if entry.name in weights or entry.name not in scoring:
                continue
            weights[entry.name] = weight = entry.weight or 1
            default = defaults.get(entry.name) or 1
            keys = (*entry.keys, "weight")
            if weight < 0 and sum(weights.values()) < 0:
                self._findings.error(keys, f"must be 1 or more, not {weight}")
            elif weight < 0:
                self._findings.warn(keys, f"with a negative weight, the nodes that {entry.name} prefers lose")
            elif entry.weight is None and default > 1:
                self._findings.warn(entry.keys, f"{entry.name} has no weight here, so its default {default} becomes 1")
            elif entry.weight == 0 and defaults.get(entry.name, 1) is not None:
                self._findings.warn(keys, f"0 acts as 1; to turn {entry.name} off, list it under score.disabled")
        return {name: weights[name] for name in scoring}

    def _require_queue_sort_and_bind(self) -> None:
        sorters = self.by_point[Point.QUEUE_SORT]
        keys = (*self._keys, Point.QUEUE_SORT.value)
        if not sorters:
            self._findings.error(keys, "a profile needs one queueSort plugin, such as PrioritySort")
        elif len(sorters) > 1:
            text = f"a profile takes one queueSort plugin, but has {' and '.join(sorters)}"
            self._findings.error(keys, f"{text}; list the unwanted under queueSort.disabled")
        if not self.by_point[Point.BIND]:
            text = "a profile needs a bind plugin, such as DefaultBinder"
            self._findings.error((*self._keys, Point.BIND.value), text)
