"""Finds the configuration in a file, which may hold several documents or a whole ConfigMap."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from scheduler.config import schema
from scheduler.config.findings import ConfigError, Findings, quote
from scheduler.formats.nearest import did_you_mean
from scheduler.formats.yaml_text import Document, Keys, YamlError, read_bytes, read_file

MAX_BYTES = 2**20


def read_source(path: Path, findings: Findings) -> Any:
    """The configuration's plain values. From here on, `findings` knows their lines."""
    try:
        text = read_file(path, MAX_BYTES, overrides="none")
    except YamlError as error:
        raise _refusal(findings, error.message, error.line) from None
    for line, warning in text.warnings:
        findings.warn((), warning, line)
    if not text.documents:
        raise _refusal(findings, f"the file is empty; it needs at least apiVersion and `kind: {schema.KIND}`")
    chosen = next((d for d in text.documents if _is(schema.KIND, d) or _entries(d)), text.documents[0])
    for other in text.documents:
        if other is not chosen:
            warning = f"this document is ignored: only the one at line {chosen.line_of()} is read"
            findings.warn((), warning, other.line_of())
    findings.line_of = chosen.line_of
    return _from_config_map(chosen, findings) if _is("ConfigMap", chosen) else chosen.value


def _refusal(findings: Findings, text: str, line: int | None = None) -> ConfigError:
    findings.error((), text, line)
    return ConfigError(findings.errors, findings.warnings)


def _is(kind: str, document: Document) -> bool:
    return isinstance(document.value, dict) and document.value.get("kind") == kind


def _entries(document: Document) -> dict[str, str]:
    """Those of a ConfigMap that hold a configuration."""
    data = document.value.get("data") if _is("ConfigMap", document) else None
    if not isinstance(data, dict):
        return {}
    return {key: text for key, text in data.items() if isinstance(text, str) and schema.KIND in text}


def _from_config_map(config_map: Document, findings: Findings) -> Any:
    entries = _entries(config_map)
    if len(entries) != 1:
        found = f"several do: {', '.join(entries)}" if entries else "none does"
        raise _refusal(findings, f"one entry in this ConfigMap's data must hold a {schema.KIND}, but {found}")
    ((key, content),) = entries.items()
    start = config_map.line_of(("data", key)) or 0
    is_block = config_map.is_block_text(("data", key))

    def outer(line: int | None) -> int:
        return start + line if is_block and line else start

    try:
        documents = read_bytes(content.encode(errors="replace"), overrides="none").documents
    except YamlError as error:
        raise _refusal(findings, error.message, outer(error.line)) from None
    if not documents:
        raise _refusal(findings, f"the entry {quote(key)} holds only comments", start)
    findings.warn((), f"this is a ConfigMap; the configuration was read from its entry {quote(key)}", start)
    for other in documents[1:]:
        findings.warn((), "this document is ignored: only the first is read", outer(other.line_of()))

    def line_of(keys: Keys) -> int:
        return outer(documents[0].line_of(keys))

    findings.line_of = line_of
    return documents[0].value


def check_header(document: Any, findings: Findings) -> None:
    """Raises for what is not a scheduler's configuration at all, whose fields are not worth listing."""
    if not isinstance(document, dict):
        raise _refusal(findings, f"the file must be a mapping that starts with `apiVersion: {schema.API_VERSION}`")
    for field, expected in (("apiVersion", schema.API_VERSION), ("kind", schema.KIND)):
        found = document.get(field)
        if found is None:
            findings.error((field,), f"is required; add `{field}: {expected}`")
        elif found != expected:
            findings.error((field,), f"must be {expected}, not {quote(found)}{_advice(field, str(found))}")
    kind = document.get("kind")
    if kind is not None and not did_you_mean(str(kind), [schema.KIND]):
        findings.raise_errors()


def _advice(field: str, found: str) -> str:
    if field == "apiVersion" and found.startswith(schema.API_VERSION):
        return "; change that line, and whatever else needs changing for v1 is listed with this"
    return "; a Policy's predicates and priorities are now plugins, under profiles" if found == "Policy" else ""
