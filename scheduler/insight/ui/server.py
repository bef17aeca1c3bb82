"""Serves the page on loopback. It only reads."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from scheduler.insight.ui.readings import Busy, Data, Readings, text_of
from scheduler.insight.ui.routes import ROUTES, answer_to
from scheduler.scene.manifests import InsightError

_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_PAGE = Path(__file__).parent.with_name("page")
_FILES = {f"/{file.name}": file for file in _PAGE.iterdir() if file.suffix in _TYPES} | {"/": _PAGE / "index.html"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class PageServer(ThreadingHTTPServer):
    request_queue_size = 64  # A browser asks for the page's modules all at once.

    def __init__(self, port: int, read: Callable[[], Data]) -> None:
        self.readings = Readings(read)
        super().__init__(("127.0.0.1", port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        # Another site can point its own name at loopback, but cannot make the browser send one of these.
        if self.headers.get("Host", "").lower().partition(":")[0] not in ("127.0.0.1", "localhost"):
            self._send(403, b"This page answers only to 127.0.0.1 and localhost.\n", "text/plain")
        elif (file := _FILES.get(url.path)) is not None:
            self._send(200, file.read_bytes(), _TYPES[file.suffix])
        elif self.headers.get("Sec-Fetch-Site") == "cross-site":
            self._send(403, b"Other sites may not ask.\n", "text/plain")
        else:
            status, answer = self._answer(url.path, {key: values[0] for key, values in parse_qs(url.query).items()})
            self._send(status, msgspec.json.encode(answer), "application/json")

    def _answer(self, path: str, query: dict[str, str]) -> tuple[int, object]:
        if path not in ROUTES:
            return 404, {"error": "there is no such page"}
        try:
            return 200, answer_to(self.server.readings, path, query)
        except InsightError as error:
            return 503 if isinstance(error, Busy) else 400, {"error": text_of(error)}
        except Exception as error:  # A dropped connection would read as a server that has stopped.
            traceback.print_exc()
            return 500, {"error": f"Berth failed with {error!r}; its terminal has the traceback"}

    def _send(self, status: int, body: bytes, content_type: str) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": f"{content_type}; charset=utf-8"}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        with suppress(ConnectionError):  # The page gives up a question when it has a newer one.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line each."""
