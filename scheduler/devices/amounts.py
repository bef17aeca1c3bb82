"""How much of a shared device a request takes, once the device's policy has rounded it."""

from __future__ import annotations

from scheduler.objects.devices import Capacity
from scheduler.objects.quantity import NANO, Quantity, format_amount, nanos


def format_nanos(value: int) -> str:
    """With a binary suffix where one fits exactly."""
    if value % NANO:
        return f"{value // 10**6}m" if value % 10**6 == 0 else f"{value}n"
    return format_amount("memory", value // NANO)


def consumed(capacity: Capacity, asked: Quantity | None) -> Quantity | None:
    """What a request takes of one capacity of a shared device, or None if the device's policy refuses it."""
    policy = capacity.request_policy
    if asked is None:
        return capacity.value if policy is None or policy.default is None else policy.default
    if policy is None:
        return asked
    if (bounds := policy.valid_range) is not None:
        least, step = nanos(bounds.min), nanos(bounds.step or 0)
        if nanos(asked) < least:
            asked = bounds.min
        elif step > 0:
            asked = format_nanos(nanos(asked) + (least - nanos(asked)) % step)
        return None if bounds.max is not None and nanos(asked) > nanos(bounds.max) else asked
    if policy.valid_values:
        return min((value for value in policy.valid_values if nanos(value) >= nanos(asked)), key=nanos, default=None)
    return asked
