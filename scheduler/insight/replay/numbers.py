"""Numbers, amounts and durations as people and spreadsheets write them. Each raises ValueError for the user."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from scheduler.config.findings import quote
from scheduler.formats.durations import parse_duration
from scheduler.insight.replay.jobs import HOUR, SECOND
from scheduler.objects.quantity import amount, parse_quantity
from scheduler.objects.requests import is_extended

LONGEST = 10 * 366 * 24 * HOUR
_PLAIN = re.compile(r"[+-]?(?:\d+(?P<mark>[.,])?\d*|[.,]\d+)(?:[eE][+-]?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., '])\d{3}(?:(?P=group)\d{3})*(?:(?P<mark>[.,])\d+)?", re.ASCII)
_TYPESET = str.maketrans("\N{MINUS SIGN}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "-  ")
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_DAYS = re.compile(r"(\d+(?:\.\d+)?)d(.*)", re.ASCII)
_IN_BYTES = ("memory", "ephemeral-storage")


class AmbiguousError(ValueError):
    pass


class Numbers:
    """Of one file. Whether `1,500` is more than 2 is told by its other numbers, or else it is refused."""

    def __init__(self, cells: Iterable[str], usual_mark: str = "") -> None:
        """`usual_mark` may be read as a decimal mark if no cell tells."""
        marks = {_decimal_mark(cell) for cell in cells if "," in cell or "." in cell} - {""}
        self._mark, self._usual_mark = next(iter(marks)) if len(marks) == 1 else "", "" if marks else usual_mark

    def number(self, text: str) -> Decimal | None:
        """None for what is no number at all."""
        text = text.translate(_TYPESET)
        plain, grouped = _PLAIN.fullmatch(text), _GROUPED.fullmatch(text)
        if plain and grouped and not self._mark and plain["mark"] != self._usual_mark:
            whole, fraction = text.split(plain["mark"])
            raise AmbiguousError(f"{text} is ambiguous; write {whole}{fraction} or {whole}.{fraction}0")
        if plain and not (grouped and self._mark not in ("", plain["mark"])):
            return Decimal(text.replace(",", "."))
        if grouped and grouped["group"] != grouped["mark"]:
            return Decimal(text.replace(grouped["group"], "").replace(",", "."))
        return None

    def whole(self, text: str, least: int, most: int) -> int:
        if (number := self.number(text)) is None or not least <= number <= most or number != int(number):
            raise ValueError(f"{quote(text)} is not a whole number from {least:,} to {most:,}")
        return int(number)

    def amount(self, resource: str, text: str) -> int:
        """In the scheduler's unit. An empty cell is none."""
        number = self.number(text or "0")
        quantity = text.replace(",", ".") if re.fullmatch(r"\d+,\d\d?[A-Za-z]+", text) else text
        exact = parse_quantity(quantity := quantity if number is None else f"{number:f}")
        if not 0 <= exact < 2**63:
            raise ValueError(f"{quote(text)} is {'negative' if exact < 0 else 'too large'}")
        if is_extended(resource) and exact.denominator != 1:
            raise ValueError(f"{quote(text)} is not a whole number, as Kubernetes demands of this resource")
        if resource in _IN_BYTES and 0 < exact < 2**20:
            raise ValueError(f"{quote(text)} is less than 1Mi; give a unit, as in 512Mi or 16Gi")
        return amount(resource, quantity)

    def milliseconds(self, text: str) -> int:
        """Of seconds, `1h30m`, `2d`, `1:30:00` or `2-12:00:00`. It is rounded up, and may be negative."""
        if (number := self.number(text)) is not None:
            return math.ceil(number * SECOND)
        if (clock := clock_milliseconds(text)) is not None:
            return clock
        if re.fullmatch(r"\d+:\d\d", text):
            raise AmbiguousError(f"{text} is ambiguous; write {text}:00 for hours and minutes, or 0:{text}")
        days, rest = "0", text.replace(" ", "")
        if found := _DAYS.fullmatch(rest):
            days, rest = found[1], found[2] or "0"
        try:
            return round((float(days) * 86400 + parse_duration(rest)) * SECOND)
        except (ValueError, OverflowError):
            raise ValueError(f"{quote(text)} is not seconds, nor a duration such as 1h30m or 1:30:00") from None

    def duration(self, text: str) -> int:
        if not 0 <= (length := self.milliseconds(text)) <= LONGEST:
            raise ValueError(f"{quote(text)} is {'negative' if length < 0 else 'longer than the limit of ten years'}")
        return length


def clock_milliseconds(text: str) -> int | None:
    if (clock := _CLOCK.fullmatch(text)) is None:
        return None
    days, hours, minutes, seconds = (Decimal(part.replace(",", ".")) for part in clock.groups("0"))
    return math.ceil((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * SECOND)


def _decimal_mark(text: str) -> str:
    """What this cell alone proves it to be, or nothing."""
    text = text.translate(_TYPESET)
    plain, grouped = _PLAIN.fullmatch(text), _GROUPED.fullmatch(text)
    if plain:
        return "" if grouped else plain["mark"] or ""
    return (grouped["mark"] or {",": ".", ".": ","}.get(grouped["group"], "")) if grouped else ""
