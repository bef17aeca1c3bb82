"""The API server as plugins see it, and the one way in which a Binding is sent."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from typing import Any

from scheduler.dispatch.turns import Turns
from scheduler.framework.context import ApiFailure
from scheduler.kube.client import JSON, Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.pacing import Backoff
from scheduler.kube.pods import BINDING_SECONDS, post_binding, read_pod
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import ObjectMeta
from scheduler.objects.pod import Pod


def reference(pod: Pod) -> ObjectMeta:
    return ObjectMeta(
        name=pod.name,
        namespace=pod.namespace,
        uid=pod.uid,
        resource_version=pod.resource_version,
        generation=pod.generation,
        annotations=pod.binding_annotations,
    )


class PluginApi:
    def __init__(
        self,
        client: Client,
        *,
        turns: Turns,
        has_node: Callable[[str], bool],
        throttled_log: ThrottledLog,
        rng: random.Random,
        landing_seconds: float = BINDING_SECONDS + 2,
    ) -> None:
        """A Binding takes one of `turns` for each try, and none while it waits for the next."""
        self.troubles: dict[str, str] = {}
        """By UID, why the last try at a Binding failed, while there is to be another."""
        self._client, self._turns, self._has_node = client, turns, has_node
        self._throttled_log, self._rng, self._landing_seconds = throttled_log, rng, landing_seconds

    async def request(self, method: str, path: str, body: Any = None, content_type: str = JSON) -> bytes:
        accept = content_type if content_type.endswith(".protobuf") else JSON
        try:
            async with self._turns:  # so that what PreBind writes holds deciding back as Bindings do
                return await self._client.request(method, path, body, content_type, accept=accept)
        except KubeError as error:
            raise _failure(error) from error

    async def bind(self, pod: Pod, node_name: str) -> None:
        target = reference(pod)
        if (error := await self._post(target, node_name)) is not None:
            try:
                await self._insist(target, node_name, error)
            finally:
                self.troubles.pop(pod.uid, None)

    async def _post(self, pod: ObjectMeta, node_name: str) -> KubeError | None:
        async with self._turns:
            try:
                await post_binding(self._client, pod, node_name)
            except KubeError as error:
                await asyncio.sleep(error.retry_after)  # with its turn, so that a server that asks for less gets less
                return error
        return None

    async def _insist(self, pod: ObjectMeta, node_name: str, error: KubeError | None) -> None:
        """Returns once the Pod is on the node, and raises only once no try can put it there any more."""
        now, backoff = asyncio.get_running_loop().time, Backoff(0.05, 5.0, self._rng)
        may_land_until: float | None = None
        while error is not None:
            if not error.definite:
                may_land_until = now() + self._landing_seconds
            hopeless = not error.transient or not self._has_node(node_name)
            if may_land_until is None:
                if hopeless:
                    raise _failure(error) from error
            elif await self._landed(pod, node_name, error, last_look=hopeless and now() > may_land_until):
                return
            self.troubles[pod.uid] = str(error)
            self._throttled_log.add("cannot bind a Pod yet, and will try again", error)
            await backoff.wait()
            error = await self._post(pod, node_name)

    async def _landed(self, pod: ObjectMeta, node_name: str, error: KubeError, *, last_look: bool) -> bool:
        """A Pod that is still unbound proves nothing while an earlier try may yet land."""
        try:
            live = await read_pod(self._client, pod)
        except KubeError:
            return False
        if live is None:
            raise ApiFailure(404, f'pods "{pod.name}" not found')
        if live.spec.node_name not in ("", node_name):
            raise ApiFailure(409, f'pod {pod.name} is already assigned to node "{live.spec.node_name}"')
        if last_look and not live.spec.node_name:
            raise _failure(error) from error
        return bool(live.spec.node_name)


def _failure(error: KubeError) -> ApiFailure:
    return ApiFailure(error.status if isinstance(error, ApiError) else 0, str(error))
