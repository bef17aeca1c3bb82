"""Taints, and the tolerations that let a Pod past them."""

from __future__ import annotations

from collections.abc import Iterable

from scheduler.objects.meta import Frozen
from scheduler.objects.selectors import as_integer

OPERATORS = ("", "Equal", "Exists", "Gt", "Lt")


class Taint(Frozen, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Frozen, frozen=True, cache_hash=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            have, bound = _canonical_integer(taint.value), _canonical_integer(self.value)
            if have is None or bound is None:
                return False
            return have > bound if self.operator == "Gt" else have < bound
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def _canonical_integer(text: str) -> int | None:
    """Tolerations compare only plain decimals: no plus sign and no leading zero."""
    number = as_integer(text)
    return number if str(number) == text else None


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> list[Taint]:
    return [t for t in taints if t.effect in effects and not any(each.tolerates(t) for each in tolerations)]
