"""When Python's collector runs. It holds the event loop, and finds little: Pods and Nodes are not even tracked."""

from __future__ import annotations

import gc

_YOUNG_PER_FULL = 1800
GC_THRESHOLDS = 20_000, 1, _YOUNG_PER_FULL
"""The second is low, so that no collection has a whole large gang's objects to go through."""


def collect_when_due() -> None:
    """Call it every few seconds.

    Python goes by growth alone. Jobs that are retried replace their objects, so it would let those pile up by the
    hundred thousand, and then take a quarter of a second over them.
    """
    if gc.isenabled() and gc.get_threshold()[2]:  # The incremental collector of 3.14.0 has none, and paces itself.
        gc.collect(2 if gc.get_count()[2] >= _YOUNG_PER_FULL else 1)


def collect_the_frozen_too() -> None:
    """An engine is full of cycles, and a frozen one would stay for good."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
