"""The status controllers: beside another writer, switched off, behind a proxy, and stopped and started again."""

import asyncio
import threading
from collections import Counter
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest

from scheduler.daemon.batch_status import keep_statuses
from scheduler.daemon.kopf_session import open_session
from scheduler.daemon.rival_writers import MOST_REPEATS
from scheduler.kube.credentials import Credentials
from scheduler.kube.kubeconfig import find_target
from scheduler.kube.route import Route
from scheduler.sandbox.builders import custom_resource_definition
from tests.batch.scenes import CONFIG, batch, elastic_quota, gang
from tests.integration.support import namespace, node, pod, wait_bound, wait_event
from tests.integration.test_batch import status_becomes
from tests.kube.fake_server import until
from tests.kube.proxy import Proxy
from tests.sandbox.plane import ControlPlane

LEFT_THE_LAST_WORD = "another controller undoes the statuses"


@pytest.fixture(scope="module")
def shared_plane():
    """One of its own, since it has CRDs."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def definitions(shared_plane):
    shared_plane.api.create_all(map(custom_resource_definition, ("podgroups", "elasticquotas")))
    shared_plane.api.create(node("n", {"cpu": "100", "memory": "100Gi"}))


@pytest.fixture
def plane(shared_plane, definitions):
    yield shared_plane
    while shared_plane.guests:
        shared_plane.guests.pop().kill()


def used(api, quota):
    return api.get(quota).get("status", {}).get("used")


def test_a_writer_that_disagrees_is_left_the_last_word_and_one_that_agrees_is_left_alone(plane, api):
    disputed, agreed, witness = quotas = [
        elastic_quota(name, {}, {"cpu": "9"}) for name in ("disputed", "agreed", "calm")
    ]
    for name in ("disputed", "agreed", "calm"):
        api.create(namespace(name))
        api.create(pod("p", {"cpu": "1", "memory": "1Gi"}, namespace=name))
    api.create_all(quotas)
    daemon = plane.start_berth(CONFIG)
    for quota in quotas:
        status_becomes(api, quota, used={"cpu": "1"})
    spelt_otherwise = {"cpu": "1000m", "memory": "1073741824"}
    api.patch(agreed, {"status": {"used": spelt_otherwise}}, "status")
    for _ in range(MOST_REPEATS):
        api.patch(disputed, {"status": {"used": {"cpu": "0"}}}, "status")
        status_becomes(api, disputed, used={"cpu": "1"})
    api.patch(disputed, {"status": {"used": {"cpu": "0"}}}, "status")
    daemon.wait_for_log(LEFT_THE_LAST_WORD)

    for count in (2, 3):
        api.create(pod(f"p{count}", {"cpu": "1"}, namespace="calm"))
        status_becomes(api, witness, used={"cpu": str(count)})
    assert (used(api, disputed), used(api, agreed)) == ({"cpu": "0"}, spelt_otherwise)
    assert daemon.log().count(LEFT_THE_LAST_WORD) == 1
    assert "first=disputed/" in daemon.log()


@pytest.mark.parametrize("plugin", ["Coscheduling", "CapacityScheduling"])
def test_write_status_turns_one_plugins_statuses_off(plane, api, plugin):
    api.create(namespace(team := plugin.lower()))
    group, *pods = gang("g", [1], namespace=team)
    api.create_all([group, quota := elastic_quota(team, {"cpu": "9"}, {"cpu": "3"}), *pods])
    profile = CONFIG["profiles"][0] | {"pluginConfig": [{"name": plugin, "args": {"writeStatus": False}}]}
    plane.start_berth({"profiles": [profile]})
    wait_bound(api, pods[0])
    wait_event(api, team, "ContradictoryQuota")
    unwritten, written = (group, quota) if plugin == "Coscheduling" else (quota, group)
    for _ in range(2):
        api.wait_for(written, lambda live: live.get("status"))
        api.patch(written, {"status": None}, "status")
    assert "status" not in api.get(unwritten)


def kopf_threads():
    return [each for each in threading.enumerate() if each.name.startswith("kopf")]


@asynccontextmanager
async def keeping(target, *objects):
    """As the daemon does, but for a cache of these objects."""
    events = SimpleNamespace(write=lambda notice: None)
    task = asyncio.create_task(keep_statuses(batch(*objects).cluster, Credentials(target), events, lambda: True, bool))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()


async def test_statuses_can_be_kept_anew_at_once_and_no_thread_is_left(plane, api):
    api.create(namespace("again"))
    quota, threads = (
        api.create(elastic_quota("again", {}, {"cpu": "9"})),
        Counter(e.name for e in threading.enumerate()),
    )
    for cpu in "123":
        placed = pod("p", {"cpu": cpu}, namespace="again", nodeName="n")
        async with keeping(find_target(plane.kubeconfig()), node("n"), quota, placed):
            await asyncio.to_thread(status_becomes, api, quota, used={"cpu": cpu})
    await until(lambda: not kopf_threads())
    assert not [name for name in Counter(e.name for e in threading.enumerate()) - threads if "asyncio" not in name]


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
async def test_statuses_take_the_kubeconfigs_proxy_and_tls_server_name(plane, api, scheme):
    api.create(namespace(scheme))
    quota, target = api.create(elastic_quota(scheme, {}, {"cpu": "9"})), find_target(plane.kubeconfig())
    async with Proxy(scheme, plane.url, plane.authority) as proxy:
        # Loopback, but an address at which nothing listens and that the certificate lacks.
        target.cluster.server = plane.url.replace("127.0.0.1", "127.0.0.2")
        target.cluster.proxy_url, target.cluster.tls_server_name = proxy.url, "localhost"
        async with keeping(target, quota):
            await asyncio.to_thread(status_becomes, api, quota, used={"cpu": "0"})
        await until(lambda: not kopf_threads())
    assert set(proxy.asked) == {f"127.0.0.2:{plane.port}"}


async def test_each_try_at_a_write_is_fenced(plane, api):
    credentials = Credentials(find_target(plane.kubeconfig()))
    route, url = Route(credentials.target.cluster), f"{plane.url}/api/v1/namespaces"
    async with open_session(route, await credentials.identity(), lambda: False) as session:
        with pytest.raises(aiohttp.ClientConnectionError, match="not sent"):
            await session.post(url, json=namespace("fenced"))
        assert (await session.get(f"{url}/fenced")).status == 404
