"""Finds the rights to write that are missing, before a Pod needs them. Informers and the Lease report their own."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from scheduler.config.load import Config
from scheduler.daemon.logs import log
from scheduler.framework.spec import Point
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError
from scheduler.kube.rights import Right, missing

_SECONDS_WHILE_WELL, _SECONDS_WHILE_NOT = 60.0, 3.0
_ALWAYS = (
    Right("get", "pods"),
    Right("patch", "pods", "status"),
    Right("create", "events", group="events.k8s.io"),
    Right("patch", "events", group="events.k8s.io"),
)
_BY_PLUGIN = {
    (Point.BIND, "DefaultBinder"): Right("create", "pods", "binding"),
    (Point.POST_FILTER, "DefaultPreemption"): Right("delete", "pods"),
    (Point.POST_FILTER, "CapacityScheduling"): Right("delete", "pods"),
    (Point.QUEUE_SORT, "Coscheduling"): Right("patch", "podgroups", "status", group="scheduling.x-k8s.io"),
    (Point.PRE_FILTER, "CapacityScheduling"): Right("patch", "elasticquotas", "status", group="scheduling.x-k8s.io"),
}


class WriteRights:
    def __init__(self, config: Config) -> None:
        self.missing: list[str] = []
        in_use = {(point, name) for each in config.profiles for point, names in each.plugins.items() for name in names}
        self._needed = list(dict.fromkeys([*_ALWAYS, *(right for key, right in _BY_PLUGIN.items() if key in in_use)]))

    async def follow(self, client: Client) -> None:
        while True:
            pause = _SECONDS_WHILE_NOT
            with suppress(KubeError, ValueError):  # the informers say what is wrong with the server
                found = [str(right) for right in await missing(client, self._needed)]
                if found and found != self.missing:
                    log.warning("RBAC does not grant all that scheduling needs", missing=", ".join(found))
                elif self.missing and not found:
                    log.info("the missing rights have been granted")
                self.missing = found
                pause = _SECONDS_WHILE_NOT if found else _SECONDS_WHILE_WELL
            await asyncio.sleep(pause)
