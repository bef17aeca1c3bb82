"""Times in messages."""

from __future__ import annotations

import math
import time

_LAST_DATE = 253_402_300_799


def stamp(wall: float) -> str:
    """In RFC 3339, and never earlier than `wall` unless that is beyond the calendar."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(math.ceil(wall), _LAST_DATE)))
