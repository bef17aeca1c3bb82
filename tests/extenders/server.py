"""A real HTTP extender on loopback, whose answers a test supplies."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG_UP = object()


class Call(NamedTuple):
    verb: str
    body: dict

    @property
    def pod(self):
        return self.body.get("PodName") or self.body["Pod"]["metadata"]["name"]

    @property
    def nodes(self):
        return sorted(self.body["NodeNames"] or [node["metadata"]["name"] for node in self.body["Nodes"]["items"]])

    @property
    def victims(self):
        """UIDs by node."""
        by_node = self.body["NodeNameToMetaVictims"] or self.body["NodeNameToVictims"]
        return {name: [p.get("UID") or p["metadata"]["uid"] for p in each["Pods"]] for name, each in by_node.items()}

    def passing(self, *names, **more):
        """A reply to filter, in the form that the request had."""
        if self.body["NodeNames"] is not None:
            return {"NodeNames": list(names), **more}
        items = [node for node in self.body["Nodes"]["items"] if node["metadata"]["name"] in names]
        return {"Nodes": {"items": items}, **more}


def evicting(victims):
    """A reply to preempt, from UIDs by node."""
    return {"NodeNameToMetaVictims": {name: {"Pods": [{"UID": u} for u in uids]} for name, uids in victims.items()}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        call = Call(self.path.rpartition("/")[2], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.calls.append(call)
        self.server.last_headers = self.headers
        answer = self.server.answer(call)
        if answer is HANG_UP:
            self.close_connection = True
            return
        status = answer if isinstance(answer, int) else 200
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        with contextlib.suppress(OSError):  # The caller has given up, or has refused the certificate.
            super().handle()

    def log_message(self, *_):
        pass


class ExtenderServer(ThreadingHTTPServer):
    """`answer(call)` gives JSON, bytes, an HTTP status or HANG_UP. To be slow, it waits on `released`."""

    request_queue_size = 64

    def __init__(self, answer=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/ext"
        self.answer, self.calls, self.released = answer, [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def section(self, *verbs, manages=None, **more):
        """Its entry under `extenders`."""
        managed = [{"name": manages, "ignoredByScheduler": True}] if manages else []
        named = {f"{verb}Verb": verb for verb in verbs}
        return (
            {"urlPrefix": self.url, "weight": 1, "nodeCacheCapable": True, "managedResources": managed} | named | more
        )
