"""Binding through an extender, whose word on the outcome is checked against the API server's."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from scheduler.extenders import wire
from scheduler.extenders.errors import ExtenderError
from scheduler.extenders.transport import Transport
from scheduler.framework.context import ApiFailure, Context
from scheduler.framework.status import Status
from scheduler.kube.pods import decode_live_pod
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.pod import Pod

LANDING_SECONDS = 20.0
"""How long a Pod keeps its room for a Binding that the extender may still send."""
_HEAD_START_SECONDS = 1.0


class Binder:
    def __init__(
        self, transport: Transport, verb: str, may_bind: Callable[[], bool], throttled_log: ThrottledLog
    ) -> None:
        self._transport, self._verb, self._may_bind, self._throttled_log = transport, verb, may_bind, throttled_log
        self._calls: dict[asyncio.Future[None], float] = {}
        """Those under way, each with the end of its head start."""

    async def caught_up(self) -> None:
        """Lets the extender count the last Pod before it is asked about the next. A slow bind is not waited out."""
        if self._calls and (seconds := max(self._calls.values()) - asyncio.get_running_loop().time()) > 0:
            await asyncio.wait(self._calls, timeout=seconds)

    async def bind(self, context: Context, pod: Pod, node_name: str) -> Status | None:
        """It is asked once only, since a second call might be counted twice, on an approval that is stale by then."""
        try:
            await self._call(pod, node_name)
            message, may_land = f"the extender {self._transport.url} answered that it bound the Pod, but did not", True
        except ExtenderError as error:
            message, may_land = str(error), error.unanswered
            if may_land:
                self._throttled_log.add("an extender may yet bind a Pod, which keeps its room meanwhile", error)
        found = await _where_it_lands(context, pod, LANDING_SECONDS if may_land else 0)
        if found == node_name:
            return None
        return Status.error(f'pod {pod.name} is already assigned to node "{found}"' if found else message)

    async def _call(self, pod: Pod, node_name: str) -> None:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()
        self._calls[done] = loop.time() + _HEAD_START_SECONDS
        try:
            request = wire.bind_request(pod, node_name)
            if error := await self._transport.call(self._verb, request, wire.read_error, self._may_bind):
                raise ExtenderError(error)
        finally:
            del self._calls[done]
            done.set_result(None)


async def _where_it_lands(context: Context, pod: Pod, patience: float) -> str:
    """The Pod's node. Empty if the Pod is gone, or still unbound after `patience` seconds."""
    cluster, now = context.cluster, asyncio.get_running_loop().time
    deadline, pause = now() + patience, 0.005
    while pod.uid in cluster.assumed:
        if now() >= deadline:  # The watch may lag, so the last word is the API server's.
            try:
                raw = await context.api.request("GET", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}")
            except ApiFailure as failure:
                if 400 <= failure.status < 500 and failure.status != 429:
                    return ""
            else:
                live = decode_live_pod(raw)
                return live.spec.node_name if live.metadata.uid == pod.uid else ""
        await asyncio.sleep(pause)
        pause = min(pause * 2, 1.0)
    return cluster.pods[pod.uid].node_name if pod.uid in cluster.pods else ""
