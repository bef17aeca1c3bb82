"""Every metric of the daemon. A `scheduler_` name has the labels and buckets that kube-scheduler gives it."""

from __future__ import annotations

import platform
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING

import structlog
from prometheus_client import REGISTRY
from prometheus_client.core import Metric

from scheduler.batch.quotas import quotas_of
from scheduler.batch.reservations import reservations_of
from scheduler.batch.teams import teams_of
from scheduler.cache.cluster import Cluster
from scheduler.engine.engine import Engine
from scheduler.engine.queued import Place
from scheduler.framework.guard import GuardedHook
from scheduler.framework.stats import Labels, Stats
from scheduler.gpus.room import room_of
from scheduler.objects.pod import Pod
from scheduler.serve.exposition import counter, gauge, histogram
from scheduler.serve.health import ENDPOINTS, Health
from scheduler.serve.subject import DaemonStatus, Observed

if TYPE_CHECKING:
    from scheduler.audit.log import AuditLog

log = structlog.get_logger()

_HISTOGRAMS = {
    # The attribute of Stats: the name after "scheduler_", its meaning, and its labels.
    "attempt_seconds": ("scheduling_attempt_duration_seconds", "An attempt, with its Binding.", "profile", "result"),
    "algorithm_seconds": ("scheduling_algorithm_duration_seconds", "A decision."),
    "extension_point_seconds": (
        "framework_extension_point_duration_seconds",
        "All plugins of an extension point.",
        *("profile", "extension_point", "status"),
    ),
    "plugin_seconds": (
        "plugin_execution_duration_seconds",
        "One call of a plugin, sampled.",
        *("plugin", "extension_point", "status"),
    ),
    "pod_attempts": ("pod_scheduling_attempts", "The attempts that a bound Pod took."),
    "pod_sli_seconds": ("pod_scheduling_sli_duration_seconds", "From first queued to bound.", "attempts"),
    "permit_wait_seconds": ("permit_wait_duration_seconds", "A wait at Permit.", "result"),
    "preemption_victims": ("preemption_victims", "The victims of a preemption."),
    "event_seconds": ("event_handling_duration_seconds", "Taking in a change of a Pod or Node.", "event"),
    "hint_seconds": ("queueing_hint_execution_duration_seconds", "One queueing hint.", "plugin", "event", "hint"),
}
_UNITS = {"cpu": "cores", "memory": "bytes", "storage": "bytes", "ephemeral-storage": "bytes"}


class Metrics:
    def __init__(self, daemon: Observed, audit: AuditLog | None) -> None:
        self._daemon, self._audit = daemon, audit
        self._build = {(version("berth-scheduler"), platform.python_version()): 1}
        self._last_error = ""

    def collect(self) -> list[Metric]:
        """On the daemon's loop, between cycles. The result shares nothing with the engine."""
        engine, audit = self._daemon.engine, self._audit
        records = {"written": audit.written, "lost": audit.lost} if audit else {}
        status = self._daemon.status()
        if status.is_shadow:
            from scheduler.serve.shadow_metrics import shadow_metrics

            own = shadow_metrics(engine)
        else:
            own = _scheduling(engine, status)
        return [
            *own,
            *_faults(engine),
            *_standing(status),
            counter("berth_audit_records", "Decisions that were due in the audit log.", records, "result"),
            gauge("berth_build_info", "Always 1.", self._build, "version", "python"),
            *self._registered(),
        ]

    def _registered(self) -> Iterator[Metric]:
        """The process's own and the plugins'. On the loop too, since a plugin's collector may read the cluster."""
        try:
            yield from REGISTRY.collect()
        except Exception as error:
            if repr(error) != self._last_error:
                self._last_error = repr(error)
                log.exception("A plugin's metric cannot be read, so it and later ones are left out")


def _scheduling(engine: Engine, status: DaemonStatus) -> Iterator[Metric]:
    """A shadow has none of these, so no dashboard or alert can take it for a scheduler."""
    yield from _counted(engine.stats, engine.profiles)
    yield from _state(engine)
    yield from _batch(engine)
    leading = {status.lease or next(iter(engine.profiles)): int(status.leading)}
    yield gauge("leader_election_master_status", "1 if this process may bind.", leading, "name")


def _counted(stats: Stats, profiles: Iterable[str]) -> Iterator[Metric]:
    for attribute, (name, text, *labels) in _HISTOGRAMS.items():
        yield histogram(f"scheduler_{name}", text, getattr(stats, attribute), *labels)
    # From 0, because rate() misses whatever a series had counted when it first appeared.
    attempts: dict[Labels, float] = {(p, r): 0 for p in profiles for r in ("scheduled", "unschedulable", "error")}
    attempts |= {labels: sum(each.counts) for labels, each in stats.attempt_seconds.items()}
    yield counter("scheduler_schedule_attempts", "Attempts to schedule a Pod.", attempts, "profile", "result")
    yield counter("scheduler_queue_incoming_pods", "Pods that joined a queue.", stats.queue_incoming, "queue", "event")
    yield counter("scheduler_preemption_attempts", "Searches for victims.", stats.preemption_attempts)
    yield counter("scheduler_volume_scheduling_stage_error", "Errors over volumes.", stats.volume_errors, "operation")
    evictions = {("BackfillOverstayed",): 0, ("GangBroken",): 0, ("Moved",): 0, **stats.policy_evictions}
    yield counter("berth_policy_evictions", "Pods evicted for no preemptor.", evictions, "reason")


def _faults(engine: Engine) -> Iterator[Metric]:
    stats, labels = engine.stats, ["profile", "plugin", "extension_point"]
    yield counter("berth_plugin_errors", "Calls of a plugin that failed.", stats.plugin_errors, *labels)
    yield counter("berth_unreadable_objects", "Versions of objects that could not be read.", stats.unreadable, "kind")
    yield counter("berth_cache_repairs", "Differences that the self-check repaired.", stats.self_check_repairs)
    circuits: Counter[Labels] = Counter()
    for profile in engine.profiles.values():
        for hook in profile.hooks:
            if isinstance(hook, GuardedHook):
                circuits[profile.name, hook.name] |= hook.breaker.open
    yield gauge(
        "berth_plugin_circuit_open", "1 while a hook of the plugin is not called.", circuits, "profile", "plugin"
    )


def _state(engine: Engine) -> Iterator[Metric]:
    cluster, queue = engine.cluster, engine.queue
    yield gauge("scheduler_pending_pods", "Pods in each queue.", queue.sizes(), "queue")
    parked = queue.parking.pods_by_plugin()
    yield gauge("scheduler_unschedulable_pods", "Pods that a plugin holds back.", parked, "profile", "plugin")
    sizes = {"nodes": len(cluster.node_by_uid), "pods": len(cluster.pods), "assumed_pods": len(cluster.assumed)}
    yield gauge("scheduler_cache_size", "Objects in the cache.", sizes, "type")
    evaluations: Counter[Labels] = Counter()
    for profile in engine.profiles.values():
        for hook in (*profile.pre_filter, *profile.filter, *profile.pre_score, *profile.score):
            evaluations[profile.name, hook.name, hook.point] += hook.evaluations
    text = "Calls of a plugin, or nodes for Filter and Score."
    yield counter("scheduler_plugin_evaluation", text, +evaluations, "profile", "plugin", "extension_point")
    oldest = engine.oldest_assumed_seconds()
    yield gauge("berth_oldest_assumed_pod_age_seconds", "The longest that a Pod has held room unbound.", oldest)
    yield gauge("berth_overcommitted_nodes", "Nodes whose Pods request more than they have.", _overcommitted(cluster))
    if (room := room_of(cluster)) is not None:
        yield gauge("berth_stranded_gpus", "Free GPUs that no common shape of Pod can use.", room.stranded())


def _batch(engine: Engine) -> Iterator[Metric]:
    if engine.roster.gangs is not None:
        waiting = Counter(key.partition("/")[0] for key in engine.roster.waiting_gangs())
        yield gauge("berth_waiting_gangs", "Gangs with pending members, below their minimum.", waiting, "namespace")
    if (quotas := quotas_of(engine.cluster)) is not None:
        amounts: dict[Labels, float] = {}
        for namespace, quota in quotas.by_team.items():
            used = {resource: quotas.used_below(namespace, resource) for resource in quota.min | quota.max}
            for figure, by_resource in (("used", used), ("min", quota.min), ("max", quota.max)):
                for resource, amount in by_resource.items():
                    amounts[namespace, resource, figure] = amount / 1000 if resource == "cpu" else amount
        yield gauge("berth_elastic_quota", "A quota's use and bounds.", amounts, "namespace", "resource", "type")
    now, waits = engine.clock.wall(), dict[str, float]()
    for unit in {member.unit for member in engine.queue.members.values()}:
        if unit is not None and unit.place is not Place.GATED and not unit.lead.terminating:
            waits[unit.team] = max(waits.get(unit.team, 0), now - unit.waiting_since)
    yield gauge("berth_longest_wait_seconds", "The age of the oldest job that waits.", waits, "namespace")
    if (teams := teams_of(engine.cluster)) is not None:
        shares: dict[Labels, float] = {}
        for namespace, *figures in teams.figures(waits):
            shares |= {(namespace, name): n for name, n in zip(("used", "past", "deserved"), figures, strict=True)}
        yield gauge("berth_team_share", "A team's dominant share of the cluster.", shares, "namespace", "type")
    if (reservations := reservations_of(engine.cluster)) is not None:
        whole = Counter[str]()
        for allocatable in engine.cluster.resources.allocatable:
            whole.update(allocatable)
        idle = dict.fromkeys(whole, 0) | reservations.idle()
        yield gauge("berth_reservations", "Jobs for which room is reserved.", len(reservations.by_key))
        yield gauge("berth_reserved_idle", "What is free, and kept for a reservation.", _in_cores(idle), "resource")
        yield gauge("berth_allocatable", "What all nodes have.", _in_cores(whole), "resource")


def _in_cores(amounts: Mapping[str, int]) -> dict[str, float]:
    return {resource: amount / 1000 if resource == "cpu" else amount for resource, amount in amounts.items()}


def _overcommitted(cluster: Cluster) -> int:
    """A resource that a node does not list at all is left out: an extender may manage it, or a profile ignore it."""
    count = 0
    for allocatable, requested in zip(cluster.resources.allocatable, cluster.resources.requested, strict=True):
        for resource, amount in requested.items():
            if amount > allocatable.get(resource, amount):
                count += 1
                break
    return count


def _standing(status: DaemonStatus) -> Iterator[Metric]:
    requests = {(code, status.api_host, method): count for (method, code), count in status.requests.items()}
    yield counter("rest_client_requests", "Requests to the API server.", requests, "code", "host", "method")
    lag = status.watch_lag_seconds
    yield gauge("berth_watch_lag_seconds", "By how much a watch may be out of date.", lag, "resource")
    yield gauge("berth_missing_rights", "Needed rights that the API server refuses.", len(status.missing_rights))
    reloads = status.reloads
    results = {"success": reloads.successes, "failure": reloads.failures}
    yield counter("berth_config_reloads", "Reloads of the configuration.", results, "result")
    yield gauge("berth_config_last_reload_successful", "0 if the last reload failed.", int(reloads.is_well))
    text = "When the configuration in use took effect."
    yield gauge("berth_config_last_reload_success_timestamp_seconds", text, reloads.last_success)


def health_checks(health: Health) -> Metric:
    passing = {(name, each): int(not problem) for each in ENDPOINTS for name, problem in health.checks(each).items()}
    return gauge("kubernetes_healthcheck", "1 if the check passes.", passing, "name", "type")


def pod_requests(pods: Iterable[Pod]) -> Metric:
    amounts: dict[Labels, float] = {}
    for pod in pods:
        for resource, amount in pod.requests.items():
            unit = "bytes" if resource.startswith("hugepages-") else _UNITS.get(resource, "")
            key = pod.namespace, pod.name, pod.node_name, pod.scheduler_name, str(pod.priority), resource, unit
            if amount:
                amounts[key] = amount / 1000 if resource == "cpu" else amount
    labels = "namespace", "pod", "node", "scheduler", "priority", "resource", "unit"
    return gauge("kube_pod_resource_request", "What a Pod requests.", amounts, *labels)
