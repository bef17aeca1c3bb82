"""Reserve and Unreserve: a service outside the cluster has a few slots, and each Pod needs one.

`fetch` asks how many are free. Reserve counts the Pods whose bookings the service cannot know of yet, PreBind books,
and Unreserve gives back. The service frees a slot when its Pod ends. For a count that only Pods change, use a ledger.
"""

import asyncio

import aiohttp

from scheduler import sdk
from scheduler.sdk import Plugin, Status


class OutsideCapacity(Plugin):
    class Args(sdk.Args):
        url: str

    def setup(self):
        self.unbooked = set()
        self.to_cancel = set()

    async def call(self, method, path=""):
        async with aiohttp.request(method, f"{self.args.url}/slots{path}") as response:
            if response.status != 409:
                response.raise_for_status()
            return response.status, await response.json()

    async def fetch(self, pod):
        return (await self.call("GET"))[1]["free"]

    def pre_filter(self, state, pod):
        return None if state[self] > len(self.unbooked) else Status.unresolvable("the outside service has no free slot")

    def reserve(self, state, pod, node_name):
        self.unbooked.add(pod.uid)

    async def pre_bind(self, state, pod, node_name):
        self.to_cancel.discard(pod.uid)
        state[self, "asked"] = True
        status, _ = await self.call("PUT", f"/{pod.uid}")
        self.unbooked.discard(pod.uid)
        return Status.unschedulable("node lost its outside slot") if status == 409 else None

    def unreserve(self, state, pod, node_name):
        """It may run without Reserve, and it cannot await."""
        self.unbooked.discard(pod.uid)
        if (self, "asked") in state:
            self.to_cancel.add(pod.uid)

    def hints(self):
        return ()

    async def background(self):
        while True:
            await asyncio.sleep(5)
            while self.to_cancel:
                uid = next(iter(self.to_cancel))
                await self.call("DELETE", f"/{uid}")
                self.to_cancel.discard(uid)
            if (await self.call("GET"))[1]["free"]:
                self.wake()
