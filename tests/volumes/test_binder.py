"""PreBind, against an API server whose watches the test holds back and releases."""

import asyncio

import msgspec
import pytest

from scheduler.dispatch.fake_cluster import _merged
from scheduler.engine.work import Bind
from scheduler.framework.context import ApiFailure
from tests.harness import configured
from tests.volumes.builders import BOUND, HOST, SELECTED_NODE, claim, reference, user, volume
from tests.volumes.scenes import world_of

PV, PVC = "PersistentVolume", "PersistentVolumeClaim"
FAILED = 'running PreBind plugin "VolumeBinding": '


class Server:
    def __init__(self, *objects, **options):
        self.world = world_of(*objects, api=self, **options)
        self.objects = dict(self.world.objects)
        self.requests, self.version, self.refusal = [], 1000, None

    def change(self, kind, name, patch):
        """Unseen by the scheduler until `show`."""
        self.version += 1
        stamp = {"metadata": {"resourceVersion": str(self.version)}}
        self.objects[kind, name] = _merged(_merged(self.objects[kind, name], patch), stamp)

    def show(self, kind, name):
        (watched,) = (each for each in self.world.engine.kinds if each.kind == kind)
        raw = msgspec.json.encode(self.objects[kind, name])
        self.world.engine.apply(watched, watched.decode(raw), raw)

    def announce(self, kind, name, patch):
        self.change(kind, name, patch)
        self.show(kind, name)

    async def request(self, method, path, body=None, content_type=""):
        await asyncio.sleep(0)
        key = PVC if "claims" in path else PV, path.rpartition("/")[2]
        self.requests.append((method, key[1]))
        if self.refusal:
            raise self.refusal
        if method == "PATCH":
            if body["metadata"]["resourceVersion"] != self.objects[key]["metadata"]["resourceVersion"]:
                raise ApiFailure(409, "the object has been modified")
            self.change(*key, body)
        return msgspec.json.encode(self.objects[key])

    async def start(self, *pods):
        """The PreBind of each, once it has got as far as it can."""
        self.work = [work for work in self.world.add(*pods).steps() if isinstance(work, Bind)]
        tasks = [asyncio.ensure_future(work.binding.prepare()) for work in self.work]
        await settled()
        return tasks


async def settled():
    for _ in range(20):
        await asyncio.sleep(0)


def on_a(name, *claims):
    return user(name, *claims, nodeSelector={HOST: "a"})


def bound_to(name):
    return {"metadata": {"annotations": BOUND}, "spec": {"volumeName": name}}


async def test_a_volume_stays_taken_whichever_watch_is_ahead():
    server = Server(volume("v"), claim("data"), claim("other"))
    world, before = server.world, server.objects[PV, "v"]
    (task,) = await server.start(on_a("p", "data"))
    written = server.objects[PV, "v"]
    assert written["spec"]["claimRef"]["uid"] == server.objects[PVC, "data"]["metadata"]["uid"]
    assert written["metadata"]["annotations"] == {"pv.kubernetes.io/bound-by-controller": "yes"}
    assert server.work[0].binding.waits_for == "PreBind, for VolumeBinding (claim data to be bound to v)"
    server.announce(PVC, "data", bound_to("v"))
    assert await task is None
    world.succeed(server.work[0])
    server.objects[PV, "v"] = before
    server.show(PV, "v")
    world.delete("data", PVC)
    assert world.fitting(user("rival", "other")) == []
    world.engine.validate()


async def test_a_provisioned_volume_is_awaited_even_if_its_claim_is_seen_first():
    server = Server(claim("data", of="lazy"))
    (task,) = await server.start(on_a("p", "data"))
    assert server.objects[PVC, "data"]["metadata"]["annotations"] == {SELECTED_NODE: "a"}
    server.announce(PVC, "data", bound_to("made"))
    await settled()
    assert not task.done()
    server.world.add(volume("made", on="a", of="lazy", claimRef=reference("data")))
    await settled()
    assert task.result() is None


@pytest.mark.parametrize("class_name", ["local", "lazy"])
async def test_pods_that_share_a_claim_both_get_through(class_name):
    server = Server(volume("v"), claim("data", of=class_name))
    tasks = await server.start(user("p", "data"), user("q", "data"))
    assert server.version == 1001, "only one write lands"
    server.announce(PVC, "data", bound_to("v"))
    assert await asyncio.gather(*tasks) == [None, None]


async def test_a_write_is_tried_again_after_a_harmless_change():
    server = Server(claim("data", of="lazy"))
    server.change(PVC, "data", {"metadata": {"annotations": {"note": "kept"}}})
    (task,) = await server.start(on_a("p", "data"))
    assert server.objects[PVC, "data"]["metadata"]["annotations"] == {"note": "kept", SELECTED_NODE: "a"}
    task.cancel()


async def test_a_volume_that_a_rival_took_is_left_alone_and_nothing_is_provisioned():
    server = Server(volume("v"), claim("data"), claim("new", "1Gi", "lazy"))
    server.change(PV, "v", {"spec": {"claimRef": reference("rival")}})
    (task,) = await server.start(on_a("p", "new", "data"))
    assert task.result().message == FAILED + 'binding volumes: pv "v" is no longer available'
    assert server.requests == [("PATCH", "v"), ("GET", "v")]


async def test_a_refused_write_gives_the_volume_back():
    server = Server(volume("v"), claim("data"), claim("other"))
    server.refusal = ApiFailure(403, "forbidden")
    (task,) = await server.start(on_a("p", "data"))
    assert task.result().message == FAILED + "forbidden"
    assert server.world.fitting(user("q", "other")) == []
    server.world.engine.failed(server.work[0], task.result())
    assert server.world.fitting(user("q", "other")) == ["a", "b", "c"]
    assert server.world.engine.stats.volume_errors == {("bind",): 1}


SETBACKS = {
    'ClaimRef got reset for pv "v"': lambda server: server.announce(PV, "v", {"spec": {"claimRef": None}}),
    'provisioning failed for PVC "new"': lambda server: server.announce(
        PVC, "new", {"metadata": {"annotations": None}}
    ),
    'persistentvolume "v" not found': lambda server: server.world.delete("v", PV),
    'persistentvolumeclaim "new" not found': lambda server: server.world.delete("new", PVC),
    'failed to get node "a": node "a" not found': lambda server: server.world.delete("a", "Node"),
    'pv "far" node affinity doesn\'t match node "a": no matching NodeSelectorTerms': (
        lambda server: server.announce(PVC, "new", bound_to("far"))
    ),
}


@pytest.mark.parametrize("message", SETBACKS)
async def test_the_wait_ends_at_a_setback(message):
    server = Server(volume("v"), volume("far", on="b"), claim("data"), claim("new", of="lazy"))
    (task,) = await server.start(on_a("p", "data", "new"))
    SETBACKS[message](server)
    assert (await task).message == f"{FAILED}binding volumes: {message}"


async def test_after_a_timeout_the_claim_keeps_the_pod_on_its_node():
    server = Server(claim("data", of="lazy"), config=configured("VolumeBinding", bindTimeoutSeconds=0))
    (task,) = await server.start(user("p", "data"))
    assert (await task).message == FAILED + "binding volumes: context deadline exceeded"
    server.world.engine.failed(server.work[0], task.result())
    assert server.world.fitting(user("q", "data")) == [server.work[0].binding.pod.node_name]
