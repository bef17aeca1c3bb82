"""Removes secrets from a configuration before it is shown."""

from __future__ import annotations

import re
from typing import Any

from scheduler.config.model import URL_LOGIN, without_secrets

# Plugins define their own args, so secrets are told by the look of a field's name.
_SECRET_FIELD = re.compile(
    r"passw|passphrase|secret|token|credential|authorization|header|(api|access|private)[-_]?key|(key|cert)data", re.I
)
_URL_QUERY = re.compile(r"(://[^?\s]*\?)\S+")


def redacted(value: Any) -> Any:
    return without_secrets(value, _SECRET_FIELD, URL_LOGIN, _URL_QUERY)
