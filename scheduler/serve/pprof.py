"""Writes stacks in the format that `go tool pprof` reads: a gzipped `perftools.profiles.Profile` message."""

from __future__ import annotations

import gzip
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Frame(NamedTuple):
    function: str
    file: str
    line: int


Stack = tuple[Frame, ...]
"""The innermost frame comes first."""


def encode(columns: Sequence[tuple[str, str]], samples: Mapping[Stack, Sequence[int]], seconds: float = 0) -> bytes:
    """`columns` gives the name and unit of each number in a sample. pprof shows the last one by default."""
    strings = {"": 0}
    functions: dict[tuple[str, str], int] = {}
    locations: dict[Frame, int] = {}

    def string(text: str) -> int:
        return strings.setdefault(text, len(strings))

    parts = [_bytes(1, _numbers({1: string(name), 2: string(unit)})) for name, unit in columns]
    for stack, values in samples.items():
        ids = [locations.setdefault(frame, len(locations) + 1) for frame in stack]
        parts.append(_bytes(2, _packed(1, ids) + _packed(2, values)))
    # One mapping that claims to have its symbols, or pprof would look for a binary to read them from.
    parts.append(_bytes(3, _numbers({1: 1, 5: string("berth"), 7: 1, 8: 1, 9: 1})))
    for frame, location in locations.items():
        function = functions.setdefault((frame.function, frame.file), len(functions) + 1)
        parts.append(_bytes(4, _numbers({1: location, 2: 1}) + _bytes(4, _numbers({1: function, 2: frame.line}))))
    # With no system name pprof leaves a name alone. Otherwise it would strip <locals> as a C++ template argument.
    for (name, file), function in functions.items():
        parts.append(_bytes(5, _numbers({1: function, 2: string(name), 4: string(file)})))
    parts += [_bytes(6, text.encode(errors="replace")) for text in strings]
    parts.append(_numbers({9: time.time_ns(), 10: int(seconds * 1e9)}))
    return gzip.compress(b"".join(parts), compresslevel=1)


def _varint(number: int) -> bytes:
    number = max(number, 0)
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _numbers(by_field: Mapping[int, int]) -> bytes:
    return b"".join(_varint(field << 3) + _varint(number) for field, number in by_field.items())


def _bytes(field: int, content: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(content)) + content


def _packed(field: int, numbers: Iterable[int]) -> bytes:
    return _bytes(field, b"".join(map(_varint, numbers)))
