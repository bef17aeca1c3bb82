"""A small synchronous client for setting a scene: objects are dicts, and any kind works through discovery."""

from __future__ import annotations

import contextlib
import json
import ssl
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote

from urllib3 import BaseHTTPResponse, HTTPSConnectionPool
from urllib3.exceptions import HTTPError

from scheduler.sandbox.builders import Obj
from scheduler.sandbox.processes import wait_for

Target = Obj | str
"""An object, of which only the kind, namespace and name count, or its path."""


class ApiError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text[:1000]}")
        self.status = status


class Api:
    """Safe to share between threads."""

    def __init__(self, port: int, ca_path: Path, token: str) -> None:
        tls = ssl.create_default_context(cafile=ca_path)
        self._pool = HTTPSConnectionPool("127.0.0.1", port, 120, maxsize=64, retries=False, ssl_context=tls)
        self._token = token
        self._resources: dict[str, dict[str, Obj]] = {}

    def create(self, obj: Obj) -> Obj:
        """Create `obj`. A CustomResourceDefinition is served by the time this returns."""
        created: Obj = json.loads(self.request("POST", self.path(obj, named=False), obj))
        if obj["kind"] == "CustomResourceDefinition":
            self._wait_until_served(obj["spec"])
        return created

    def create_all(self, objects: Iterable[Obj]) -> list[Obj]:
        """Create many objects, in no particular order."""
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self.create, objects))

    def get(self, target: Target) -> Obj:
        found: Obj = json.loads(self.request("GET", self.path(target)))
        return found

    def items(self, path: str) -> list[Obj]:
        """The objects of a collection, each with the kind that a list leaves out."""
        found = self.get(path)
        kind = {"apiVersion": found["apiVersion"], "kind": found["kind"].removesuffix("List")}
        return [kind | item for item in found["items"]]

    def patch(self, target: Target, patch: Any, subresource: str = "") -> Obj:
        path = self.path(target) + (f"/{subresource}" if subresource else "")
        patched: Obj = json.loads(self.request("PATCH", path, patch, "application/merge-patch+json"))
        return patched

    def path(self, target: Target, named: bool = True) -> str:
        if isinstance(target, str):
            return target
        version, kind, meta = target["apiVersion"], target["kind"], target["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if kind not in self._resources.get(version, {}):
            self._resources[version] = {r["kind"]: r for r in self.get(root)["resources"] if "/" not in r["name"]}
        if (resource := self._resources[version].get(kind)) is None:
            raise ApiError(404, f"{version} has no kind {kind}")
        scope = f"/namespaces/{quote(meta.get('namespace') or 'default', safe='')}" if resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}" + (f"/{quote(meta['name'], safe='')}" if named else "")

    def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> bytes:
        """The body of the answer. Raises ApiError for a refusal, and OSError if there is no answer."""
        return self._send(method, path, None if body is None else json.dumps(body), content_type).data

    def close(self) -> None:
        self._pool.close()

    def _send(self, method: str, path: str, body: str | None, content_type: str, **options: Any) -> BaseHTTPResponse:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        try:
            response = self._pool.urlopen(method, path, body, headers, **options)
        except HTTPError as error:
            raise OSError(f"{method} {path}: {error}") from error
        if response.status >= 300:
            raise ApiError(response.status, response.data.decode(errors="replace"))
        return response

    def _wait_until_served(self, spec: Obj) -> None:
        version = next(version["name"] for version in spec["versions"] if version["served"])
        root, plural = f"/apis/{spec['group']}/{version}", spec["names"]["plural"]

        def served() -> bool:
            with contextlib.suppress(ApiError):
                self.get(f"{root}/{plural}")
                return any(resource["name"] == plural for resource in self.get(root)["resources"])
            return False

        wait_for(served, f"{root}/{plural} to be served")
