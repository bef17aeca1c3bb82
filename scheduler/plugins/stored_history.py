"""Keeps FairShare's history of use in a ConfigMap. The leader writes it, and every replica follows it."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import Any

import structlog

from scheduler.sdk import ApiFailure, Plugin, Resource

_log = structlog.get_logger()
_KEY = "usage.json"
_SAVE_SECONDS, _IDLE_SECONDS = 60, 2


class StoredHistory:
    def __init__(self, plugin: Plugin, config_map: str, history: Any, teams: Collection[str]) -> None:
        """In the plugin's `setup`. `teams` is kept up by its owner."""
        self._plugin, self._config_map, self._history, self._teams = plugin, config_map, history, teams
        self._namespace, _, self._name = config_map.partition("/")
        self._is_writer = self._is_newer = False
        history.missing = history.missing or (
            f"the ConfigMap {config_map} was not found; check historyConfigMap in --config, and your RBAC"
        )
        selector = f"metadata.name={self._name},metadata.namespace={self._namespace}"
        plugin.watch("v1", "configmaps", selector).listen(self._load)

    def _load(self, old: Resource | None, new: Resource | None) -> None:
        if self._config_map not in (old and old.key, new and new.key):
            return
        self._is_newer = False
        if new is None or self._is_writer or not isinstance(new.data, dict) or _KEY not in new.data:
            return
        try:
            self._is_newer = not self._history.load(str(new.data[_KEY]))
            self._history.missing = f"the ConfigMap {new.key} is from a newer Berth" if self._is_newer else ""
        except ValueError as error:
            self._history.missing = f"the ConfigMap {new.key} cannot be read: {error}"
            _log.error("The history of use cannot be read, and starts anew", config_map=new.key, error=str(error))
        if self._is_newer:
            _log.error("The history of use is from a newer Berth, and is left as it is", config_map=new.key)

    async def keep_saving(self, half_life: float) -> None:
        while True:
            if self._is_newer or not self._teams:
                await asyncio.sleep(_IDLE_SECONDS)
                continue
            self._is_writer = True
            await self._save()
            await asyncio.sleep(min(_SAVE_SECONDS, max(1, half_life / 10)))

    async def _save(self) -> None:
        path = f"/api/v1/namespaces/{self._namespace}/configmaps/{self._name}?fieldManager=berth&force=true"
        data = {_KEY: self._history.dump(self._teams)}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self._name}, "data": data}
        try:
            await self._plugin.api.request("PATCH", path, body, "application/apply-patch+yaml")
        except ApiFailure as error:
            _log.warning("The history of use cannot be saved", config_map=self._config_map, error=str(error))
