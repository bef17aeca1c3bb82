"""Chooses the domains of a topology that hold a number of Pods: as few as it can, from the widest level down."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.cache.codes import CodeColumn

Path = tuple[str | None, ...]
"""A node's values of some labels, the widest first."""


def path_column(cluster: Cluster, keys: tuple[str, ...]) -> CodeColumn[Path]:
    return cluster.code_column((path_column, keys), lambda node: tuple(map(node.labels.get, keys)))


class Cover(NamedTuple):
    spread: tuple[int, ...]
    """How many domains it takes at each level, the widest first."""
    room: tuple[int, ...]
    """What those hold, the narrowest level first."""
    leaves: list[Path]
    """The narrowest domains, in the order in which to fill them."""


def cover(leaves: Mapping[Path, int], needed: int, depth: int = 1) -> Cover:
    """`leaves` say how many Pods each holds. If they hold too few together, it takes all."""
    inside: dict[Path, dict[Path, int]] = {}
    for path, holds in leaves.items():
        inside.setdefault(path[:depth], {})[path] = holds
    sizes = {domain: sum(own.values()) for domain, own in inside.items()}
    by_size, full, rest = sorted(sizes, key=sizes.__getitem__, reverse=True), list[Path](), needed
    for domain in by_size[:-1]:
        if sizes[domain] >= rest:
            break
        full.append(domain)
        rest -= sizes[domain]
    lasts = [domain for domain in by_size[len(full) :] if sizes[domain] >= rest] or by_size[-1:]
    tightest = min(lasts, key=sizes.__getitem__)
    if depth == len(next(iter(leaves))):
        return Cover((len(full) + 1,), (needed - rest + sizes[tightest],), [*full, tightest])
    options = []
    # Each option goes through all the full domains again, so beside those only two are weighed.
    for last in dict.fromkeys([tightest, lasts[0]]) if full else lasts:
        inner = cover(
            {path: holds for each in (*full, last) for path, holds in inside[each].items()}, needed, depth + 1
        )
        options.append(Cover((len(full) + 1, *inner.spread), (*inner.room, needed - rest + sizes[last]), inner.leaves))
    return min(options, key=lambda option: (option.spread, option.room))
