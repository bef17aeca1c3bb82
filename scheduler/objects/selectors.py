"""Label selectors and node selectors: as the API spells them, and in a form that can be a key."""

from __future__ import annotations

import re
from collections.abc import Mapping

import msgspec

from scheduler.objects.meta import Frozen, Struct

_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


def as_integer(text: str) -> int | None:
    """What Go reads as an int64, which is less than `int` accepts."""
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


class Expression(Frozen, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is that of the label `key`, or None where there is no such label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and len(self.values) == 1:
                have, bound = as_integer(value), as_integer(self.values[0])
                if have is not None and bound is not None:
                    return have > bound if self.operator == "Gt" else have < bound
        return False

    def problem(self) -> str:
        """Why upstream could not parse this, or nothing."""
        if self.operator in ("In", "NotIn"):
            return "" if self.values else f"{self.key}: the operator {self.operator} needs values"
        if self.operator in ("Exists", "DoesNotExist"):
            return f"{self.key}: the operator {self.operator} takes no values" if self.values else ""
        if self.operator in ("Gt", "Lt"):
            is_integer = len(self.values) == 1 and as_integer(self.values[0]) is not None
            return "" if is_integer else f"{self.key}: for 'Gt', 'Lt' operators, the value must be an integer"
        return f"{self.key}: {self.operator!r} is not a selector operator"

    def __str__(self) -> str:
        match self.operator, self.values:
            case "In", (value,):
                return f"{self.key}={value}"
            case "NotIn", (value,):
                return f"{self.key}!={value}"
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case "Gt" | "Lt", (value,):
                return f"{self.key}{'>' if self.operator == 'Gt' else '<'}{value}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Labels match if every expression accepts them, so the empty selector selects everything."""

    expressions: frozenset[Expression] = frozenset()

    @staticmethod
    def of(labels: Mapping[str, str]) -> Selector:
        return Selector(frozenset(Expression(key=key, operator="In", values=(value,)) for key, value in labels.items()))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for expression in self.expressions:  # noqa: SIM110 (a generator would double the cost of this hot loop)
            if not expression.accepts(labels.get(expression.key)):
                return False
        return True

    def __and__(self, other: Selector) -> Selector:
        return Selector(self.expressions | other.expressions)

    def __str__(self) -> str:
        return "nothing" if self == NOTHING else ",".join(sorted(map(str, self.expressions))) or "everything"


EVERYTHING = Selector()
NOTHING = Selector(frozenset([Expression(operator="In")]))


class LabelSelector(Struct):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] | None = None


def selector_of(spelt: LabelSelector | None) -> Selector:
    """As the API defines it: an absent selector selects nothing, and an empty one everything."""
    if spelt is None:
        return NOTHING
    return Selector.of(spelt.match_labels or {}) & Selector(frozenset(spelt.match_expressions or ()))


class NodeSelectorTerm(Frozen, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()

    def problem(self) -> str:
        problems = (expression.problem() for expression in (*self.match_expressions, *self.match_fields))
        return next(filter(None, problems), "")

    @property
    def usable(self) -> bool:
        """An empty term selects no node, and neither does one that cannot be parsed."""
        return bool(self.match_expressions or self.match_fields) and not self.problem()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            self.usable
            and all(expression.accepts(labels.get(expression.key)) for expression in self.match_expressions)
            and all(field.accepts(name if field.key == "metadata.name" else "") for field in self.match_fields)
        )

    def __str__(self) -> str:
        return ",".join(map(str, (*self.match_expressions, *self.match_fields))) or "an empty term"


class NodeSelector(Frozen, frozen=True, cache_hash=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)

    def __str__(self) -> str:
        return " or ".join(map(str, self.node_selector_terms)) or "no node"


class PreferredTerm(Frozen, frozen=True, cache_hash=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Frozen, frozen=True, cache_hash=True):
    required: NodeSelector | None = msgspec.field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[PreferredTerm, ...] = msgspec.field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )
