"""Errors and warnings about a configuration, each with its file, line and field."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from scheduler.formats.printable import printable as printable
from scheduler.formats.yaml_text import Keys

MAX_FINDINGS = 50


class ConfigError(Exception):
    """The configuration cannot be used. Its text has one problem a line."""

    def __init__(self, problems: Sequence[str], warnings: Sequence[str] = ()) -> None:
        super().__init__("\n".join(problems))
        self.problems = tuple(problems)
        self.warnings = tuple(warnings)


def quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:76]} ..."


class Findings:
    def __init__(self, file: str = "") -> None:
        self.file = file
        self.line_of: Callable[[Keys], int | None] = lambda keys: None
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def error(self, keys: Keys, text: str, line: int | None = None) -> None:
        self.errors.append(self._describe(keys, text, line))
        if len(self.errors) == MAX_FINDINGS:
            raise ConfigError([*self.errors, f"stopped after {MAX_FINDINGS} errors"], self.warnings)

    def errors_within(self, keys: Keys, problems: Iterable[tuple[str, str]]) -> None:
        """For what `problems()` methods give: paths such as `resources[0].weight`, relative to `keys`."""
        for path, text in problems:
            parts = re.findall(r"\[(\d+)\]|([^.\[]+)", path)
            self.error((*keys, *(int(index) if index else name for index, name in parts)), text)

    def warn(self, keys: Keys, text: str, line: int | None = None) -> None:
        if len(self.warnings) < MAX_FINDINGS:
            self.warnings.append(self._describe(keys, text, line))
        elif len(self.warnings) == MAX_FINDINGS:
            self.warnings.append(f"only the first {MAX_FINDINGS} warnings are shown")

    def raise_errors(self) -> None:
        if self.errors:
            raise ConfigError(self.errors, self.warnings)

    def _describe(self, keys: Keys, text: str, line: int | None) -> str:
        line = line or self.line_of(keys)
        place = f"{self.file}:{line}" if line else self.file
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key[:80]}" for key in keys).removeprefix(".")
        return printable(": ".join(filter(None, (place, field, text[:1000]))))
