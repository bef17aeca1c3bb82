"""Reads decision records back from audit logs, rotated and compressed ones included."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import msgspec

from scheduler.engine.record_format import VERSION, DecisionRecord, rotation_time

MAX_LINE = 1 << 20
STANDARD_INPUT = Path("-")
_LOG_NAME = re.compile(r"[^.].*\.(log|jsonl?|ndjson)([-.][0-9]+)?(\.gz)?")


class AuditError(Exception):
    pass


class _Heading(msgspec.Struct):
    version: int
    outcome: Any


def log_files(paths: Iterable[Path]) -> list[Path]:
    """A file stands for itself and its rotated files, a folder for the logs in it. No file comes twice."""
    found: dict[Path, Path] = {}
    for path in paths:
        try:
            files = _files_of(path)
        except OSError as error:
            raise AuditError(f"{path}: {error.strerror}") from None
        if not files:
            raise AuditError(f"{path}: {'no audit logs in this folder' if path.is_dir() else 'no such file'}")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _files_of(path: Path) -> list[Path]:
    if path == STANDARD_INPUT:
        return [path]
    if path.is_dir():
        return sorted(file for file in path.iterdir() if _LOG_NAME.fullmatch(file.name) and file.is_file())
    by_logrotate = re.compile(rf"{re.escape(path.name)}[-.][0-9]+(\.gz)?")
    rotated = (
        file for file in path.parent.iterdir() if rotation_time(path, file.name) or by_logrotate.fullmatch(file.name)
    )
    return sorted(rotated) + ([path] if path.exists() else [])


def read_records(path: Path, note: Callable[[str], None]) -> Iterator[DecisionRecord]:
    """What is not a record, such as a line torn by a crash, is skipped and told to `note`."""
    decoder = msgspec.json.Decoder(DecisionRecord)
    name = "standard input" if path == STANDARD_INPUT else str(path)
    skipped = first_skipped = number = 0
    try:
        with ExitStack() as opened:
            text = _as_text(sys.stdin.buffer if path == STANDARD_INPUT else opened.enter_context(path.open("rb")))
            while line := text.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise AuditError(f"{name}:{number}: a line of more than 1 MiB; this is not an audit log")
                # Joined files have a BOM in the middle, and a crash can leave NULs before the next line.
                if not (line := line.strip("\ufeff\0 \t\r\n")):
                    continue
                if record := _decode(decoder, line, f"{name}:{number}"):
                    yield record
                else:
                    skipped, first_skipped = skipped + 1, first_skipped or number
    except (EOFError, zlib.error):
        note(f"{name}: the compressed data is damaged or cut short after line {number}")
    except OSError as error:
        raise AuditError(f"{name}: {error.strerror or error}") from None
    if skipped == 1:
        note(f"{name}:{first_skipped}: skipped a line that is not a whole decision record")
    elif skipped:
        note(f"{name}:{first_skipped}: skipped this and {skipped - 1} more lines that are not whole decision records")


def _decode(decoder: msgspec.json.Decoder[DecisionRecord], line: str, place: str) -> DecisionRecord | None:
    record = None
    try:
        try:
            record = decoder.decode(line)
            version = record.version
        except msgspec.ValidationError:
            version = msgspec.json.decode(line, type=_Heading).version
    except (msgspec.DecodeError, RecursionError):
        return None
    if version > VERSION:
        raise AuditError(f"{place}: a record of version {version}, and this berth reads version {VERSION}; upgrade it")
    return record


def _as_text(binary: Any) -> IO[str]:
    if not hasattr(binary, "peek"):
        binary = io.BufferedReader(binary)
    if binary.peek(2).startswith(b"\x1f\x8b"):
        binary = gzip.GzipFile(fileobj=binary)
    utf16 = binary.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(binary, encoding="utf-16" if utf16 else "utf-8", errors="replace")
