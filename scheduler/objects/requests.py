"""What a Pod asks of a node, added up over its containers as upstream does."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import msgspec

from scheduler.objects.pod_schema import Container, ContainerStatus, PodSpec, PodStatus, Resources
from scheduler.objects.quantity import Quantity, amount, from_nanos, nanos

_Nanos = dict[str, int]
# What scoring assumes of a container that names no CPU or memory, so that such Pods do not all land on one node.
_ASSUMED = {"cpu": nanos("100m"), "memory": nanos("200Mi")}
_ASSUMED_CPU, _ASSUMED_MEMORY = (from_nanos(*each) for each in _ASSUMED.items())


class Demand(msgspec.Struct, frozen=True, gc=False):
    """Millicores for `cpu`, and whole units for the rest. Replicas share one of these."""

    requests: dict[str, int]
    """Without the resources of which it asks for none."""
    scored: tuple[int, int]
    """CPU and memory with the assumed amounts, when this Pod is scored."""
    counted: tuple[int, int]
    """The same, when it is on a node that is scored. The two differ only with Pod-level resources."""


class Accounting(NamedTuple):
    """What a version of Kubernetes and its gates count toward a Pod's requests."""

    minor: int = 34
    resizes: bool = True
    pod_level: bool = True
    pod_level_resizes: bool = False


AS_IN_1_34 = Accounting()
_NO_STATUS = PodStatus()


class _Listing(NamedTuple):
    """One amount for each container."""

    starting: list[tuple[bool, _Nanos]]
    """The init containers, each with whether it is a sidecar."""
    running: list[_Nanos]

    @classmethod
    def of(cls, spec: PodSpec, read: Callable[[Container], _Nanos]) -> _Listing:
        starting = [(each.restart_policy == "Always", read(each)) for each in spec.init_containers]
        return cls(starting, [read(each) for each in spec.containers])

    def peak(self, assumed: _Nanos) -> _Nanos:
        sidecars: _Nanos = {}
        peak: _Nanos = {}
        for is_sidecar, requests in self.starting:
            with_sidecars = _sum(sidecars, assumed | requests)
            peak = _larger(peak, with_sidecars)
            if is_sidecar:
                sidecars = with_sidecars
        return _larger(_sum(sidecars, *(assumed | requests for requests in self.running)), peak)


def demand_of(spec: PodSpec, status: PodStatus, accounting: Accounting = AS_IN_1_34) -> Demand:
    """Raises ValueError for a quantity that is none."""
    if not accounting.resizes:
        status = _NO_STATUS
    if len(spec.containers) == 1 and not (spec.init_containers or spec.overhead or spec.resources):
        resources = spec.containers[0].resources
        requests = (resources and resources.requests) or {}
        statuses = status.container_statuses
        if (not statuses or all(_is_settled(each, requests) for each in statuses)) and (
            accounting.minor < 37 or (_is_within(status, requests) and not _is_infeasible(status, accounting))
        ):
            return _of_one_container(tuple(requests.items()))
    return _of_any_pod(spec, status, accounting)


def _is_settled(status: ContainerStatus, requests: dict[str, Quantity]) -> bool:
    is_actual = status.resources is None or (status.resources.requests or {}) == requests
    return is_actual and status.allocated_resources in (None, requests)


def _is_within(status: PodStatus, requests: dict[str, Quantity]) -> bool:
    """Whether the status of the whole Pod has nothing that its spec does not."""
    actual = (status.resources and status.resources.requests) or {}
    return actual.items() <= requests.items() and (status.allocated_resources or {}).items() <= requests.items()


def _is_infeasible(status: PodStatus, accounting: Accounting) -> bool:
    pending = status.condition("PodResizePending")
    return pending.reason == "Infeasible" if pending else accounting.minor < 33 and status.resize == "Infeasible"


@lru_cache(maxsize=4096)
def _of_one_container(requests: tuple[tuple[str, Quantity], ...]) -> Demand:
    """Most Pods are this simple, and loading a large cluster is mostly this call."""
    amounts = {name: amount(name, quantity) for name, quantity in requests}
    padded = amounts.get("cpu", _ASSUMED_CPU), amounts.get("memory", _ASSUMED_MEMORY)
    return Demand({name: value for name, value in amounts.items() if value > 0}, padded, padded)


def _of_any_pod(spec: PodSpec, status: PodStatus, accounting: Accounting) -> Demand:
    infeasible = _is_infeasible(status, accounting)
    pod_level = _of_pod_level(spec, status, infeasible, accounting)
    if accounting.minor >= 37:
        reported, listings = _each_apart(spec, status, infeasible, accounting)
    else:
        reported, listings = {}, [_largest_of_each(spec, status, infeasible)]

    def total(assumed: _Nanos, whole: _Nanos) -> _Nanos:
        largest = reported
        for listing in listings:
            largest = _larger(largest, listing.peak(assumed))
        return _sum(largest | whole, _in_nanos(spec.overhead))

    # kube-scheduler scores the incoming Pod by its containers alone, and only then counts its Pod-level requests.
    plain, padded = total({}, pod_level), total(_ASSUMED, {})
    unnamed = {name: value for name, value in _ASSUMED.items() if name not in plain}
    counted = total(unnamed, pod_level) if pod_level else padded
    return Demand(_amounts(plain), _cpu_and_memory(padded), _cpu_and_memory(counted))


def _of_pod_level(spec: PodSpec, status: PodStatus, infeasible: bool, accounting: Accounting) -> _Nanos:
    wanted = _of_whole_pods(_requests(spec.resources)) if accounting.pod_level else {}
    if not (wanted and accounting.pod_level_resizes and status.resources is not None):
        return wanted
    held = _of_whole_pods(_larger(_requests(status.resources), _in_nanos(status.allocated_resources)))
    current = held if infeasible else _larger(held, wanted)
    return current if accounting.minor >= 37 else {name: current.get(name, 0) for name in wanted}


def _of_whole_pods(requests: _Nanos) -> _Nanos:
    return {name: value for name, value in requests.items() if name in _ASSUMED or name.startswith("hugepages-")}


def _largest_of_each(spec: PodSpec, status: PodStatus, infeasible: bool) -> _Listing:
    """Up to 1.36, each container that lasts holds the larger of what it has and what it wants."""
    sidecars = {each.name for each in spec.init_containers if each.restart_policy == "Always"}
    statuses = {each.name: each for each in status.init_container_statuses if each.name in sidecars}
    statuses |= {each.name: each for each in status.container_statuses}

    def current(container: Container) -> _Nanos:
        if (found := statuses.get(container.name)) is None or found.resources is None:
            return _requests(container.resources)
        held = _larger(_requests(found.resources), _in_nanos(found.allocated_resources))
        return held if infeasible else _larger(held, _requests(container.resources))

    return _Listing.of(spec, current)


def _each_apart(
    spec: PodSpec, status: PodStatus, infeasible: bool, accounting: Accounting
) -> tuple[_Nanos, list[_Listing]]:
    """From 1.37 what is wanted, allocated and in force are added up apart, so one container can give to another.

    Where the kubelet reports its own sums, they come first and take the place of the last two.
    """
    statuses = {each.name: each for each in status.init_container_statuses + status.container_statuses}

    def wanted(container: Container) -> _Nanos:
        return {} if infeasible else _requests(container.resources)

    def allocated(container: Container) -> _Nanos:
        found = statuses.get(container.name)
        return _in_nanos(found.allocated_resources) if found and found.allocated_resources else wanted(container)

    def actual(container: Container) -> _Nanos:
        found = statuses.get(container.name)
        return (found and _requests(found.resources)) or allocated(container)

    of_spec = [] if infeasible else [_Listing.of(spec, wanted)]
    if accounting.pod_level_resizes and status.allocated_resources and (whole := _requests(status.resources)):
        return _larger(whole, _in_nanos(status.allocated_resources)), of_spec
    return {}, [*of_spec, _Listing.of(spec, allocated), _Listing.of(spec, actual)]


def _requests(resources: Resources | None) -> _Nanos:
    return _in_nanos(resources.requests) if resources else {}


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
