"""The syntax of Kubernetes names. Each check says what is wrong with a name, or returns None."""

from __future__ import annotations

import re

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


def subdomain_problem(text: str) -> str | None:
    if len(text) <= 253 and _SUBDOMAIN.fullmatch(text):
        return None
    return f"{text!r} must be up to 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end"


def qualified_name_problem(text: str) -> str | None:
    """For a label's key or a resource's name, such as `example.com/gpu`."""
    prefix, slash, name = text.rpartition("/")
    if _NAME.fullmatch(name) and not (slash and subdomain_problem(prefix)):
        return None
    return f"{text!r} must be {_NAME_RULE}, optionally after a lower-case domain and a /"


def label_value_problem(text: str) -> str | None:
    return None if not text or _NAME.fullmatch(text) else f"{text!r} must be {_NAME_RULE}"
