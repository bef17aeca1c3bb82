"""Serves the page on loopback. It only reads."""

from __future__ import annotations

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from scheduler.batch.quotas import quotas_of
from scheduler.insight.causes import pending_by_cause
from scheduler.insight.explain import explain
from scheduler.insight.explain_text import like_nodes
from scheduler.objects.quantity import format_amount
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

_FILES = {
    "/": ("index.html", "text/html"),
    "/app.js": ("app.js", "text/javascript"),
    "/app.css": ("app.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_PODS_LISTED, _NODES_SCORED, _GROUPS = 100, 8, 20


def _overview(scene: Scene) -> dict[str, Any]:
    cluster = scene.cluster
    rows = sorted(cluster.all_rows.numbers.tolist(), key=cluster.names.__getitem__)
    offered = {name for row in rows for name, amount in cluster.resources.allocatable[row].items() if amount}
    resources = {}
    for name in sorted(offered, key=lambda name: (name != "cpu", name != "memory", name)):
        column = cluster.resources[name]
        resources[name] = {
            "requested": column.requested[rows].tolist(),
            "allocatable": column.allocatable[rows].tolist(),
        }
    quotas = quotas_of(cluster)
    return {
        "nodes": [cluster.names[row] for row in rows],
        "resources": resources,
        "placed": len(cluster.pods),
        "pending": [
            {"stage": cause.stage, "text": cause.text, "count": len(pods), "pods": [p.key for p in pods[:_PODS_LISTED]]}
            for cause, pods in pending_by_cause(scene).items()
        ],
        "quotas": [
            [
                quota.name,
                r,
                *(
                    "" if a is None else format_amount(r, a)
                    for a in (quotas.used(space, r), quota.min.get(r), quota.max.get(r))
                ),
            ]
            for space, quota in sorted(quotas.by_team.items())
            for r in quota.min | quota.max
        ]
        if quotas
        else [],
    }


def _node(scene: Scene, name: str) -> dict[str, Any]:
    cluster = scene.cluster
    if (node := cluster.node(name)) is None:
        raise InsightError(f"there is no node {name}")
    requested = cluster.resources.requested[row := cluster.row_of[name]]
    return {
        "name": name,
        "facts": [
            *(
                f"{r}: {format_amount(r, requested.get(r, 0))} of {format_amount(r, a)}"
                for r, a in node.allocatable.items()
            ),
            *(["cordoned"] if node.unschedulable else []),
            *(f"taint {taint}" for taint in node.taints),
            *(f"{key}={value}" for key, value in node.labels.items()),
        ],
        "pods": sorted(pod.key for pod in cluster.pods_on[row].values()),
    }


def _explanation(scene: Scene, key: str) -> dict[str, Any]:
    namespace, _, name = key.strip().rpartition("/")
    if (pod := scene.find(namespace or "default", name)) is None:
        raise InsightError(f"there is no Pod {key}")
    answer = explain(scene, pod)
    groups = [{"count": len(g), "names": [n.name for n in g[:4]], "reasons": g[0].reasons} for g in like_nodes(answer)]
    answer.nodes = [node for node in answer.nodes if node.total is not None][:_NODES_SCORED]
    return {**msgspec.to_builtins(answer), "groups": groups[:_GROUPS], "moreGroups": max(0, len(groups) - _GROUPS)}


class PageServer(ThreadingHTTPServer):
    def __init__(self, port: int, load: Callable[[], Scene]) -> None:
        self._load, self._lock = load, threading.Lock()
        self._scene = load()
        super().__init__(("127.0.0.1", port), _Handler)

    def answer(self, path: str, query: dict[str, str]) -> object:
        with self._lock:
            if path == "/api/overview":
                if "fresh" in query:
                    self._scene = self._load()
                return _overview(self._scene)
            if path == "/api/node":
                return _node(self._scene, query.get("name", ""))
            return _explanation(self._scene, query.get("pod", "")) if path == "/api/explain" else None


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        # Another site can point its own name at loopback, but cannot make the browser send one of these.
        if self.headers.get("Host", "").lower().partition(":")[0] not in ("127.0.0.1", "localhost"):
            self._send(403, b"This page answers only to 127.0.0.1 and localhost.\n", "text/plain")
        elif url.path in _FILES:
            name, content_type = _FILES[url.path]
            self._send(200, (Path(__file__).with_name("page") / name).read_bytes(), content_type)
        elif self.headers.get("Sec-Fetch-Site") == "cross-site":
            self._send(403, b"Other sites may not ask.\n", "text/plain")
        else:
            try:
                answer = self.server.answer(url.path, {key: values[0] for key, values in parse_qs(url.query).items()})
                status, answer = (404, {"error": "there is no such page"}) if answer is None else (200, answer)
            except InsightError as error:
                status, answer = 400, {"error": str(error)}
            self._send(status, msgspec.json.encode(answer), "application/json")

    def _send(self, status: int, body: bytes, content_type: str) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | {"Content-Type": f"{content_type}; charset=utf-8"}).items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line each."""
