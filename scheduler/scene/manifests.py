"""Kubernetes objects out of what people have: files, folders and standard input, in YAML or JSON."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from scheduler.formats.yaml_text import MAX_DEPTH, Document, YamlError, decode_text, read_bytes, without_nulls

MAX_JSON_BYTES = 2**30
MAX_YAML_BYTES = 2**26
MAX_GROWTH = 2**26
"""How much all the files together may grow by their aliases, since a folder can hold any number of files."""
_SUFFIXES = (".json", ".yaml", ".yml")
_SURELY_NOT_YAML = 2**22
"""Text this long that starts like JSON is not given a second, slow reading when it turns out to be broken."""
_SPACE = re.compile(r"\s*")


class InsightError(Exception):
    """Each argument is a line for the user."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class Identity(msgspec.Struct, rename="camel", gc=False, frozen=True):
    """As it is written, so of any type."""

    name: Any = None
    namespace: Any = None
    uid: Any = None
    resource_version: Any = None


class Item(NamedTuple):
    api_version: str
    kind: str
    raw: bytes | msgspec.Raw
    stored: bool
    """It has been through an API server, so it has its defaults."""
    where: Callable[..., str]
    """Its place. That of an item from a file may be given the keys of one of its fields."""
    file: str = ""
    identity: Identity = Identity()

    def decoded(self) -> dict[str, Any]:
        """Without nulls. Raises ValueError or RecursionError."""
        obj: dict[str, Any] = msgspec.json.decode(self.raw)
        return without_nulls(obj) if b"null" in bytes(self.raw) else obj


class _Header(msgspec.Struct, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""
    metadata: Identity | None = None
    items: list[msgspec.Raw] | None = None


_decode_header = msgspec.json.Decoder(_Header).decode


def read_manifests(paths: Iterable[Path], note: Callable[[str], None]) -> list[Item]:
    """`-` is standard input. Raises InsightError."""
    items: list[Item] = []
    growth = 0
    for path in paths:
        is_folder = os.path.isdir(path)
        for file in _files_in(path, note) if is_folder else [path]:
            name = "standard input" if str(file) == "-" else str(file)
            try:
                data = _read(file)
                found = list(items_of(data, name, note))
            except YamlError as error:
                raise InsightError(f"{name}{f':{error.line}' if error.line else ''}: {error.message}") from None
            # Without aliases, JSON takes less than twice the room of YAML.
            growth += max(sum(len(item.raw) for item in found) - 2 * len(data), 0)
            if growth > MAX_GROWTH:
                raise InsightError(
                    f"{name}: the aliases of all the files stand for more than the limit of {MAX_GROWTH >> 20} MiB"
                )
            if not found and not is_folder:
                note(f"{name} holds no Kubernetes object")
            items += found
    return items


def _files_in(folder: Path, note: Callable[[str], None]) -> list[Path]:
    def skip(error: OSError) -> None:
        note(f"{error.filename} is left out, since it cannot be read: {error.strerror}")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=skip):
        folders[:] = [name for name in folders if not name.startswith(".")]
        visible = (Path(parent, name) for name in names if not name.startswith("."))
        files += (each for each in visible if each.suffix.lower() in _SUFFIXES and os.path.isfile(each))
    if not files:
        raise InsightError(f"{folder}: the folder has no .yaml, .yml or .json file")
    return sorted(files)


def _read(file: Path) -> bytes:
    try:
        if str(file) == "-":
            data = sys.stdin.buffer.read(MAX_JSON_BYTES + 1)
        elif file.stat().st_size <= MAX_JSON_BYTES:
            with file.open("rb") as stream:
                data = stream.read(MAX_JSON_BYTES + 1 if not file.is_file() else -1)
        else:
            data = None
    except OSError as error:
        raise YamlError(f"cannot be read: {error.strerror}") from None
    if data is None or len(data) > MAX_JSON_BYTES:
        raise YamlError(f"it is larger than the limit of {MAX_JSON_BYTES >> 30} GiB")
    return data


def items_of(data: bytes, name: str, note: Callable[[str], None]) -> Iterator[Item]:
    if len(data) > _SURELY_NOT_YAML and not data[:64].isascii():  # msgspec takes only UTF-8 with no mark.
        data = decode_text(data).encode()
    if len(data) > _SURELY_NOT_YAML and data[:64].lstrip().startswith(b"{"):
        try:  # As kubectl writes a large cluster. No object is built that the cache does not keep.
            return iter(list(_unpack(data, name, lambda keys, *field: _place(name, keys), (), _Header(), note)))
        except InsightError:
            pass
    documents = _documents(data, name, note)
    return (
        item
        for document in documents
        for item in _unpack(_encode(document, name), name, partial(_line, name, document), (), _Header(), note)
    )


def _documents(data: bytes, name: str, note: Callable[[str], None]) -> list[Document]:
    text = decode_text(data)
    if text.lstrip().startswith("{") and (len(text) > _SURELY_NOT_YAML or re.search(r"\}[^\S\n]*\n\s*\{", text)):
        try:
            return [Document(value) for value in _joined_json(text)]
        except json.JSONDecodeError as error:
            if len(text) > _SURELY_NOT_YAML:
                raise YamlError(f"this is not JSON: {error.msg}", error.lineno) from None
    if len(text) > MAX_YAML_BYTES:
        raise YamlError(f"YAML is read up to {MAX_YAML_BYTES >> 20} MiB; save so large a cluster with -o json")
    if text.startswith("NAME: ") and (notes := text.find("\nNOTES:\n")) > 0:  # As `helm install --dry-run` ends.
        data = text[: notes + 1].encode()
    read = read_bytes(data)
    for line, warning in read.warnings:
        note(f"{name}:{line}: {warning}")
    return read.documents


def _joined_json(text: str) -> Iterator[Any]:
    """As several calls of kubectl leave it in one file."""
    decoder, position = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except RecursionError:
            raise YamlError(f"it is nested deeper than the limit of {MAX_DEPTH} levels") from None
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise YamlError("a number has too many digits") from None
        yield value


def _encode(document: Document, name: str) -> bytes:
    value = {"kind": "List", "items": document.value} if isinstance(document.value, list) else document.value
    try:
        return msgspec.json.encode(value)
    except (ValueError, OverflowError, RecursionError) as error:
        raise InsightError(f"{_line(name, document, ())}: {error}") from None


_Keys = tuple[str | int, ...]


def _place(name: str, keys: _Keys) -> str:
    return f"{name}, item {int(keys[-1]) + 1}" if keys else name


def _line(name: str, document: Document, keys: _Keys, *field: str | int) -> str:
    way = keys[1:] if isinstance(document.value, list) else keys  # A bare list is read as the items of a List.
    return f"{name}:{line}" if (line := document.line_of((*way, *field))) else _place(name, keys)


def _unpack(
    raw: bytes | msgspec.Raw,
    file: str,
    where: Callable[..., str],
    keys: _Keys,
    outer: _Header,
    note: Callable[[str], None],
) -> Iterator[Item]:
    try:
        header = _decode_header(raw)
    except RecursionError:
        raise InsightError(f"{where(keys)}: it is nested deeper than the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise InsightError(f"{where(keys)}: this is not a Kubernetes object: {error}") from None
    if not header.kind and outer.kind != "List":  # The API server's own lists leave the kind out of their items.
        header.kind, header.api_version = outer.kind.removesuffix("List"), outer.api_version
    if header.kind.endswith("List") and (header.items is not None or header.kind == "List"):
        if len(keys) > MAX_DEPTH:
            raise InsightError(f"{where(keys)}: it is nested deeper than the limit of {MAX_DEPTH} levels")
        for i, item in enumerate(header.items or ()):
            yield from _unpack(item, file, where, (*keys, "items", i), header, note)
    elif header.kind:
        meta = header.metadata or Identity()
        stored = bool(meta.uid and meta.resource_version)
        yield Item(header.api_version, header.kind, raw, stored, partial(where, keys), file, meta)
    else:
        note(f"{where(keys)}: skipped, since it has no kind")
