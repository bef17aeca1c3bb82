"""Bytes to YAML or JSON documents, read as Kubernetes reads them.

Values are built from libyaml's events rather than by PyYAML's loader, which keeps the last duplicate key silently,
recurses without limit, and reads `1:30` and `2024-01-01` as things other than text. Its tree of nodes
takes four times the time and memory, and does not know where an alias stands.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 100_000
"""How many values the aliases of one file may stand for."""
MAX_ALIASED_BYTES = 2**24
"""And how much text, keys included. Aliases share it here, but each becomes a copy once the value is encoded."""

Keys = tuple[str | int, ...]
"""The way from a document's root to one value."""

Overrides = Literal["none", "merged", "any"]
"""Which keys a later one may replace: none for kube-scheduler, those from `<<` in a manifest, any in a kubeconfig."""

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BLOCK = -1
"""Among lines, the key that marks a value as block text. No list has this index."""
_NO_BREAK = "\xa0\u2007\u202f"
_SPACE = f"[ {_NO_BREAK}]"
# Only where a space is syntax: a no-break space between two words of a value is the author's own.
_SYNTAX_SPACES = re.compile(rf"^[- {_NO_BREAK}]+|[:,\[{{]{_SPACE}+|(?<!{_SPACE}){_SPACE}++(?=[#\]}}]|$)", re.MULTILINE)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]+)|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


class YamlError(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {message}" if line else message)
        self.message = message
        self.line = line


@dataclass(frozen=True)
class Document:
    value: Any
    """Only what JSON can hold. Aliases share their value, so copy before changing it."""
    _lines: Callable[[], dict[Keys, int]] = dict

    def line_of(self, keys: Sequence[str | int] = ()) -> int | None:
        """The line of that value or, if it is absent, of what would hold it. The first call parses the text again."""
        lines = self._lines()
        ways = (tuple(keys[:length]) for length in range(len(keys), -1, -1))
        return next((lines[way] for way in ways if way in lines), None)

    def is_block_text(self, keys: Keys) -> bool:
        """Whether that value is written after a `|`, so that its lines are the file's next lines."""
        return (*keys, _BLOCK) in self._lines()


@dataclass(frozen=True)
class Text:
    documents: list[Document]
    """Without the empty ones."""
    warnings: list[tuple[int, str]]
    """Each with its line."""


def read_file(path: Path, max_bytes: int, *, overrides: Overrides = "merged") -> Text:
    """Raises YamlError, also for a file that cannot be read."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise YamlError(f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise YamlError("cannot be read: no file can have this name") from None
    if len(data) > max_bytes:
        raise YamlError(f"the file is larger than the limit of {max_bytes / 2**20:g} MiB")
    return read_bytes(data, overrides=overrides)


def read_bytes(data: bytes, *, overrides: Overrides = "merged") -> Text:
    warnings: list[tuple[int, str]] = []
    text = decode_text(data)
    values = _as_json(text)
    if values is None:
        text = _mend_spaces(text, warnings)
        values = _as_json(text)
    if values is None:
        values = [value for value, _ in _Builder(text, overrides, with_lines=False).documents()]
    else:
        text = text.replace("\t", " ")  # JSON has tabs only between tokens, where YAML may refuse them.

    @cache
    def all_lines() -> list[dict[Keys, int]]:
        try:
            return [lines for _, lines in _Builder(text, overrides, with_lines=True).documents()]
        except YamlError:  # A few JSON escapes are not YAML.
            return [{} for _ in values]

    def lines_of(index: int) -> dict[Keys, int]:
        return all_lines()[index]

    return Text([Document(v, partial(lines_of, i)) for i, v in enumerate(values) if v is not None], warnings)


def without_nulls(value: Any) -> Any:
    """A copy. To Kubernetes a null is a field that was left out, and templates and kubectl leave many."""
    if type(value) is dict:
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value if item is not None] if type(value) is list else value


class _Decoder(yaml.reader.Reader):
    def check_printable(self, data: str) -> None:
        """That is the parser's affair: JSON may hold characters that YAML may not."""


def decode_text(data: bytes) -> str:
    try:
        text: str = _Decoder(data).prefix(len(data)).removesuffix("\0")
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise YamlError(f"the file is not text in {error.encoding.upper()}; save it as UTF-8", line) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined keep a byte-order mark each, and DOS ends a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _mend_spaces(text: str, warnings: list[tuple[int, str]]) -> str:
    if not any(space in text for space in _NO_BREAK):
        return text
    plain = str.maketrans(_NO_BREAK, " " * len(_NO_BREAK))
    mended = _SYNTAX_SPACES.sub(lambda match: match[0].translate(plain), text)
    if mended != text:
        pairs = enumerate(zip(text.split("\n"), mended.split("\n"), strict=True), 1)
        line = next(number for number, (before, after) in pairs if before != after)
        warnings.append((line, "no-break spaces, as a web page leaves them, were read as spaces"))
    return mended


def _as_json(text: str) -> list[Any] | None:
    """The fast way for JSON. Whatever is amiss is left for the YAML parser, which knows lines."""
    if not text.lstrip().startswith(("{", "[")):
        return None

    def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) != len(pairs):
            raise ValueError
        return mapping

    try:
        value = json.loads(text, object_pairs_hook=without_duplicates, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (child for item in level for child in (item.values() if type(item) is dict else item))
        level = [child for child in children if type(child) is dict or type(child) is list]
    return None if level else [value]


def _scalar(event: yaml.ScalarEvent) -> Any:
    text: str = event.value
    if event.tag not in _TYPED_TAGS and (event.style or event.tag):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789" and len(text) < 100:
        digits = text.replace("_", "")
        if integer := _INTEGER.fullmatch(digits):
            return int(digits, 8 if integer["octal"] else 0)
        if _FLOAT.fullmatch(digits):
            return float(digits)
    return text


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 0


def _bytes_of(event: yaml.ScalarEvent) -> int:
    return len(event.value.encode(errors="replace"))


class _Anchor(NamedTuple):
    """A value, and its extent once the aliases within it are followed."""

    value: Any
    values: int
    size: int
    depth: int


@dataclass
class _Builder:
    text: str
    overrides: Overrides
    with_lines: bool
    _events: Iterator[yaml.Event] = field(init=False)
    _lines: dict[Keys, int] = field(default_factory=dict)
    _anchors: dict[str, _Anchor] = field(default_factory=dict)
    _count: int = 0
    _bytes: int = 0
    _aliased: int = 0
    _aliased_bytes: int = 0
    _deepest: int = 0

    def documents(self) -> Iterator[tuple[Any, dict[Keys, int]]]:
        try:
            self._events = yaml.parse(self.text, _PARSER)
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    root = next(self._events)
                    self._lines, self._anchors = {(): _line(root)}, {}
                    yield self._value(root, ()), self._lines
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self.text.encode().count(b"\n", 0, error.position) + 1
            raise YamlError("a control character stands here; is this text in UTF-8?", line) from None

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> YamlError:
        lines = self.text.rstrip("\n").split("\n")
        number = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
        line = lines[number - 1]
        if "\t" in line[: len(line) - len(line.lstrip())]:
            return YamlError("a tab indents this line; YAML takes only spaces", number)
        if error.context == "while scanning an alias":
            return YamlError("a * must be in quotes, as '*'", number)
        if line.startswith("```"):
            return YamlError("this is a Markdown code fence; remove it and the closing one", number)
        if line.lstrip().startswith("//"):
            return YamlError("a comment starts with # in YAML, and JSON has none", number)
        if "{{" in line:
            return YamlError("this looks like a template; render it first", number)
        start = error.context_mark.line + 1 if error.context_mark else number
        context = f" ({error.context} that starts on line {start})" if error.context and start != number else ""
        return YamlError(f"not valid YAML: {error.problem}{context}", number)

    def _value(self, event: Any, keys: Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, keys)
        count, size, deepest = self._count, self._bytes, self._deepest
        self._count += 1
        self._deepest = 0
        self._reach(len(keys), event)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            self._bytes += _bytes_of(event)
            if self.with_lines and event.style == "|":
                self._lines[*keys, _BLOCK] = _line(event) + 1
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(keys)
        else:
            value = self._mapping(keys)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(
                value, self._count - count, self._bytes - size, self._deepest - len(keys)
            )
        self._deepest = max(deepest, self._deepest)
        return value

    def _reach(self, depth: int, event: yaml.Event) -> None:
        if depth > MAX_DEPTH:
            raise YamlError(f"values are nested deeper than the limit of {MAX_DEPTH}", _line(event))
        self._deepest = max(self._deepest, depth)

    def _alias(self, event: yaml.AliasEvent, keys: Keys) -> Any:
        if event.anchor not in self._anchors:
            raise YamlError(f"*{event.anchor} refers to no finished &{event.anchor} above it", _line(event))
        value, count, size, depth = self._anchors[event.anchor]
        self._count += count
        self._bytes += size
        self._aliased += count
        self._aliased_bytes += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise YamlError(f"aliases stand for more than the limit of {MAX_ALIASED_VALUES:,} values", _line(event))
        if self._aliased_bytes > MAX_ALIASED_BYTES:
            raise YamlError(f"aliases stand for more than the limit of {MAX_ALIASED_BYTES >> 20} MiB", _line(event))
        self._reach(len(keys) + depth, event)
        return value

    def _sequence(self, keys: Keys) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            way = (*keys, len(items))
            if self.with_lines:
                self._lines[way] = _line(event)
            items.append(self._value(event, way))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                template = "; if this is a template, render it first" if "{{" in self.text else ""
                raise YamlError(f"a key must be plain text{template}", _line(event))
            key = event.value
            self._bytes += _bytes_of(event)
            way = (*keys, key)
            if self.with_lines:
                self._lines[way] = _line(event)
            value = self._value(next(self._events), way)
            if key == "<<" and not event.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise YamlError("<< takes a mapping or a list of mappings", _line(event))
                    self._refuse_override({name for name in source if name in own or name in merged}, event)
                    for name, item in source.items():
                        merged.setdefault(name, item)
            elif key in own and self.overrides != "any":
                raise YamlError(f"the key {key!r} is set twice", _line(event))
            else:
                if key in merged:
                    self._refuse_override({key}, event)
                own[key] = value
        return merged | own if merged else own

    def _refuse_override(self, keys: set[str], event: yaml.Event) -> None:
        if keys and self.overrides == "none":
            raise YamlError(f"the key {min(keys)!r} is set twice, once through <<", _line(event))
