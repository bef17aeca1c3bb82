"""One thing that `doctor` has to say, and how all are printed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec

from scheduler.insight.text import Heading, Line

PATIENCE_SECONDS = 60
"""What has been so for less than this may be on its way."""
_MOST_SHOWN = 20


class Finding(msgspec.Struct):
    check: str
    severity: Literal["ok", "note", "problem"]
    text: str
    fix: str = ""
    objects: list[str] = []
    """As `Kind/name` or `Kind/namespace/name`."""


def finding_lines(findings: list[Finding]) -> Iterator[Line]:
    seen, totals = Counter[tuple[str, str]](), Counter((each.check, each.severity) for each in findings)
    for each in findings:
        seen[sort := (each.check, each.severity)] += 1
        if seen[sort] <= _MOST_SHOWN:
            line = f"{each.severity:8}{each.text}"
            yield Heading(line) if each.severity == "problem" else line
            if each.fix:
                yield f"        {each.fix}"
        elif seen[sort] == totals[sort]:
            yield f"{each.severity:8}And {totals[sort] - _MOST_SHOWN} more under {each.check}; -o json has them all."
