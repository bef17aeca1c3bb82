"""Why a Pod that had a node was not bound."""

from __future__ import annotations

from dataclasses import dataclass

from scheduler.framework.status import PluginError, Status


@dataclass(frozen=True)
class Failure:
    """A rejection waits for the plugin's hints; an error is retried after a backoff."""

    message: str
    plugin: str = ""
    is_error: bool = True

    @staticmethod
    def rejection(plugin: str, status: Status) -> Failure:
        return Failure(f"0/1 nodes are available: 1 {status.message}.", plugin, is_error=False)

    @staticmethod
    def of(error: PluginError) -> Failure:
        return Failure(str(error), error.plugin)
