"""An HTTP, HTTPS or SOCKS5 proxy on loopback that leads to one server, whatever it is asked for."""

import asyncio
import base64
import re
import socket
import ssl
from contextlib import suppress


def serving(authority):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.issue("server"))
    return tls


class Proxy:
    def __init__(self, scheme, server_url, authority=None, login=""):
        self._scheme, self._port, self._login = scheme, int(server_url.rpartition(":")[2]), login
        self._tls = serving(authority) if scheme == "https" else None
        self._writers = []
        self.asked = []
        """Each HOST:PORT."""
        self.received = 0
        """Bytes from the server."""

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        self.url = f"{self._scheme}://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.sleep(0.01)

    async def _serve(self, reader, writer):
        self._writers.append(writer)
        with suppress(OSError, EOFError):
            if await (self._socks if self._scheme == "socks5" else self._http)(reader, writer):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
                self._writers.append(far_writer)
                await asyncio.gather(self._pipe(reader, far_writer, 0), self._pipe(far_reader, writer, 1))
        writer.close()

    async def _pipe(self, reader, writer, counts):
        while (data := await reader.read(65536)) and not writer.is_closing():
            self.received += counts * len(data)
            writer.write(data)
        writer.close()

    async def _http(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        self.asked.append(re.match(r"CONNECT (\S+) HTTP/1.1\r\n", head)[1])
        login = re.search(r"Proxy-Authorization: Basic (\S+)", head)
        allowed = (base64.b64decode(login[1]).decode() if login else "") == self._login
        writer.write(b"HTTP/1.1 %b\r\nVia: here\r\n\r\n" % (b"200 OK" if allowed else b"407 Who Are You"))
        return allowed

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        assert await reader.readexactly(1) == b"\x05"
        if (method := 2 if self._login else 0) not in await counted():
            writer.write(b"\x05\xff")
            return False
        writer.write(bytes([5, method]))
        if self._login:
            assert await reader.readexactly(1) == b"\x01"
            allowed = b":".join([await counted(), await counted()]).decode() == self._login
            writer.write(bytes([1, not allowed]))
            if not allowed:
                return False
        *command, form = await reader.readexactly(4)
        assert command == [5, 1, 0]
        host = (await counted()).decode() if form == 3 else socket.inet_ntoa(await reader.readexactly(4))
        self.asked.append(f"{host}:{int.from_bytes(await reader.readexactly(2))}")
        writer.write(b"\x05\x00\x00\x03\x04here\x00\x01")
        return True
