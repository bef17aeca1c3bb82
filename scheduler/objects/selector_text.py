"""A label selector as kubectl's `-l` takes it."""

from __future__ import annotations

import re

from scheduler.formats.names import label_value_problem, qualified_name_problem
from scheduler.objects.selectors import Expression, Selector

_WORD = r"[^\s,()=!<>]"
_TERM = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_WORD}+)
        | (?P<key>{_WORD}++)(?:
            \s*(?P<sign>==?|!=|<|>)\s*+(?P<value>{_WORD}*)
            | \s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\)
        )?
    )\s*(?P<comma>,|\Z)""",
    re.VERBOSE,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


def parse_selector(text: str) -> Selector:
    """Raises ValueError, also for no text, which would select everything."""
    expressions, position = set(), 0
    while True:
        if (term := _TERM.match(text, position)) is None:
            at = repr(text[position:].strip()) if text[position:].strip() else "the end"
            raise ValueError(f"a term such as rack=r1, rack!=r1 or pool in (a,b) is expected at {at}")
        expressions.add(expression := _expression(term))
        problems = qualified_name_problem(expression.key), *map(label_value_problem, expression.values)
        if problem := next(filter(None, problems), expression.problem()):
            raise ValueError(problem)
        if not term["comma"]:
            return Selector(frozenset(expressions))
        position = term.end()


def _expression(term: re.Match[str]) -> Expression:
    if term["absent"]:
        return Expression(key=term["absent"], operator="DoesNotExist")
    if term["sign"]:
        return Expression(key=term["key"], operator=_OPERATORS[term["sign"]], values=(term["value"],))
    if term["word"]:
        values = tuple(map(str.strip, term["values"].split(",")))
        return Expression(key=term["key"], operator=_OPERATORS[term["word"]], values=values)
    return Expression(key=term["key"], operator="Exists")
