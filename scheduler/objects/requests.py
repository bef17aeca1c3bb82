"""What a Pod asks of a node, added up over its containers as upstream does."""

from __future__ import annotations

from functools import lru_cache

import msgspec

from scheduler.objects.pod_schema import Container, ContainerStatus, PodSpec, PodStatus
from scheduler.objects.quantity import Quantity, from_nanos, nanos

_Nanos = dict[str, int]
# What scoring assumes of a container that names no CPU or memory, so that such Pods do not all land on one node.
_ASSUMED = {"cpu": nanos("100m"), "memory": nanos("200Mi")}


class Demand(msgspec.Struct, frozen=True, gc=False):
    """Millicores for `cpu`, and whole units for the rest. Replicas share one of these."""

    requests: dict[str, int]
    """Without the resources of which it asks for none."""
    scored: tuple[int, int]
    """CPU and memory with the assumed amounts, when this Pod is scored."""
    counted: tuple[int, int]
    """The same, when it is on a node that is scored. The two differ only with Pod-level resources."""


def demand_of(spec: PodSpec, status: PodStatus) -> Demand:
    """Raises ValueError for a quantity that is none."""
    if len(spec.containers) == 1 and not (spec.init_containers or spec.overhead or spec.resources):
        resources = spec.containers[0].resources
        requests = (resources and resources.requests) or {}
        if all(_is_settled(each, requests) for each in status.container_statuses):
            return _of_one_container(tuple(requests.items()))
    return _of_any_pod(spec, status)


def _is_settled(status: ContainerStatus, requests: dict[str, Quantity]) -> bool:
    if status.resources is None:
        return True
    return (status.resources.requests or {}) == requests and status.allocated_resources in (None, requests)


@lru_cache(maxsize=4096)
def _of_one_container(requests: tuple[tuple[str, Quantity], ...]) -> Demand:
    """Most Pods are this simple, and loading a large cluster is mostly this call."""
    total = {name: nanos(quantity) for name, quantity in requests}
    padded = _cpu_and_memory(_ASSUMED | total)
    return Demand(_amounts(total), padded, padded)


def _of_any_pod(spec: PodSpec, status: PodStatus) -> Demand:
    pod_level = {
        name: value
        for name, value in _in_nanos(spec.resources.requests if spec.resources else None).items()
        if name in _ASSUMED or name.startswith("hugepages-")
    }
    running = [_current(container, status.container_statuses, status) for container in spec.containers]
    starting = [
        (True, _current(each, status.init_container_statuses, status))
        if each.restart_policy == "Always"
        else (False, _current(each, (), status))
        for each in spec.init_containers
    ]

    def total(assumed: _Nanos, whole: _Nanos) -> _Nanos:
        sidecars: _Nanos = {}
        peak: _Nanos = {}
        for is_sidecar, requests in starting:
            with_sidecars = _sum(sidecars, assumed | requests)
            peak = _larger(peak, with_sidecars)
            if is_sidecar:
                sidecars = with_sidecars
        steady = _sum(sidecars, *(assumed | requests for requests in running))
        return _sum(_larger(steady, peak) | whole, _in_nanos(spec.overhead))

    # kube-scheduler scores the incoming Pod by its containers alone, and only then counts its Pod-level requests.
    plain, padded = total({}, pod_level), total(_ASSUMED, {})
    unnamed = {name: value for name, value in _ASSUMED.items() if name not in plain}
    counted = total(unnamed, pod_level) if pod_level else padded
    return Demand(_amounts(plain), _cpu_and_memory(padded), _cpu_and_memory(counted))


def _current(container: Container, statuses: tuple[ContainerStatus, ...], status: PodStatus) -> _Nanos:
    """During a resize a container holds the larger of what it has and what it wants."""
    wanted = _in_nanos(container.resources.requests if container.resources else None)
    for each in statuses:
        if each.name == container.name and each.resources is not None:
            held = _larger(_in_nanos(each.resources.requests), _in_nanos(each.allocated_resources))
            resize = status.condition("PodResizePending")
            return held if resize and resize.reason == "Infeasible" else _larger(held, wanted)
    return wanted


def _in_nanos(quantities: dict[str, Quantity] | None) -> _Nanos:
    return {name: nanos(quantity) for name, quantity in quantities.items()} if quantities else {}


def _sum(*parts: _Nanos) -> _Nanos:
    total: _Nanos = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total


def _larger(one: _Nanos, other: _Nanos) -> _Nanos:
    return one | {name: value for name, value in other.items() if value >= one.get(name, 0)}


def _amounts(total: _Nanos) -> dict[str, int]:
    return {name: from_nanos(name, value) for name, value in total.items() if value > 0}


def _cpu_and_memory(total: _Nanos) -> tuple[int, int]:
    return from_nanos("cpu", total.get("cpu", 0)), from_nanos("memory", total.get("memory", 0))


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource and not resource.startswith("requests.")
