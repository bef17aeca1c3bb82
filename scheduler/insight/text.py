"""What the commands' text has in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

Line = str


class Heading(str):
    """Bold on a terminal."""


def some_of(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def table(rows: Iterable[Sequence[str]], indent: str = "", numbers_from: int = 2**31) -> Iterator[str]:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.rjust(widths[i]) if i >= numbers_from else cell.ljust(widths[i]) for i, cell in enumerate(row))
        yield (indent + "  ".join(cells)).rstrip()


def age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"
