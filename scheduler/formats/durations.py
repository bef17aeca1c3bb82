"""Durations as Kubernetes writes them: `15s`, `1m30s`, `1500ms`."""

from __future__ import annotations

import re
from decimal import Decimal

_SECOND = 10**9
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": _SECOND,
    "m": 60 * _SECOND,
    "h": 3600 * _SECOND,
}
_PART = re.compile(r"([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})([^0-9.]*)")


def parse_duration(text: str) -> float:
    """In seconds. Raises ValueError, with a message for the user."""
    rest = text[1:] if text.startswith(("+", "-")) else text
    if rest == "0":
        return 0.0
    total = position = 0
    while position == 0 or position < len(rest):
        part = _PART.match(rest, position)
        if part is None:
            raise ValueError(f"{text!r} is not a duration, such as 15s or 1m30s")
        number, unit = part.groups()
        if not unit:
            raise ValueError(f"{text!r} needs a unit, as in {number}s")
        if unit not in _NANOSECONDS:
            raise ValueError(f"{text!r} has the unknown unit {unit!r}; the units are ns, us, ms, s, m and h")
        total += int(Decimal(number) * _NANOSECONDS[unit])
        position = part.end()
    if total >= 2**63:
        raise ValueError(f"{text!r} is longer than the longest duration, about 292 years")
    return (-total if text.startswith("-") else total) / _SECOND


def format_duration(seconds: float) -> str:
    """As kube-scheduler prints it."""
    total = round(abs(seconds) * _SECOND)
    sign = "-" if seconds < 0 and total else ""
    if 0 < total < _SECOND:
        unit = "ms" if total >= 10**6 else "\N{MICRO SIGN}s" if total >= 10**3 else "ns"
        return f"{sign}{Decimal(total) / _NANOSECONDS[unit]:f}{unit}"
    minutes, rest = divmod(total, 60 * _SECOND)
    hours, minutes = divmod(minutes, 60)
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{sign}{larger}{Decimal(rest) / _SECOND:f}s"
