"""Times as the API writes them, which is RFC 3339."""

from __future__ import annotations

import math
from datetime import UTC, datetime

_LAST_DATE = 253_402_300_799


def seconds_stamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).isoformat(timespec="seconds")[:-6] + "Z"


def micro_stamp(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def stamp(wall: float) -> str:
    """For a message. It is never earlier than `wall`, unless that is beyond the calendar."""
    return seconds_stamp(min(math.ceil(wall), _LAST_DATE))
