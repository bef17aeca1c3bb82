"""A proxy on loopback that makes a control plane look newer: with Kubernetes' own PodGroup, or another version.

A CRD cannot join a built-in group, so the objects are stored under another, which is renamed on the way. The server
drops `spec.schedulingGroup`, so Pods carry it in an annotation.
"""

import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

GROUP_ANNOTATION = "example.com/scheduling-group"
_GROUP = "scheduling.k8s.io"


def stored_as(api_version):
    version = api_version.partition("/")[2]
    return f"{version}.example.com/{version}"


def _with_scheduling_groups(document):
    for pod in document.get("items") or [document.get("object", document)]:
        if "spec" in pod and (name := pod["metadata"].get("annotations", {}).pop(GROUP_ANNOTATION, None)):
            pod["spec"]["schedulingGroup"] = {"podGroupName": name}
    return document


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):  # Either side may be killed.
            super().handle()

    def forward(self):
        server = self.server
        server.requests.append(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.replace(server.api_version, stored_as(server.api_version)) if server.api_version else self.path
        headers = {key: self.headers[key] for key in ("Authorization", "Accept", "Content-Type") if key in self.headers}
        answer = server.upstream.urlopen(self.command, path, body or None, headers, preload_content=False)
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.headers["Content-Type"])
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for text in answer if "watch=" in path else [answer.read()]:
            if shown := self.shown(text):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(shown), shown))
        self.wfile.write(b"0\r\n\r\n")

    def shown(self, text):
        if self.path == "/version" and (minor := self.server.minor):
            return json.dumps({"major": "1", "minor": str(minor), "gitVersion": f"v1.{minor}.0"}).encode()
        if not self.server.api_version:
            return text
        if self.path.startswith("/api/v1/") and GROUP_ANNOTATION.encode() in text:
            return json.dumps(_with_scheduling_groups(json.loads(text))).encode() + b"\n"
        return text.replace(stored_as(self.server.api_version).partition("/")[0].encode(), _GROUP.encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, *_):
        """`requests` has them."""


@contextlib.contextmanager
def newer_server(plane, api_version, minor=None):
    """It has a `kubeconfig`, and the paths of its `requests`. It changes only what it is given."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*plane.authority.issue("proxy"))
    upstream = urllib3.HTTPSConnectionPool("127.0.0.1", plane.port, maxsize=64, retries=False, ca_certs=plane.ca_path)
    with upstream, ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket.listen(128)
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.upstream, server.api_version, server.requests = upstream, api_version, []
        server.minor = minor
        direct = plane.kubeconfig().read_text()
        server.kubeconfig = plane.write("kubeconfig", direct.replace(f":{plane.port}", f":{server.server_port}"))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
