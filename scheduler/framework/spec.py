"""What a configuration says of one profile, in the terms that the framework builds it from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import msgspec


class Point(StrEnum):
    """An extension point, by its name in the configuration file."""

    PRE_ENQUEUE = "preEnqueue"
    QUEUE_SORT = "queueSort"
    PRE_FILTER = "preFilter"
    FILTER = "filter"
    POST_FILTER = "postFilter"
    PRE_SCORE = "preScore"
    SCORE = "score"
    RESERVE = "reserve"
    PERMIT = "permit"
    PRE_BIND = "preBind"
    BIND = "bind"
    POST_BIND = "postBind"


class Args(msgspec.Struct, rename="camel", kw_only=True, forbid_unknown_fields=True):
    """A plugin's `args` in the configuration. Fields are snake_case here and camelCase in the file."""

    def problems(self) -> Iterable[tuple[str, str]]:
        """Each field that is wrong beyond its type, as its path in the file and what is wrong with it."""
        return ()


@dataclass(frozen=True)
class ProfileSpec:
    name: str
    plugins: Mapping[Point, tuple[str, ...]]
    """The plugins of every point, in the order in which they run."""
    weights: Mapping[str, int]
    """Of each Score plugin."""
    args: Mapping[str, Args] = field(default_factory=dict)
    """Defaulted and valid, for each enabled plugin that takes any."""
    percentage_of_nodes_to_score: int = 0
