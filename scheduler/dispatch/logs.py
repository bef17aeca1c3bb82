"""The daemon's log: lines of text or JSON on standard error."""

from __future__ import annotations

import logging
import re
import sys
import time
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict

from scheduler.formats.moments import micro_stamp
from scheduler.formats.printable import printable, printable_json

EACH_POD = 2
_BARE = re.compile(r"[\w./:@+,-]+")

log = structlog.get_logger()
verbosity = 0
"""May change at any time. A line for each Pod is not even built below its level."""


def configure(log_format: str, level: int) -> None:
    global verbosity
    verbosity = level
    structlog.configure(
        processors=[_stamped, structlog.processors.format_exc_info, _as_json if log_format == "json" else _as_text],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Libraries()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


class _Libraries(logging.Handler):
    """What asyncio, aiohttp and kopf log comes out in the same format."""

    def emit(self, record: logging.LogRecord) -> None:
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(record.getMessage(), logger=record.name, exc_info=record.exc_info)


def _stamped(_logger: Any, level: str, entry: EventDict) -> EventDict:
    if level == "debug" and verbosity < EACH_POD:
        raise structlog.DropEvent
    return {"ts": micro_stamp(time.time()), "level": level, "msg": entry.pop("event", ""), **entry}


def _as_json(_logger: Any, _level: str, entry: EventDict) -> str:
    try:
        return printable_json(msgspec.json.encode(entry, enc_hook=str))
    except (TypeError, ValueError):  # half of a surrogate pair, say
        return msgspec.json.encode({key: ascii(value).strip("'") for key, value in entry.items()}).decode()


def _as_text(_logger: Any, _level: str, entry: EventDict) -> str:
    """Values are quoted and a traceback is indented, so that no name or message can start a line of its own."""
    traceback, message = entry.pop("exception", ""), str(entry.pop("msg"))
    words = [entry.pop("ts"), entry.pop("level").upper(), message if message.isprintable() else repr(message)]
    words += (f"{key}={text if _BARE.fullmatch(text := str(value)) else repr(text)}" for key, value in entry.items())
    return "\n  ".join([" ".join(words), *map(printable, traceback.split("\n") if traceback else ())])
