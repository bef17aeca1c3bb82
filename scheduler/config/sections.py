"""Defaults and checks for all of a configuration but its profiles."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from scheduler.config import schema
from scheduler.config.findings import Findings, quote
from scheduler.config.model import DEFAULT_PROFILE, ClientConnection, LeaderElection
from scheduler.formats.durations import parse_duration
from scheduler.formats.names import qualified_name_problem, subdomain_problem
from scheduler.formats.yaml_text import Keys
from scheduler.objects.requests import is_extended

_STOCK_PROFILE = "default-scheduler"
_STOCK_LEASE = ("kube-system", "kube-scheduler")


def check_top_level(file: schema.Configuration, findings: Findings) -> None:
    initial, longest = file.pod_initial_backoff_seconds, file.pod_max_backoff_seconds
    if longest < initial:
        findings.error(
            ("podInitialBackoffSeconds",), f"{initial} is more than podMaxBackoffSeconds, which is {longest}"
        )
    if file.parallelism != schema.Configuration().parallelism:
        findings.warn(("parallelism",), "has no effect: Berth answers for all nodes at once, in one thread")
    if file.delay_cache_until_active:
        findings.warn(
            ("delayCacheUntilActive",), "has no effect: a standby always keeps its cache, to take over at once"
        )


def _duration(text: str, keys: Keys, findings: Findings) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        findings.error(keys, str(error))
        return 0


def _lease_named_after(profile: str) -> str:
    if subdomain_problem(profile) is None:
        return profile
    plain = unicodedata.normalize("NFKD", profile).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower())[:253].strip("-") or DEFAULT_PROFILE


def leader_election(
    section: schema.LeaderElectionSection, profiles: Sequence[str], findings: Findings
) -> LeaderElection:
    keys, default = ("leaderElection",), LeaderElection()
    # Sharing kube-scheduler's Lease is what keeps the two from binding the same Pods at once.
    replaces_stock = _STOCK_PROFILE in profiles
    election = LeaderElection(
        leader_elect=section.leader_elect,
        lease_duration=_duration(section.lease_duration, (*keys, "leaseDuration"), findings) or default.lease_duration,
        renew_deadline=_duration(section.renew_deadline, (*keys, "renewDeadline"), findings) or default.renew_deadline,
        retry_period=_duration(section.retry_period, (*keys, "retryPeriod"), findings) or default.retry_period,
        resource_lock=section.resource_lock or default.resource_lock,
        resource_name=section.resource_name or (_STOCK_LEASE[1] if replaces_stock else _lease_named_after(profiles[0])),
        resource_namespace=section.resource_namespace or default.resource_namespace,
    )
    findings.errors_within(keys, election.problems())
    shares_lease = election.leader_elect and (election.resource_namespace, election.resource_name) == _STOCK_LEASE
    if replaces_stock:
        text = (
            "Berth takes the Lease kube-system/kube-scheduler, so only one of Berth and kube-scheduler runs at a time"
            if shares_lease
            else "stop kube-scheduler first: without its Lease, both would bind the same Pods"
        )
        here = ("profiles", profiles.index(_STOCK_PROFILE), "schedulerName")
        findings.warn(here, f"{_STOCK_PROFILE} is kube-scheduler's name; {text}")
    elif shares_lease:
        findings.warn((*keys, "resourceName"), "this is kube-scheduler's Lease: Berth waits for as long as that runs")
    return election


def client_connection(section: schema.ClientConnectionSection, findings: Findings) -> ClientConnection:
    if section.burst not in (0, ClientConnection().burst) and not section.qps:
        findings.warn(("clientConnection", "burst"), "has no effect without qps: by default there is no limit")
    return ClientConnection(
        kubeconfig=Path(section.kubeconfig) if section.kubeconfig else None,
        qps=section.qps if section.qps > 0 else None,
        burst=section.burst or ClientConnection().burst,
    )


def check_extenders(extenders: Sequence[schema.ExtenderSection], findings: Findings) -> None:
    managed: set[str] = set()
    binders = 0
    for i, extender in enumerate(extenders):
        keys = ("extenders", i)
        verbs = (extender.filter_verb, extender.prioritize_verb, extender.preempt_verb, extender.bind_verb)
        if any(verbs) and not _is_http_url(extender.url_prefix):
            findings.error((*keys, "urlPrefix"), "must be an http:// or https:// URL with a host")
        if extender.prioritize_verb and extender.weight <= 0:
            findings.error((*keys, "weight"), "must be 1 or more for an extender with a prioritizeVerb")
        binders += bool(extender.bind_verb)
        if extender.bind_verb and binders > 1:
            findings.error((*keys, "bindVerb"), "only one extender can bind, and an earlier one does")
        if _duration(extender.http_timeout, (*keys, "httpTimeout"), findings) < 0:
            findings.error((*keys, "httpTimeout"), "must be 0s or more")
        for j, resource in enumerate(extender.managed_resources):
            here = (*keys, "managedResources", j, "name")
            if not _is_extended_resource(resource.name):
                findings.error(here, f"{quote(resource.name)} is not an extended resource, such as example.com/gpu")
            elif resource.name in managed:
                findings.error(here, f"{resource.name} is listed above already")
            managed.add(resource.name)
        _check_tls(extender, keys, findings)


def _check_tls(extender: schema.ExtenderSection, keys: Keys, findings: Findings) -> None:
    tls = extender.tls_config or schema.ExtenderTLS()
    has_authority = bool(tls.ca_file or tls.ca_data)
    if tls.insecure and has_authority:
        findings.error((*keys, "tlsConfig", "insecure"), "cannot be true beside caFile or caData")
    if bool(tls.cert_file or tls.cert_data) != bool(tls.key_file or tls.key_data):
        findings.warn((*keys, "tlsConfig"), "no client certificate is sent: that takes both a certificate and a key")
    if extender.enable_https and not has_authority and not tls.insecure:
        text = "with no tlsConfig.caFile or caData, the extender's certificate is not verified"
        findings.warn((*keys, "enableHTTPS"), text)


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _is_extended_resource(name: str) -> bool:
    return is_extended(name) and not qualified_name_problem(f"requests.{name}")
