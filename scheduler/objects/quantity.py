"""Kubernetes quantities, such as `250m` and `1.5Gi`, as exact numbers."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float
"""The API server writes strings. Files and custom resources may hold numbers."""

NANO = 10**9
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d+))?", re.ASCII)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
# The API accepts 1e999999999, which would take minutes to expand. Nothing real comes near this bound.
_LARGEST_EXPONENT = 200


def parse_quantity(quantity: Quantity) -> Fraction:
    """Raises ValueError for anything that is no quantity."""
    found = _QUANTITY.fullmatch(str(quantity).strip())
    if found is None:
        raise ValueError(f"{quantity!r} is not a quantity, such as 250m, 2 or 1.5Gi")
    number, suffix, exponent = found.groups()
    if suffix in _BINARY:
        return Fraction(number) * int(_BINARY[suffix])
    power = _DECIMAL[suffix] if suffix else int(exponent or 0)
    return Fraction(number) * Fraction(10) ** max(-_LARGEST_EXPONENT, min(power, _LARGEST_EXPONENT))


@lru_cache(maxsize=8192)
def nanos(quantity: Quantity) -> int:
    """In billionths, the API's own precision, so that sums are exact before they are rounded."""
    if isinstance(quantity, str):
        # Whole numbers are nearly all there is, and a Fraction costs ten times as much.
        number = quantity.rstrip("KMGTim")
        if number.isascii() and number.isdigit():
            suffix = quantity[len(number) :]
            if suffix in _BINARY:
                return int(number) * int(_BINARY[suffix]) * NANO
            if suffix in ("", "m"):
                return int(number) * (NANO // 1000 if suffix else NANO)
    return math.ceil(parse_quantity(quantity) * NANO)


def from_nanos(resource: str, billionths: int) -> int:
    return -(-billionths // (NANO // 1000 if resource == "cpu" else NANO))


def amount(resource: str, quantity: Quantity) -> int:
    """In the scheduler's unit, rounded up: millicores for `cpu`, and whole units (bytes, devices) for the rest."""
    return from_nanos(resource, nanos(quantity))


def format_amount(resource: str, value: int) -> str:
    """A quantity that `amount` reads back as `value`."""
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and (resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-")):
        for suffix, unit in reversed(_BINARY.items()):
            if value % unit == 0:
                return f"{value // unit}{suffix}"
    return str(value)
