"""Users' text in a form that can neither steer a terminal nor hide."""

from __future__ import annotations

import json
import re

_BEYOND_PLAIN_ASCII = re.compile(r"[^\n -~]")


def printable(text: str) -> str:
    """One line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def printable_json(encoded: bytes) -> str:
    """The same value. JSON itself escapes only the first 32 control characters."""
    text = encoded.decode()
    if text.replace("\n", "").isprintable():
        return text
    return _BEYOND_PLAIN_ASCII.sub(lambda found: c if (c := found[0]).isprintable() else json.dumps(c)[1:-1], text)
