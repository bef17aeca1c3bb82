"""Reads decision records back from audit logs, rotated and compressed ones included."""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from scheduler.formats.records import SHADOW_VERSION, VERSION, DecisionRecord, Record, ShadowRecord, rotation_time

MAX_LINE = 1 << 20
STANDARD_INPUT = Path("-")
_LOG_NAME = re.compile(r"[^.].*\.(log|jsonl?|ndjson)([-.][0-9]+)?(\.gz)?")


class AuditError(Exception):
    pass


class _Heading(msgspec.Struct):
    version: int
    outcome: Any = msgspec.UNSET
    kind: Any = None


_decode_decision, _decode_shadow = (
    msgspec.json.Decoder(DecisionRecord).decode,
    msgspec.json.Decoder(ShadowRecord).decode,
)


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
            found.setdefault(Path(os.path.realpath(file)), file)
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
    """Only of decisions that were carried out, and so none of a shadow's."""
    return (record for record in read_all_records(path, note) if isinstance(record, DecisionRecord))


def read_all_records(path: Path, note: Callable[[str], None]) -> Iterator[Record]:
    """What is not a record, such as a line torn by a crash, is skipped and told to `note`."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    skipped = first_skipped = number = 0
    try:
        with ExitStack() as opened:
            lines = _unzipped(sys.stdin.buffer if path == STANDARD_INPUT else opened.enter_context(path.open("rb")))
            while line := lines.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise AuditError(f"{name}:{number}: a line of more than 1 MiB; this is not an audit log")
                if not (line := line.strip(b"\0 \t\r\n")):  # A crash can leave NULs before the next line.
                    continue
                if record := _decode(line, f"{name}:{number}"):
                    yield record
                else:
                    skipped, first_skipped = skipped + 1, first_skipped or number
    except (EOFError, zlib.error):
        note(f"{name}: the compressed data is damaged or cut short after line {number}")
    except OSError as error:
        raise AuditError(f"{name}: {error.strerror or error}") from None
    if skipped == 1:
        note(f"{name}:{first_skipped}: skipped a line that is not a whole decision record in UTF-8")
    elif skipped:
        note(f"{name}:{first_skipped}: skipped {skipped} lines from here on that are not whole records in UTF-8")


def _decode(line: bytes, place: str) -> Record | None:
    record: Record | None = None
    newest = VERSION
    try:
        text = line.decode("utf-8-sig")
        try:
            record = _decode_decision(text)
            version = record.version
        except msgspec.ValidationError:
            heading = msgspec.json.decode(text, type=_Heading)
            version = heading.version
            if heading.kind == ShadowRecord.__name__:
                newest = SHADOW_VERSION
                record = _decode_shadow(text) if version <= newest else None
            elif heading.outcome is msgspec.UNSET:
                return None
    except (ValueError, RecursionError):
        return None
    if version > newest:
        raise AuditError(f"{place}: a record of version {version}, and this berth reads version {newest}; upgrade it")
    return record


def _unzipped(binary: Any) -> Any:
    if not hasattr(binary, "peek"):
        binary = io.BufferedReader(binary)
    return gzip.GzipFile(fileobj=binary) if binary.peek(2).startswith(b"\x1f\x8b") else binary
