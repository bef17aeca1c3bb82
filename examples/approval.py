"""Permit: an outside service approves each placement, while the Pod holds its room and other Pods go on."""

import aiohttp

from scheduler import sdk
from scheduler.sdk import Plugin, Status


class Approval(Plugin):
    class Args(sdk.Args):
        url: str
        timeout: str = "2m"

    async def permit(self, state, pod, node_name):
        question = {"pod": pod.key, "node": node_name}
        async with aiohttp.ClientSession() as session, session.post(self.args.url, json=question) as response:
            response.raise_for_status()
            answer = await response.json()
        return None if answer["approved"] else Status.unschedulable(f"node was not approved: {answer['why']}")
