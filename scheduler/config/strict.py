"""Plain values to msgspec structs, reporting every mistake where msgspec alone would stop at the first."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from scheduler.config.findings import Findings, quote
from scheduler.formats.nearest import did_you_mean
from scheduler.formats.yaml_text import Keys

T = TypeVar("T")

_EXPECTED = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a mapping",
}


def convert(value: object, kind: type[T], keys: Keys, findings: Findings, hints: Mapping[str, str] = {}) -> T | None:
    """None if there were errors. `hints` holds advice on unknown fields, by their name."""
    before = len(findings.errors)
    checked = _Checker(findings, hints).check(value, kind, keys)
    if len(findings.errors) == before:
        try:
            return msgspec.convert(checked, kind, str_keys=True)
        except msgspec.ValidationError as error:  # From a __post_init__.
            findings.error(keys, str(error))
    return None


@cache
def _fields(kind: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _show(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return json.dumps(value) if value is None or isinstance(value, bool) else quote(value)


class _Checker:
    def __init__(self, findings: Findings, hints: Mapping[str, str]) -> None:
        self._findings = findings
        self._hints = hints

    def check(self, value: Any, kind: Any, keys: Keys) -> Any:
        """The value as msgspec should see it."""
        origin, parameters = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType) and len(parameters) == 2 and NoneType in parameters:
            other = next(parameter for parameter in parameters if parameter is not NoneType)
            return None if value is None else self.check(value, other, keys)
        if origin is None and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            return self._struct({} if value is None else value, kind, keys)
        if origin is list and isinstance(value, list):
            return [self.check(item, parameters[0], (*keys, i)) for i, item in enumerate(value)]
        if origin is dict and isinstance(value, dict):
            return {key: self.check(item, parameters[1], (*keys, key)) for key, item in value.items()}
        if origin is Literal and value not in parameters:
            choices = [str(parameter) for parameter in parameters]
            hint = did_you_mean(str(value), choices)
            self._findings.error(keys, f"must be one of {', '.join(choices)}, not {_show(value)}{hint}")
            return value
        return self._leaf(value, kind, keys)

    def _leaf(self, value: Any, kind: Any, keys: Keys) -> Any:
        base = get_args(kind)[0] if get_origin(kind) is Annotated else kind
        base = get_origin(base) or base
        if base is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        try:
            msgspec.convert(value, kind, str_keys=True)
        except msgspec.ValidationError as error:
            if base not in _EXPECTED or type(value) is base:
                text = f"{str(error).replace('`', '')}, not {_show(value)}".replace("Expected", "must be")
            else:
                text = f"must be {_EXPECTED[base]}, not {_show(value)}{_advice(value, base, keys)}"
            self._findings.error(keys, text)
        return value

    def _struct(self, value: Any, kind: type[msgspec.Struct], keys: Keys) -> Any:
        fields = _fields(kind)
        if not isinstance(value, dict):
            advice = f"; write `name: {value}`" if isinstance(value, str) and "name" in fields else ""
            self._findings.error(keys, f"must be a mapping, not {_show(value)}{advice}")
            return value
        checked = {}
        for name, item in value.items():
            field = fields.get(name)
            if field is None:
                hint = f"; {self._hints[name]}" if name in self._hints else did_you_mean(name, fields)
                known = f"; the fields here are {', '.join(fields)}" if fields else ""
                self._findings.error((*keys, name), f"unknown field{hint or known}")
            # As in Kubernetes, null is the same as leaving a field out, and so is "" for one of a few words.
            elif item is not None and not (item == "" and get_origin(field.type) is Literal):
                checked[name] = self.check(item, field.type, (*keys, name))
        for name, field in fields.items():
            if field.required and name not in checked:
                choices = get_args(field.type) if get_origin(field.type) is Literal else ()
                advice = f": one of {', '.join(map(str, choices))}" if choices else ""
                self._findings.error((*keys, name), f"is required{advice}")
        return checked


def _advice(value: object, expected: type, keys: Keys) -> str:
    if expected is list:
        return "; start each item with `- `"
    if isinstance(value, str) and expected in (bool, int, float):
        if value.lower() in ("true", "false") or value.lstrip("-").replace(".", "", 1).isdigit():
            return "; drop the quotes"
        return "; write the number alone" if value[:1].isdigit() else ""
    if expected is str and isinstance(value, int | float):
        is_duration = str(keys[-1]).endswith(("Duration", "Deadline", "Period", "Timeout", "timeout"))
        return f"; a duration needs a unit, as in {value}s" if is_duration else "; put it in quotes"
    return ""
