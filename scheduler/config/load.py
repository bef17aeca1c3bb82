"""Reads a KubeSchedulerConfiguration: the way into this package."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from scheduler.config import schema, sections, strict
from scheduler.config.catalog import Catalog
from scheduler.config.findings import ConfigError, Findings
from scheduler.config.model import ClientConnection, Config, LeaderElection
from scheduler.config.profiles import resolve_profiles
from scheduler.config.source import check_header, read_source
from scheduler.framework.gates import Gates

if TYPE_CHECKING:
    from scheduler.framework.plugin import Plugin

__all__ = ["ClientConnection", "Config", "ConfigError", "LeaderElection", "load_config", "resolve_config"]


def load_config(path: Path | None, registry: Mapping[str, type[Plugin]], gates: Gates) -> Config:
    """The file's configuration, or the default one for no file. Raises ConfigError."""
    if path is None:
        return resolve_config({}, registry, gates)
    findings = Findings(str(path))
    return _resolve(read_source(path, findings), Catalog(registry, gates), findings)


def resolve_config(document: Mapping[str, Any], registry: Mapping[str, type[Plugin]], gates: Gates) -> Config:
    """As `load_config`, from plain values, which may leave out apiVersion and kind."""
    header = {"apiVersion": schema.API_VERSION, "kind": schema.KIND}
    return _resolve({**header, **document}, Catalog(registry, gates), Findings())


def _resolve(document: Any, catalog: Catalog, findings: Findings) -> Config:
    check_header(document, findings)
    file = strict.convert(document, schema.Configuration, (), findings, schema.FIELD_HINTS)
    if file is None:
        raise ConfigError(findings.errors, findings.warnings)
    sections.check_top_level(file, findings)
    profiles, defaulted = resolve_profiles(file, catalog, findings)
    election = sections.leader_election(file.leader_election, [profile.name for profile in profiles], findings)
    connection = sections.client_connection(file.client_connection, findings)
    sections.check_extenders(file.extenders, findings)
    findings.raise_errors()
    return Config(
        profiles=tuple(profiles),
        leader_election=election,
        client_connection=connection,
        pod_initial_backoff_seconds=file.pod_initial_backoff_seconds,
        pod_max_backoff_seconds=file.pod_max_backoff_seconds,
        enable_profiling=file.enable_profiling,
        extenders=tuple(file.extenders),
        warnings=(*findings.warnings, *catalog.gates.warnings()),
        defaulted=msgspec.structs.replace(file, profiles=defaulted),
        document=document,
    )
