"""The aiohttp session through which kopf reaches the API server. Importing this module loads aiohttp."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

from scheduler.kube.credentials import Identity
from scheduler.kube.errors import KubeError
from scheduler.kube.route import CONNECT_SECONDS, Route

_CONNECTIONS = 9
"""One watches, and the others write."""


class _Connector(aiohttp.BaseConnector):
    """Takes the daemon's own route, and leads nowhere else, whatever a redirect says."""

    def __init__(self, route: Route, identity: Identity) -> None:
        super().__init__(limit=_CONNECTIONS)
        self._route, self._identity = route, identity

    async def _create_connection(self, req: Any, traces: Any, timeout: Any) -> ResponseHandler:
        protocol: ResponseHandler = self._factory()
        try:
            await self._route.connect(protocol, self._identity.tls, CONNECT_SECONDS)
        except KubeError as error:
            raise aiohttp.ClientConnectionError(str(error)) from error
        return protocol


def open_session(route: Route, identity: Identity, may_write: Callable[[], bool]) -> aiohttp.ClientSession:
    """kopf repeats a failed write by itself, so `may_write` is asked before each try."""

    async def fence(_session: Any, _context: Any, request: aiohttp.TraceRequestHeadersSentParams) -> None:
        if request.method != "GET" and not may_write():
            raise aiohttp.ClientConnectionError("not sent, because this controller may not write now")

    trace = aiohttp.TraceConfig()
    trace.on_request_headers_sent.append(fence)
    lines = (line.partition(": ") for line in identity.headers.decode().splitlines())
    headers = [(name, value) for name, _, value in lines]
    if not route.compresses:
        headers.append(("Accept-Encoding", "identity"))
    return aiohttp.ClientSession(connector=_Connector(route, identity), headers=headers, trace_configs=[trace])
