"""Removes secrets from a configuration before it is shown."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "REDACTED"

# Plugins define their own args, so secrets are told by the look of a field's name.
_SECRET_FIELD = re.compile(
    r"passw|passphrase|secret|token|credential|authorization|header|(api|access|private)[-_]?key|(key|cert)data", re.I
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_URL_QUERY = re.compile(r"(://[^?\s]*\?)\S+")


def redacted(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            key: HIDDEN if each and _SECRET_FIELD.search(str(key)) else redacted(each) for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [redacted(each) for each in value]
    if isinstance(value, str):
        return _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(f"{HIDDEN}@", value))
    return value
