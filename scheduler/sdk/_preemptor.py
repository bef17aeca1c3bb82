"""The base of a plugin that brings the search for victims with it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import msgspec

from scheduler.actions import victims
from scheduler.rules.args import DefaultPreemptionArgs
from scheduler.sdk._plugin import Args, Plugin


class _PreemptorArgs(Args):
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100
    never_violate_disruption_budgets: bool = False

    def problems(self) -> Iterable[tuple[str, str]]:
        return msgspec.convert(self, DefaultPreemptionArgs, from_attributes=True).problems()


class Preemptor(victims.Preemptor, Plugin):
    """A Plugin with DefaultPreemption's args and PostFilter, so that it can stand in for that."""

    Args: ClassVar[type[Any]] = _PreemptorArgs
