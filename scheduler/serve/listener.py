"""Accepts connections, and bounds how many there are and how long each may take.

aiohttp's own listener has no such limits, and every connection is a file descriptor that scheduling may need.
"""

from __future__ import annotations

import asyncio
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from scheduler.serve.options import ObserveError

MAX_CONNECTIONS = 64
FIRST_REQUEST_SECONDS = 10.0
_TLS_HANDSHAKE = b"\x16"
_NOT_TLS = b"HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks HTTPS, and the request was plain HTTP.\n"


def listen(address: str, port: int, flag: str) -> socket.socket:
    """An unspecified address means every interface of both IP families, as it does to kube-scheduler."""
    both = address in ("0.0.0.0", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    try:
        listening = socket.create_server(("::" if both else address, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno else error
        raise ObserveError(f"cannot listen on {address} port {port}: {why}. Choose another {flag}, or 0") from None
    listening.setblocking(False)
    return listening


@dataclass
class _Connection:
    socket: socket.socket
    deadline: float


class Listener:
    def __init__(self, listening: socket.socket, tls: Callable[[], ssl.SSLContext] | None) -> None:
        self._listening = listening
        self._tls = tls
        self._loop = asyncio.get_running_loop()
        self._connections: dict[int, _Connection] = {}

    def allow(self, transport: asyncio.BaseTransport | None, seconds: float) -> None:
        """Move a connection's deadline to this long from now."""
        raw = transport.get_extra_info("socket") if transport else None
        if raw is not None and (connection := self._connections.get(raw.fileno())):
            connection.deadline = self._loop.time() + seconds

    async def run(self, protocol: Callable[[], asyncio.Protocol]) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._end_overdue())
                while True:
                    try:
                        client, _ = await self._loop.sock_accept(self._listening)
                    except OSError:  # Out of descriptors, or the client has gone already.
                        await asyncio.sleep(0.1)
                        continue
                    self._admit(client)
                    tasks.create_task(self._start(client, protocol))
                    await asyncio.sleep(0)  # Under a flood, sock_accept never yields.
        finally:
            for descriptor in list(self._connections):
                self._end(descriptor)

    def _admit(self, client: socket.socket) -> None:
        self._connections = {key: each for key, each in self._connections.items() if each.socket.fileno() == key}
        if len(self._connections) >= MAX_CONNECTIONS:
            # Refusing the newcomer would let idle connections lock the kubelet's probes out.
            self._end(min(self._connections, key=lambda key: self._connections[key].deadline))
        self._connections[client.fileno()] = _Connection(client, self._loop.time() + FIRST_REQUEST_SECONDS)

    async def _end_overdue(self) -> None:
        while True:
            await asyncio.sleep(FIRST_REQUEST_SECONDS / 10)
            now = self._loop.time()
            for descriptor in [key for key, each in self._connections.items() if each.deadline < now]:
                self._end(descriptor)

    def _end(self, descriptor: int) -> None:
        """Whatever holds the socket, at whatever stage, then sees the end of the stream and closes it."""
        with suppress(OSError):
            self._connections.pop(descriptor).socket.shutdown(socket.SHUT_RDWR)

    async def _start(self, client: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        handed_over = False
        try:
            if self._tls and await self._first_byte(client) != _TLS_HANDSHAKE:
                client.recv(65536)  # Closing with the request unread would reset the connection.
                client.send(_NOT_TLS)
                return
            context = self._tls() if self._tls else None
            handed_over = True
            await self._loop.connect_accepted_socket(protocol, client, ssl=context)
        except OSError:
            pass  # A failed handshake is the client's affair, and strangers must not be able to fill the log.
        finally:
            if not handed_over:
                client.close()

    async def _first_byte(self, client: socket.socket) -> bytes:
        readable = asyncio.Event()
        self._loop.add_reader(client, readable.set)
        try:
            await readable.wait()
        finally:
            self._loop.remove_reader(client)
        return client.recv(1, socket.MSG_PEEK)
