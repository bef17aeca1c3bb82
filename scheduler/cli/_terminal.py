"""Standard output and error, behind a filter that no control character passes but the end of a line.

So click's errors, Python's tracebacks and warnings, and what a plugin prints need no care of their own.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, TextIO

import msgspec

from scheduler.formats.printable import printable_json, printable_lines


class _Filtered:
    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        self.unfiltered.write(printable_lines(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


def filter_output() -> None:
    """For the rest of the process, since Python prints an uncaught exception after the command has returned."""
    sys.stdout = sys.stdout and _Filtered(unfiltered(sys.stdout))
    sys.stderr = sys.stderr and _Filtered(unfiltered(sys.stderr))


def unfiltered(stream: TextIO | Any) -> TextIO:
    """For Berth's own control sequences. Any text between them must be `printable`."""
    return stream.unfiltered if isinstance(stream, _Filtered) else stream


def echo_bytes(data: bytes) -> None:
    """Unfiltered. Under PYTHONUNBUFFERED a write is one system call, which Ctrl-Z or another signal may cut short."""
    rest = memoryview(data)
    while rest and sys.stdout:
        rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.flush()


def echo_json(document: object) -> None:
    echo_bytes(f"{printable_json(msgspec.json.format(msgspec.json.encode(document)))}\n".encode())
