"""Evaluates a CEL device selector, once for each distinct combination of the values that it reads."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from scheduler.objects.devices import Attribute, Capacity, Device

if TYPE_CHECKING:
    from cel_expr_python.cel import Expression

MAX_EXPRESSION_LENGTH = 10 * 1024
_MAX_ANSWERS = 8192
_SECTIONS = ("attributes", "capacity")
_TEXT_OR_COMMENT = re.compile(
    r"""//[^\n]*|(?<=[rR])(?:'''.*?'''|\"\"\".*?\"\"\"|'[^'\n]*'|"[^"\n]*")"""
    r"""|'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'\n])*'|"(?:\\.|[^\\"\n])*\"""",
    re.DOTALL,
)
_DEVICE = re.compile(r"\bdevice\b")
_FIELD = re.compile(r"device\s*\.\s*(\w+)")
_KEY = r"""\s*\[\??\s*["']([\w.-]+)["']\s*\]"""
_ONE_VALUE = re.compile(rf"{_KEY}(?:{_KEY}|\s*\.\??\s*(\w+)\b(?!\s*\())")
_LISTING = re.compile(r"(?:(\bin\s+|\bsize\s*\(\s*))?\bdevice\s*\.\s*(?:attributes|capacity)\b()(\s*\.\s*\w+\s*\()?")
_STATUS = re.compile(r"^[A-Z_]+: (?:ERROR: )?| \[[A-Z_]+\]$")

_Value = tuple[str, str, Any]
"""A section, a name with its domain, and an Attribute or the amount of a capacity."""


def qualified(name: str, driver: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


def look_up(values: dict[str, Any], name: str, driver: str) -> Any:
    """By a name with its domain. A device may leave out the domain of its own driver."""
    found = values.get(name)
    if found is None:
        domain, _, short = name.partition("/")
        return values.get(short) if domain == driver else None
    return found


class Selector:
    """One expression. The API server has checked its types and estimated its cost."""

    def __init__(self, expression: str) -> None:
        self._answers: dict[tuple[Any, ...], bool | str] = {}
        self._program: Expression | None = None
        self._problem = ""
        self._named: set[tuple[str, str]] = set()
        self._whole: set[str] = set()
        """The sections that it reads in some way other than by one literal name."""
        self._domains: set[str] = set()
        if len(expression) > MAX_EXPRESSION_LENGTH:
            self._problem = f"CEL compile error: the expression has more than {MAX_EXPRESSION_LENGTH} characters"
            return
        code = _TEXT_OR_COMMENT.sub(lambda match: " " * len(match[0]), expression)
        self._find_reads(expression, code)
        try:
            from scheduler.devices.cel_library import environment
        except ModuleNotFoundError:  # It has no wheel for Python 3.15, and Berth installs there without it.
            self._problem = "CEL compile error: Berth lacks the package cel-expr-python: run it on Python 3.11 to 3.14"
            return
        try:
            self._program = environment().compile(_rewritten(expression, code), disable_check=True)
        except (RuntimeError, TypeError) as error:
            self._problem = f"CEL compile error: {_tidy(str(error))}"

    def _find_reads(self, expression: str, code: str) -> None:
        for use in _DEVICE.finditer(code):
            field = _FIELD.match(code, use.start())
            if field is not None and field[1] in _SECTIONS:
                if (value := _ONE_VALUE.match(expression, field.end())) is not None:
                    self._named.add((field[1], f"{value[1]}/{value[2] or value[3]}"))
                    self._domains.add(value[1])
                else:
                    self._whole.add(field[1])
            elif field is None or field[1] not in ("driver", "allowMultipleAllocations"):
                self._whole.update(_SECTIONS)
        if self._whole:
            self._domains.update(re.findall(r"""["']([\w.-]+)["']""", expression), re.findall(r"\.\s*(\w+)", code))

    def test(self, driver: str, device: Device) -> bool | str:
        """Whether it selects the device, or the text of the error that it ends in."""
        values: list[_Value] = []
        for section in self._whole:
            values += [(section, qualified(name, driver), _plain(v)) for name, v in getattr(device, section).items()]
        for section, name in self._named:
            if (value := look_up(getattr(device, section), name, driver)) is not None:
                values.append((section, name, _plain(value)))
        key = (driver, device.allow_multiple_allocations, *values)
        answer = self._answers.get(key)
        if answer is None:
            if len(self._answers) >= _MAX_ANSWERS:
                self._answers.clear()
            answer = self._answers[key] = self._evaluate(driver, device.allow_multiple_allocations, values)
        return answer

    def _evaluate(self, driver: str, shared: bool, values: list[_Value]) -> bool | str:
        if self._program is None:
            return self._problem
        device: dict[str, Any] = {"driver": driver, "allowMultipleAllocations": shared}
        try:
            listed: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
            for section, name, value in values:
                domain, _, short = name.partition("/")
                listed[section].setdefault(domain, {})[short] = _for_cel(name, value)
            # Any domain can be looked up, and is empty if the device lacks it. The runtime has no map with a default,
            # so every domain that the expression could name is filled in, and `_rewritten` keeps those out of listings.
            empty: dict[str, Any] = {
                domain: {} for domain in (driver, *self._domains, *listed["attributes"], *listed["capacity"])
            }
            for section in _SECTIONS:
                device[section] = empty | listed[section]
                device[f"{section}_"] = listed[section]
            result = self._program.eval(data={"device": device})
            kind = result.type().name()
            if kind == "BOOL":
                return bool(result.value())
            problem = str(result.value()) if kind == "ERROR" else f"the result is of type {kind.lower()}, not bool"
        except (RuntimeError, ValueError) as error:
            problem = str(error)
        return f"CEL runtime error: {_tidy(problem)}"


@lru_cache(maxsize=256)
def compiled(expression: str) -> Selector:
    return Selector(expression)


def _plain(value: Attribute | Capacity) -> object:
    return value.value if isinstance(value, Capacity) else value


def _for_cel(name: str, value: Any) -> object:
    from scheduler.devices.cel_library import quantity, semver

    if not isinstance(value, Attribute):
        return quantity(value)
    if value.version is not None:
        return semver(value.version)
    for plain in (value.string, value.integer, value.boolean):
        if plain is not None:
            return plain
    raise ValueError(f"attribute {name} has a type of value that Berth does not implement")


def _rewritten(expression: str, code: str) -> str:
    """With an underscore after each name that has a stand-in. `code` is the expression with its literals blanked."""
    ends = [match.end() for match in re.finditer(r"\.\s*(?:indexOf|lastIndexOf)(?=\s*\()", code)]
    for match in _LISTING.finditer(code):
        if match[3] or (match[1] and not code[match.end() :].lstrip().startswith(("[", "."))):
            ends.append(match.end(2))
    for end in sorted(ends, reverse=True):
        expression = f"{expression[:end]}_{expression[end:]}"
    return expression


def _tidy(message: str) -> str:
    message = _STATUS.sub("", message.partition("\n")[0])
    if missing := re.fullmatch(r'Key not found in map : "(.*)"', message):
        return f"no such key: {missing[1]}"
    if message == "Iteration budget exceeded":
        return "cost limit exceeded: the expression loops more than 10000 times"
    return message[:300]
