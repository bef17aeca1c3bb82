"""A stand-in for the daemon, which awaits a plugin's hooks as that does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from scheduler.dispatch.fake_cluster import FakeCluster, Obj
from scheduler.framework.context import ApiFailure
from scheduler.framework.plugin import Plugin
from scheduler.framework.spec import Point
from scheduler.objects.pod import Pod


class _Api:
    def __init__(self, responses: Mapping[str, Any]) -> None:
        self._responses = responses
        self.on_bind: Callable[[Pod], None] = lambda pod: None

    async def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> bytes:
        if path not in self._responses:
            raise ApiFailure(404, f"the harness has no response for {path}")
        return msgspec.json.encode(self._responses[path])

    async def bind(self, pod: Pod, node_name: str) -> None:
        self.on_bind(pod)


class Harness(FakeCluster):
    """Takes plugin classes and objects in any order. Each plugin is enabled, and the first gets `args`."""

    def __init__(
        self,
        *things: type[Plugin] | Obj,
        args: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        responses: Mapping[str, Any] | None = None,
    ) -> None:
        plugins = [each for each in things if not isinstance(each, dict)]
        self.api = _Api({} if responses is None else responses)
        objects = (each for each in things if isinstance(each, dict))
        super().__init__(*objects, config=config or _enabling(plugins, args), plugins=plugins, api=self.api)
        made = next(iter(self.engine.profiles.values())).plugins
        self.plugin: Any = made.get(plugins[0].name) if plugins else None
        """The instance of the first."""
        for plugin in made.values():
            if plugin.overrides("background"):
                self._loop.call_soon(lambda each: self.dispatcher.start(each.background(), "background"), plugin)

    def message_of(self, name: str) -> str:
        """Why the Pod is Pending, or nothing."""
        return self.messages.get(name, "")


def _enabling(plugins: list[type[Plugin]], args: Mapping[str, Any] | None) -> Obj:
    lists: Obj = {"multiPoint": {"enabled": [{"name": each.name} for each in plugins]}}
    if any(Point.QUEUE_SORT in each.points and each.name != "PrioritySort" for each in plugins):
        lists["queueSort"] = {"disabled": [{"name": "PrioritySort"}]}
    lists["bind"] = {"enabled": [{"name": each.name} for each in plugins if Point.BIND in each.points]}
    given = [{"name": plugins[0].name, "args": dict(args)}] if args else []
    return {"profiles": [{"plugins": lists, "pluginConfig": given}]}
