"""A configuration once it is defaulted, valid and resolved."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from scheduler.config import schema
from scheduler.formats.durations import format_duration, parse_duration
from scheduler.formats.names import subdomain_problem
from scheduler.framework.spec import ProfileSpec

DEFAULT_PROFILE = "berth"
RETRY_JITTER = 1.2
DEFAULT_EXTENDER_TIMEOUT = 5.0

_SECRET_FIELD = re.compile(r"(keyData|token|password|secret|credentials?|api[-_]?key|authorization)$", re.IGNORECASE)
URL_LOGIN = re.compile(r"(://)[^/\s]*(?=@)")


@dataclass(frozen=True)
class LeaderElection:
    """Durations are in seconds. After `dataclasses.replace` with what flags say, ask for `problems()` again."""

    leader_elect: bool = True
    lease_duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2
    resource_lock: str = "leases"
    resource_name: str = DEFAULT_PROFILE
    resource_namespace: str = "kube-system"

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each wrong field, by its name in the file, and what is wrong with it."""
        if not self.leader_elect:
            return
        lease, renew, retry = map(format_duration, (self.lease_duration, self.renew_deadline, self.retry_period))
        if self.lease_duration < 1:
            yield "leaseDuration", f"must be at least 1s, not {lease}"
        elif self.lease_duration <= self.renew_deadline:
            yield "leaseDuration", f"{lease} must be longer than renewDeadline, which is {renew}"
        if self.renew_deadline <= 0:
            yield "renewDeadline", f"must be more than 0s, not {renew}"
        elif self.renew_deadline <= RETRY_JITTER * self.retry_period:
            yield "retryPeriod", f"{RETRY_JITTER} times {retry} must be shorter than renewDeadline, which is {renew}"
        if self.retry_period <= 0:
            yield "retryPeriod", f"must be more than 0s, not {retry}"
        if self.resource_lock != "leases":
            yield "resourceLock", f"must be leases, not {self.resource_lock!r}"
        for field, name in (("resourceName", self.resource_name), ("resourceNamespace", self.resource_namespace)):
            if problem := subdomain_problem(name):
                yield field, problem


@dataclass(frozen=True)
class ClientConnection:
    kubeconfig: Path | None = None
    qps: float | None = None
    """None means no limit."""
    burst: int = 100


def extender_timeout(extender: schema.ExtenderSection) -> float:
    """In seconds."""
    return parse_duration(extender.http_timeout) or DEFAULT_EXTENDER_TIMEOUT


@dataclass(frozen=True)
class Config:
    profiles: tuple[ProfileSpec, ...]
    leader_election: LeaderElection
    client_connection: ClientConnection
    pod_initial_backoff_seconds: int
    pod_max_backoff_seconds: int
    enable_profiling: bool
    extenders: tuple[schema.ExtenderSection, ...]
    warnings: tuple[str, ...]
    defaulted: schema.Configuration
    """The file, with its profiles merged with the defaults."""
    document: Mapping[str, Any]
    """The file as it was read."""

    def as_document(self) -> dict[str, Any]:
        """As a file with every default spelt out, and without secrets."""
        election, client, file = self.leader_election, self.client_connection, self.defaulted
        document = {
            "apiVersion": schema.API_VERSION,
            "kind": schema.KIND,
            "parallelism": file.parallelism,
            "leaderElection": {
                "leaderElect": election.leader_elect,
                "leaseDuration": format_duration(election.lease_duration),
                "renewDeadline": format_duration(election.renew_deadline),
                "retryPeriod": format_duration(election.retry_period),
                "resourceLock": election.resource_lock,
                "resourceName": election.resource_name,
                "resourceNamespace": election.resource_namespace,
            },
            "clientConnection": {
                "kubeconfig": str(client.kubeconfig or ""),
                "qps": client.qps or 0,
                "burst": client.burst,
            },
            "enableProfiling": self.enable_profiling,
            "percentageOfNodesToScore": file.percentage_of_nodes_to_score,
            "podInitialBackoffSeconds": self.pod_initial_backoff_seconds,
            "podMaxBackoffSeconds": self.pod_max_backoff_seconds,
            "profiles": file.profiles,
            "extenders": list(self.extenders),
        }
        return dict(without_secrets(msgspec.to_builtins(document, str_keys=True), _SECRET_FIELD, URL_LOGIN))


def without_secrets(value: Any, field: re.Pattern[str], *in_text: re.Pattern[str]) -> Any:
    """Hides the values of the fields whose names match, and in any text what a match has after its first group."""
    if isinstance(value, Mapping):
        return {
            key: "REDACTED" if item and field.search(str(key)) else without_secrets(item, field, *in_text)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list | tuple):
        return [without_secrets(item, field, *in_text) for item in value]
    for pattern in in_text if isinstance(value, str) else ():
        value = pattern.sub(r"\1REDACTED", value)
    return value
