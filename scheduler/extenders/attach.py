"""Gives an engine the extenders of its configuration."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scheduler.config.model import Config
    from scheduler.engine.engine import Engine


def attach_extenders(config: Config, engine: Engine, may_bind: Callable[[], bool] = lambda: False) -> AsyncExitStack:
    """Call this before the engine sees any object, and close the result at the end.

    `may_bind` says whether the Lease is held. Raises ExtenderError if a TLS file cannot be used.
    """
    connections = AsyncExitStack()
    sections = [s for s in config.extenders if s.filter_verb or s.prioritize_verb or s.preempt_verb or s.bind_verb]
    if not sections:
        return connections
    # Only now, since aiohttp takes long to import.
    from scheduler.extenders.extender import HttpExtender
    from scheduler.extenders.service import Service
    from scheduler.extenders.turns import Turns

    services: list[Service] = []
    # As in kube-scheduler, those that may be ignored come last.
    for section in sorted(sections, key=lambda each: each.ignorable):
        service = Service(section, engine.wake, may_bind)
        if any(other.name == service.name for other in services):
            service.name += f" ({len(services) + 1})"
        services.append(service)
        connections.push_async_callback(service.close)
        if not section.node_cache_capable:
            engine.cluster.kept_of_nodes.whole |= bool(section.filter_verb or section.prioritize_verb)
            engine.cluster.kept.whole |= bool(section.preempt_verb)
    turns = Turns()
    for profile in engine.profiles.values():
        profile.extenders = [HttpExtender(service, profile, turns, services) for service in services]
    return connections
