"""Connections to one API server, kept for the next request."""

from __future__ import annotations

import asyncio
import ssl

from scheduler.kube.connection import Connection
from scheduler.kube.errors import Unreachable
from scheduler.kube.route import Route

_IDLE_SECONDS = 30.0  # below the time after which load balancers forget a connection without a word


class Pool:
    def __init__(self, route: Route) -> None:
        self._route = route
        self._tls: ssl.SSLContext | None = None
        self._all: set[Connection] = set()
        self._idle: list[Connection] = []
        self._current: set[Connection] = set()
        """Those made with the present certificates."""

    async def take(self, tls: ssl.SSLContext, patience: float) -> Connection:
        if tls is not self._tls:
            self._tls = tls
            self._current.clear()
            self.drop_idle()
        now = asyncio.get_running_loop().time()
        while self._idle:
            connection = self._idle.pop()
            if connection.open and now - connection.heard_at < _IDLE_SECONDS:
                return connection
            connection.abort()
        connection = Connection(self._forget)
        await self._route.connect(connection, tls, patience)
        if not connection.open:
            raise Unreachable(f"cannot reach the API server at {self._route.server}: it closed the connection at once")
        self._all.add(connection)
        if tls is self._tls:
            self._current.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        if connection.open and connection in self._current:
            self._idle.append(connection)
        else:
            connection.abort()

    def drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().abort()

    def drop_all(self) -> None:
        self._idle.clear()
        for connection in list(self._all):
            connection.abort()

    def _forget(self, connection: Connection) -> None:
        self._all.discard(connection)
        self._current.discard(connection)
