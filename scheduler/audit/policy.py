"""Picks how much of a decision is written, from an audit.k8s.io/v1 Policy.

A decision is matched as the request that it leads to: `create` on `pods/binding`, by no particular user.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec

from scheduler.audit.reader import AuditError
from scheduler.config.findings import printable
from scheduler.formats.records import Record
from scheduler.formats.yaml_text import YamlError, read_file

_MAX_BYTES = 2**20
_POD_RESOURCES = frozenset({"*", "pods", "pods/*", "pods/binding", "*/binding"})


class Level(StrEnum):
    NONE = "None"
    METADATA = "Metadata"
    REQUEST = "Request"
    REQUEST_RESPONSE = "RequestResponse"

    def trim(self, record: Record) -> Record:
        """A copy, if anything goes: the engine still holds the record."""
        if self is Level.REQUEST_RESPONSE:
            return record
        return msgspec.structs.replace(record, top_nodes=[], message="" if self is Level.METADATA else record.message)


class _Strict(msgspec.Struct, rename="camel", kw_only=True, forbid_unknown_fields=True):
    pass


class _Resources(_Strict):
    group: str = ""
    resources: list[str] | None = None
    resource_names: list[str] | None = None

    def cover_pods(self) -> bool:
        return self.group in ("", "*") and (not self.resources or not _POD_RESOURCES.isdisjoint(self.resources))


class _Rule(_Strict):
    level: Level
    namespaces: list[str] | None = None
    resources: list[_Resources] | None = None
    verbs: list[str] | None = None
    users: list[str] | None = None
    user_groups: list[str] | None = None
    non_resource_urls: list[str] | None = msgspec.field(default=None, name="nonResourceURLs")
    omit_stages: list[str] | None = None
    omit_managed_fields: bool | None = None

    def can_match(self) -> bool:
        return (
            not (self.users or self.user_groups or self.non_resource_urls)
            and (not self.verbs or "create" in self.verbs)
            and (not self.resources or any(each.cover_pods() for each in self.resources))
        )

    def matches(self, namespace: str, name: str) -> bool:
        if self.namespaces and namespace not in self.namespaces:
            return False
        return not self.resources or any(
            each.cover_pods() and (not each.resource_names or name in each.resource_names) for each in self.resources
        )


class _Document(_Strict):
    api_version: str
    kind: str
    rules: list[_Rule]
    metadata: Any = None
    omit_stages: list[str] | None = None
    omit_managed_fields: bool | None = None


@dataclass(frozen=True)
class Policy:
    rules: tuple[_Rule, ...] = (_Rule(level=Level.REQUEST_RESPONSE),)
    skipped: tuple[int, ...] = ()
    """The indexes of the file's rules that no decision can match."""

    def level(self, namespace: str, name: str) -> Level:
        for rule in self.rules:
            if rule.matches(namespace, name):
                return rule.level
        return Level.NONE


def read_policy(path: str) -> Policy:
    try:
        documents = read_file(Path(path), _MAX_BYTES).documents
    except YamlError as error:
        raise AuditError(printable(f"{path}: {error}")) from None
    content = documents[0].value if len(documents) == 1 else None
    heading = (content.get("apiVersion"), content.get("kind")) if isinstance(content, dict) else None
    if heading != ("audit.k8s.io/v1", "Policy"):
        raise AuditError(f"{path}: an audit policy is one document with apiVersion: audit.k8s.io/v1 and kind: Policy")
    try:
        rules = msgspec.convert(content, _Document).rules
    except msgspec.ValidationError as error:
        hint = f"; the levels are {', '.join(Level)}" if str(error).endswith(".level`") else ""
        raise AuditError(printable(f"{path}: {error}{hint}")) from None
    if not rules:
        raise AuditError(f"{path}: the audit policy has no rules")
    skipped = tuple(index for index, rule in enumerate(rules) if not rule.can_match())
    return Policy(tuple(rule for rule in rules if rule.can_match()), skipped)
