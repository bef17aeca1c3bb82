"""Points in time, on one scale for a whole file: seconds as they are written, or dates as Unix time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from scheduler.config.findings import quote
from scheduler.insight.replay.jobs import SECOND
from scheduler.insight.replay.numbers import AmbiguousError, Numbers

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_REST = r"(?:(?:T|,? +)(?P<time>.+))?"
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _REST, re.ASCII)
_YEAR_LAST = re.compile(r"(?P<one>\d\d?)(?P<by>[-/.])(?P<two>\d\d?)(?P=by)(?P<year>\d{4}|\d\d)" + _REST, re.ASCII)
_DAY_AND_NAME = re.compile(r"(?P<day>\d\d?)[- ](?P<month>[A-Za-z]{3,9})[- ](?P<year>\d{4})" + _REST, re.ASCII)
_NAME_AND_DAY = re.compile(r"(?P<month>[A-Za-z]{3,9}) (?P<day>\d\d?),? (?P<year>\d{4})" + _REST, re.ASCII)
_TIME = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([AP]M)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?", re.IGNORECASE)
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_LATEST = 10**10 * SECOND
_SERIAL_DAY = re.compile(r"[45]\d{4}(?:[.,](\d+))?", re.ASCII)
"""How a spreadsheet counts the days from 2009 to 2064."""


class Moments:
    def __init__(self, cells: Sequence[str], numbers: Numbers) -> None:
        """All the cells are looked at first, since one `25/03/2026` tells how to read `01/04/2026`."""
        self._numbers, self._kind = numbers, ""
        dates = [found for cell in cells if (found := _YEAR_LAST.fullmatch(cell))]
        self._day_first = any(int(date["one"]) > 12 or date["by"] == "." for date in dates)
        self._month_first = any(int(date["two"]) > 12 for date in dates)
        serials = [_SERIAL_DAY.fullmatch(cell) for cell in cells]
        self._serial = all(serials) and any(len(each[1] or "") > 4 for each in serials if each)

    def read(self, text: str) -> int:
        """In milliseconds. Raises ValueError, with a message for the user."""
        if self._serial:
            raise ValueError(
                f"{text} may be seconds or a spreadsheet's count of days; "
                "format the column as dates, or round seconds to three decimals"
            )
        if (date := self._date(text)) is not None:
            kind = "a date with a time zone" if date.tzinfo else "a date with no time zone"
            moment = milliseconds_of(date)
        else:
            kind, moment = "a time from the start", self._since_the_start(text)
        self._kind = self._kind or kind
        if kind != self._kind:
            raise ValueError(f"{quote(text)} is {kind}, and the first row has {self._kind}")
        if abs(moment) > _LATEST:
            raise ValueError(f"{quote(text)} is more than 300 years from 0; the unit is seconds")
        return moment

    def _since_the_start(self, text: str) -> int:
        try:
            return self._numbers.milliseconds(text)
        except AmbiguousError:
            raise
        except ValueError:
            raise ValueError(f"{quote(text)} is not seconds, a duration or a date such as 2026-03-14 08:00") from None

    def _date(self, text: str) -> datetime | None:
        if found := _YEAR_LAST.fullmatch(text):
            year, month, day = self._ordered(text, found)
        elif found := _YEAR_FIRST.fullmatch(text) or _DAY_AND_NAME.fullmatch(text) or _NAME_AND_DAY.fullmatch(text):
            name = found["month"][:3].lower()
            month = int(name) if name.isdigit() else _MONTHS.index(name) + 1 if name in _MONTHS else 0
            year, day = int(found["year"]), int(found["day"])
        else:
            return None
        try:
            return datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{_iso_time(found['time'] or '0:00')}")
        except ValueError:
            raise ValueError(f"{quote(text)} is not a date and time, such as 2026-03-14 08:00") from None

    def _ordered(self, text: str, found: re.Match[str]) -> tuple[int, int, int]:
        one, two, year = int(found["one"]), int(found["two"]), int(found["year"])
        unclear_order = self._day_first == self._month_first and one != two
        # 26/03/14 may as well start with its year, which 3/14/26 cannot.
        unclear_year = year < 100 and not self._month_first and found["by"] != "."
        if unclear_order or unclear_year:
            raise ValueError(f"{quote(text)} is ambiguous; write the dates year first, as in 2026-03-14 08:00")
        year += 2000 if year < 100 else 0
        return (year, two, one) if self._day_first else (year, one, two)


def _iso_time(text: str) -> str:
    if (found := _TIME.fullmatch(text)) is None or (found[3] and not 1 <= int(found[1]) <= 12):
        raise ValueError(text)
    hour, rest, half, zone = (part.upper() for part in found.groups(""))
    return f"{int(hour) % 12 + 12 * (half == 'PM') if half else int(hour):02}{rest}{zone.replace('UTC', 'Z')}"


def milliseconds_of(date: datetime) -> int:
    """Rounded up, so that no job starts before its submit. A date with no zone is UTC, on every machine."""
    return -((_EPOCH - date.replace(tzinfo=date.tzinfo or UTC)) // _MILLISECOND)
