"""Reads a live cluster. Nothing here writes, save for asking the API server about rights."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.informer import resource_name
from scheduler.kube.kubeconfig import find_target
from scheduler.kube.rights import Right, missing
from scheduler.kube.version import server_minor
from scheduler.objects.meta import Kind
from scheduler.objects.node import NODE
from scheduler.objects.pod import Pod
from scheduler.objects.pod_schema import POD
from scheduler.scene.manifests import InsightError, Item

_T = TypeVar("_T")
PATIENCE_SECONDS = 30.0
"""For any one answer that is of use, however the API server stalls."""


async def _while_answered(client: Client, question: Callable[[Client], Awaitable[_T]]) -> _T:
    """The client itself would wait out Retry-After for minutes, and a trickle of bytes for ever."""
    refusal = ""

    def heard(status: str, _host: str, _method: str) -> None:
        nonlocal refusal
        refusal = f"; it keeps answering {status}" if status == "429" or status.startswith("5") else ""
        if status.startswith("2") and not limit.expired():
            limit.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)

    try:
        async with asyncio.timeout(PATIENCE_SECONDS) as limit:
            client.on_response = heard
            return await question(client)
    except TimeoutError:
        raise InsightError(f"the API server {client.server} gave no data for {PATIENCE_SECONDS:g} s{refusal}") from None


@dataclass(frozen=True)
class Live:
    kubeconfig: Path | None
    context: str | None

    def ask(self, question: Callable[[Client], Awaitable[_T]]) -> _T:
        async def run() -> _T:
            async with Client.connect(self.kubeconfig, self.context) as client:
                await client.credentials.identity()  # A person may have to log in, which is not the server's time.
                return await _while_answered(client, question)

        try:
            return asyncio.run(run())
        except KubeError as error:
            raise InsightError(str(error)) from None

    @property
    def namespace(self) -> str:
        try:
            return find_target(self.kubeconfig, self.context).namespace
        except KubeError as error:
            raise InsightError(str(error)) from None

    def minor(self, note: Callable[[str], None]) -> int | None:
        """None if the server is there but will not say."""

        async def read(client: Client) -> int | None:
            try:
                return await server_minor(client)
            except KubeError as error:
                if type(error) is not KubeError and not (isinstance(error, ApiError) and error.status in (403, 404)):
                    raise
                note(f"the cluster's version is not known, so Kubernetes 1.34 is assumed: {error}")
                return None

        return self.ask(read)

    def items(self, kinds: Iterable[Kind[Any]], note: Callable[[str], None]) -> list[list[Item]]:
        """Those of each kind."""

        async def of_kind(client: Client, kind: Kind[Any]) -> list[Item] | KubeError:
            try:
                listed = await client.list(kind)
            except KubeError as error:
                if kind in (POD, NODE) or not (isinstance(error, ApiError) and error.status in (403, 404)):
                    return error
                note(f"{resource_name(kind)} are left out, since you may not list them")
                return []
            return [Item(kind.api_version, kind.kind, raw, True, lambda: "the cluster") for raw in listed]

        async def read(client: Client) -> list[list[Item]]:
            items = []
            for listed in await asyncio.gather(*(of_kind(client, kind) for kind in kinds)):
                if isinstance(listed, KubeError):
                    raise listed
                items.append(listed)
            return items

        return self.ask(read)

    def pod(self, namespace: str, name: str) -> list[Item]:
        """One or none. `items` leaves out the Pods that have finished."""
        path = POD.path(quote(namespace, safe=""), quote(name, safe=""))

        async def read(client: Client) -> list[Item]:
            try:
                raw = await client.request("GET", path)
            except ApiError:
                return []
            return [Item(POD.api_version, POD.kind, msgspec.Raw(raw), True, lambda: "the cluster")]

        return self.ask(read) if name else []

    def long_wait(self, pod: Pod) -> str:
        """What the daemon's latest Event says that the Pod waits for, unless a failure has come since."""
        path = f"/api/v1/namespaces/{quote(pod.namespace)}/events?fieldSelector=involvedObject.uid%3D{quote(pod.uid)}"
        try:
            events = self.ask(lambda client: client.get(path))["items"]
        except InsightError:
            return ""
        latest: dict[str, Any] = max(
            events,
            key=lambda e: (e.get("series") or {}).get("lastObservedTime") or e.get("eventTime") or "",
            default={},
        )
        return str(latest["message"]) if latest.get("reason") == "WaitingToBind" else ""

    def missing_rights(self, account: str, rights: Iterable[Right]) -> list[Right]:
        """`account` is a ServiceAccount's `namespace/name`."""
        return self.ask(lambda client: missing(client, rights, account))
