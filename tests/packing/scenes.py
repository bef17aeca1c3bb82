"""GPU nodes and Pods, for a device plugin and for DRA."""

from pathlib import Path

import yaml

from scheduler.gpus.room import room_of
from tests.devices.builders import cel, claim, device, device_class, resource_slice, user
from tests.devices.rig import ALL_GATES, Rig
from tests.harness import World, node, pod

GPU = "nvidia.com/gpu"
PROFILES = Path(__file__).parents[2] / "examples/profiles"
CONFIG = yaml.safe_load((PROFILES / "gpu-packing.yaml").read_text())
PROFILE = CONFIG["profiles"][0]
GPUS = device_class(selectors=cel('device.driver == "gpu.example.com"'))


def world(*objects, config=CONFIG):
    return World(GPUS, *objects, config=config, gates=ALL_GATES)


def rig(*objects, profile=PROFILE):
    """It also writes the claims' allocations."""
    return Rig(GPUS, *objects, gates=ALL_GATES, **profile)


def machine(name, gpus, cpu=64, resource=GPU, **labels):
    return node(name, {"cpu": str(cpu), "memory": "256Gi", resource: str(gpus)}, labels)


def job(name, gpus, cpu=1, on=None, resource=GPU, **spec):
    requests = {"cpu": str(cpu), **({resource: str(gpus)} if gpus else {})}
    return pod(name, requests, **spec, **({"nodeName": on} if on else {}))


def shared_device(name, memory=100, **attributes):
    return device(name, **attributes) | {"allowMultipleAllocations": True, "capacity": {"memory": {"value": memory}}}


def dra_machine(name, gpus, cpu=64, memory=100, **attributes):
    devices = [shared_device(f"d{i}", memory, **attributes) for i in range(gpus)]
    return [node(name, {"cpu": str(cpu), "memory": "256Gi"}), resource_slice(name, devices)]


def sharer(name, memory, cpu=1, on=None, **exactly):
    """A claim and its Pod, which runs if `on` names a device as `node/name`."""
    wanted = claim(name, capacity={"requests": {"memory": memory}}, **exactly)
    if on is None:
        return [wanted, user(name, requests={"cpu": str(cpu)})]
    home, _, device_name = on.partition("/")
    result = {"request": "r", "driver": "gpu.example.com", "pool": home, "device": device_name}
    result |= {"shareID": name, "consumedCapacity": {"memory": memory}}
    wanted["status"] = {"allocation": {"devices": {"results": [result]}}}
    return [wanted, user(name, requests={"cpu": str(cpu)}, nodeName=home)]


def best(cluster, *objects):
    """The nodes that GpuPacking likes most for the last of these, which is a Pod."""
    scores = cluster.add(*objects[:-1]).scores(objects[-1], "GpuPacking")
    return sorted(name for name, score in scores.items() if score == 100)


def shapes(cluster):
    """The mix, as each shape's number of GPUs and of Pods."""
    room = room_of(cluster.engine.cluster)
    room.catch_up()
    return sorted((shape.ask.gpus, shape.pods) for shape in room.shapes)
