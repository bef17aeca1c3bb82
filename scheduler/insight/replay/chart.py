"""Draws use and the queue over time, as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape

from scheduler.formats.printable import printable
from scheduler.insight.replay.jobs import HOUR, SECOND
from scheduler.insight.replay.usage import Meter, Stretch

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _PANEL = 960, 560, 64, 930, 190
_COLUMNS = 433
"""Each is two pixels wide, and shows the mean of its time."""
_COLOURS = ("#0072b2", "#d55e00")
_UNITS = (("days", 24 * HOUR), ("hours", HOUR), ("minutes", 60 * SECOND), ("seconds", SECOND))
_WIDEST_LABEL = 56


def chart(series: Sequence[Sequence[Stretch]], labels: Sequence[str], meter: Meter) -> str:
    start = min((each[0].start for each in series if each), default=0)
    span = max((each[-1].end - start for each in series if each), default=SECOND)
    unit, size = next((each for each in _UNITS if span >= 3 * each[1]), _UNITS[-1])
    used = [_means(each, lambda stretch: stretch.used, start, span) for each in series]
    waiting = [_means(each, lambda stretch: stretch.waiting, start, span) for each in series]
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" '
        f'height="{_HEIGHT}" role="img" font-family="sans-serif" font-size="13" fill="#222">',
        f"<title>{meter.unit}s in use and jobs waiting, over time</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        *_legend(labels),
        *_panel(f"{meter.unit}s in use, of {meter.capacity:,.10g}", 70, used, meter.capacity, span / size),
        *_panel("Jobs waiting", 320, waiting, 0, span / size),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 10, f"{unit} since the first submit", "middle"),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _means(stretches: Sequence[Stretch], value: Callable[[Stretch], float], start: int, span: int) -> list[float]:
    means = [0.0] * _COLUMNS
    for each in stretches:
        left, right = ((moment - start) * _COLUMNS / span for moment in (each.start, each.end))
        for column in range(int(left), min(math.ceil(right), _COLUMNS)):
            means[column] += value(each) * (min(right, column + 1) - max(left, column))
    return means


def _legend(labels: Sequence[str]) -> Iterator[str]:
    for i, label in enumerate(map(printable, labels)):
        x = _LEFT + i * (_RIGHT - _LEFT) // 2
        yield f'<path d="M{x} 20h22" stroke="{_COLOURS[i]}" stroke-width="3"/>'
        yield _text(x + 28, 24, label if len(label) <= _WIDEST_LABEL else f"...{label[3 - _WIDEST_LABEL :]}")


def _panel(title: str, top: int, lines: Sequence[list[float]], ceiling: float, duration: float) -> Iterator[str]:
    bottom, highest = top + _PANEL, max(ceiling, 1, *map(max, lines))

    def y_of(value: float) -> float:
        return round(bottom - _PANEL * value / highest, 1)

    yield f'<g font-weight="bold">{_text(_LEFT, top - 12, title)}</g>'
    for tick in _ticks(highest, 5):
        yield f'<path d="M{_LEFT} {y_of(tick)}H{_RIGHT}" stroke="{"#ddd" if tick else "#888"}"/>'
        yield _text(_LEFT - 8, y_of(tick) + 4, f"{tick:,}", "end")
    for tick in _ticks(duration, 12):
        x = round(_LEFT + (_RIGHT - _LEFT) * tick / duration, 1)
        yield f'<path d="M{x} {bottom}v5" stroke="#888"/>{_text(x, bottom + 19, f"{tick:,}", "middle")}'
    if ceiling:
        yield f'<path d="M{_LEFT} {y_of(ceiling)}H{_RIGHT}" stroke="#888" stroke-dasharray="4 4"/>'
    for means, colour in zip(lines, _COLOURS, strict=False):
        points = " ".join(f"{_LEFT + 2 * column + 1},{y_of(mean)}" for column, mean in enumerate(means))
        yield f'<polygon points="{_LEFT},{bottom} {points} {_RIGHT},{bottom}" fill="{colour}" opacity="0.1"/>'
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5" stroke-linejoin="round"/>'


def _ticks(highest: float, most: int) -> range:
    steps = (digit * 10**power for power in range(30) for digit in (1, 2, 5))
    return range(0, int(highest) + 1, next(step for step in steps if highest / step <= most))


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'
