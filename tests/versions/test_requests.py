"""What a Pod that is being resized holds of its node."""

import random

import msgspec
import pytest

from scheduler.framework.gates import MINORS, Gates
from scheduler.objects.pod_schema import POD
from scheduler.objects.requests import _of_any_pod, demand_of
from tests.harness import World, node, pod

INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}


def cpus(amount):
    return {"requests": {"cpu": str(amount)}}


def wants(name, amount, **more):
    return {"name": name, "resources": cpus(amount), **more}


def has(amount, allocated=None, **more):
    return {"resources": cpus(amount), "allocatedResources": {"cpu": str(allocated or amount)}, **more}


def running(status, **spec):
    return pod("p", nodeName="n", **spec) | {"status": status}


def held(obj, minor, gates=""):
    world = World(node("n", {"cpu": "64"}), obj, minor=minor, gates=gates)
    return world.cluster.resources.requested[0].get("cpu", 0) // 1000


SWAPPING = {"containers": [wants("a", 3), wants("b", 1)]}
SWAPPED_FROM = {"containerStatuses": [has(1, name="a"), has(3, name="b")]}
CASES = {
    "a Pod-level shrink": (running(has(4), resources=cpus(1)), {34: 1, 35: 1, 36: 4, 37: 4}),
    "a Pod-level shrink that is allocated": (running(has(2, 3), resources=cpus(1)), {35: 1, 36: 3, 37: 3}),
    "Pod-level growth": (running(has(1), resources=cpus(4)), {34: 4, 36: 4, 37: 4}),
    "infeasible Pod-level growth": (running(has(1) | INFEASIBLE, resources=cpus(9)), {34: 9, 36: 1, 37: 1}),
    "one container gives to another": (running(SWAPPED_FROM, **SWAPPING), {34: 6, 36: 6, 37: 4}),
    "the kubelet's own sum": (running(SWAPPED_FROM | has(5), **SWAPPING), {36: 6, 37: 5}),
    "an init container shrinks": (
        running({"initContainerStatuses": [has(5, name="i")]}, initContainers=[wants("i", 2)]),
        {34: 2, 36: 2, 37: 5},
    ),
    "a sidecar shrinks": (
        running({"initContainerStatuses": [has(5, name="i")]}, initContainers=[wants("i", 2, restartPolicy="Always")]),
        {34: 5, 37: 5},
    ),
    "infeasible growth": (
        running({"containerStatuses": [has(1, name="a")]} | INFEASIBLE, containers=[wants("a", 9)]),
        {34: 1, 37: 1},
    ),
    "infeasible growth as older kubelets report it": (
        running({"containerStatuses": [has(1, name="a")], "resize": "Infeasible"}, containers=[wants("a", 9)]),
        {30: 1, 32: 1, 33: 9},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_resize_counts_as_on_that_version(case):
    obj, expected = CASES[case]
    assert {minor: held(obj, minor) for minor in expected} == expected


def test_gates_override_the_version():
    shrinking = running(has(4), resources=cpus(2), containers=[wants("a", 1)])
    assert held(shrinking, 35, "InPlacePodLevelResourcesVerticalScaling=true") == 4
    assert held(shrinking, 36, "InPlacePodLevelResourcesVerticalScaling=false") == 2
    assert held(shrinking, 34, "PodLevelResources=false") == 1
    assert held(running(SWAPPED_FROM, **SWAPPING), 34, "InPlacePodVerticalScaling=false") == 4


def test_a_pod_level_shrink_frees_room_once_it_has_taken_effect():
    world = World(node("n"), running(has(4), resources=cpus(1)), pod("next", {"cpu": "2"}), minor=36).run()
    assert world.node_of("next") is None
    assert world.patch("p", {"status": has(1)}).advance(10).node_of("next") == "n"


@pytest.mark.parametrize("minor", MINORS)
def test_the_shortcut_for_one_container_agrees_with_the_long_way(minor):
    rng, accounting = random.Random(minor), Gates().for_server(minor).accounting()

    def report():
        return {key: value for key, value in has(rng.randint(1, 2), rng.randint(1, 2)).items() if rng.random() < 0.6}

    for _ in range(300):
        status = report() | {"containerStatuses": [report() | {"name": "a"}]} | rng.choice([{}, {}, INFEASIBLE])
        obj = POD.decode(msgspec.json.encode(running(status, containers=[wants("a", rng.randint(1, 2))])))
        assert demand_of(obj.spec, obj.status, accounting) == _of_any_pod(obj.spec, obj.status, accounting), status
