"""What only a real server can say of the HTTP client and the Lease's watch."""

import asyncio
import random

from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.kubeconfig import find_target
from scheduler.kube.lease import Elector, LeaseSettings
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.pod_schema import POD
from tests.integration.support import pod
from tests.kube.fake_server import until
from tests.kube.proxy import Proxy


async def test_a_large_list_comes_compressed_unless_the_kubeconfig_disables_that(plane, api):
    api.create_all(pod(f"p{i}", annotations={"note": "text " * 2000}) for i in range(40))
    lists, sizes = [], []
    for disabled in (False, True):
        path = plane.kubeconfig()
        path.write_text(
            path.read_text().replace('"server"', f'"disable-compression": {str(disabled).lower()}, "server"')
        )
        async with Proxy("socks5", plane.url) as proxy:
            (target := find_target(path)).cluster.proxy_url = proxy.url
            async with Client(Credentials(target)) as client:
                lists.append(list(map(bytes, await client.list(POD))))
        sizes.append(proxy.received)
    assert lists[0] == lists[1] and len(lists[0]) == 40
    assert sizes[0] < sizes[1] / 5


async def test_one_watch_of_the_lease_tells_a_standby_of_its_release(plane):
    def elector(client, identity):
        settings = LeaseSettings("kube-system", "berth", identity, 9000, 7200, 3600)
        return Elector(client, settings, throttled_log=ThrottledLog(), rng=random.Random(0))

    async with Client.connect(plane.kubeconfig()) as first, Client.connect(plane.kubeconfig()) as second:
        leader, standby, answers = elector(first, "a"), elector(second, "b"), []
        second.on_response = lambda code, host, method: answers.append(code)
        await leader.acquire()
        watching, waiting = asyncio.create_task(standby.watch()), asyncio.create_task(standby.acquire())
        await until(lambda: answers)
        await leader.release()
        await asyncio.wait_for(waiting, 60)
        watching.cancel()
        await asyncio.wait([watching])
        assert standby.leading()
