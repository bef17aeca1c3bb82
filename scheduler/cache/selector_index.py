"""Finds the selectors that may match a Pod without trying them all."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

from scheduler.objects.selectors import Selector

K = TypeVar("K", bound=Hashable)
_Anchor = tuple[str, str, str]
_ANY = ""
_MOST_SCOPES = 16
"""Of one key. With more it is filed once for all namespaces, or its anchors would be their number times its values."""


class SelectorIndex(Generic[K]):
    """Files each key under one label that its selector demands, in each namespace that it covers."""

    def __init__(self) -> None:
        # Dicts rather than sets, so that the order of candidates does not depend on string hashing.
        self._filed: dict[_Anchor, dict[K, None]] = {}
        self._anchors: dict[K, list[_Anchor]] = {}
        self._everywhere = 0

    def __bool__(self) -> bool:
        return bool(self._anchors)

    def add(self, key: K, namespaces: Collection[str] | None, selector: Selector) -> None:
        """`namespaces` is None for all of them."""
        scopes = (_ANY,) if namespaces is None or len(namespaces) > _MOST_SCOPES else namespaces
        choices = [
            list({(scope, expression.key, value) for scope in scopes for value in expression.values})
            for expression in selector.expressions
            if expression.operator == "In"
        ]
        # The least crowded label, so that one which every selector shares does not gather them all.
        anchors = min(choices, key=self._crowd, default=[(scope, _ANY, _ANY) for scope in scopes])
        self._anchors[key] = anchors
        for anchor in anchors:
            self._filed.setdefault(anchor, {})[key] = None
            self._everywhere += anchor[0] == _ANY

    def _crowd(self, anchors: list[_Anchor]) -> int:
        return sum(len(self._filed.get(anchor, ())) for anchor in anchors)

    def discard(self, key: K) -> None:
        for anchor in self._anchors.pop(key, ()):
            self._everywhere -= anchor[0] == _ANY
            del self._filed[anchor][key]
            if not self._filed[anchor]:
                del self._filed[anchor]

    def candidates(self, namespace: str, labels: dict[str, str]) -> list[K]:
        """Every key whose selector matches, once each, and perhaps some whose selector does not."""
        filed = self._filed
        found: list[K] = []
        if filed:
            for scope in (namespace, _ANY) if self._everywhere else (namespace,):
                found += filed.get((scope, _ANY, _ANY), ())
                for key, value in labels.items():
                    found += filed.get((scope, key, value), ())
        return found
