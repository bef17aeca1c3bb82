"""Finds the rights to write that are missing, before a Pod needs them. Informers and the Lease report their own."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from scheduler.config.load import Config
from scheduler.dispatch.logs import log
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError
from scheduler.kube.rights import missing, rights_to_write

_SECONDS_WHILE_WELL, _SECONDS_WHILE_NOT = 60.0, 3.0


class WriteRights:
    def __init__(self, config: Config) -> None:
        self.missing: list[str] = []
        self._needed = rights_to_write(config)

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
