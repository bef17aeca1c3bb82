"""A small API server on loopback that misbehaves on request. What a real one does is tested in tests/integration."""

import asyncio
import copy
import inspect
import itertools
import json
import re
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.kubeconfig import Cluster, Target, User

_PATH = re.compile(
    r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/[^/]+(?=/))?(?:/(?P<plural>\w+)(?:/(?P<name>[^/]+)(?:/(?P<sub>\w+))?)?)?$"
)
RESET, LOSE_REPLY, HANG = "reset", "lose the reply", "hang"


@dataclass
class Call:
    method: str
    plural: str
    name: str
    sub: str
    query: dict
    body: dict
    headers: dict
    path: str

    @property
    def verb(self):
        if self.method == "GET" and not self.name:
            return "watch" if "watch" in self.query else "list" if self.plural else "discover"
        return "bind" if self.sub == "binding" else self.method.lower()


def failure(code, message="injected", **headers):
    body = {"kind": "Status", "code": code, "reason": "Injected", "message": message}
    return web.json_response(body, status=code, headers=headers)


def too_many_requests(seconds=0):
    return web.Response(status=429, text="Too many requests\n", headers={"Retry-After": str(seconds)})


async def until(probe, seconds=30):
    async with asyncio.timeout(seconds):
        while not (answer := probe()):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    return answer


class FakeServer:
    """Objects are kept by plural and name, whatever their namespace."""

    def __init__(self, tls=None):
        self._tls = tls
        self.objects = defaultdict(dict)
        self.calls = []
        self.fault = lambda call: None
        """Returns None, a response, RESET, LOSE_REPLY or HANG. May be async."""
        self.absent = set()
        self.custom = set()
        """What discovery lists."""
        self.muted = set()
        """Plurals whose watches deliver nothing for now."""
        self.minor = 34
        self.version = self._oldest = 1
        self._history = []
        self._watches = set()
        self._uids = itertools.count(1)
        self._clients = []

    async def __aenter__(self):
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        for client in self._clients:
            await client.__aexit__()
        await self._runner.cleanup()

    def client(self, **user):
        self._clients.append(Client(Credentials(Target(Cluster(server=self.url), User(**user)))))
        return self._clients[-1]

    def seen(self, verb, plural=None):
        return [call for call in self.calls if call.verb == verb and plural in (None, call.plural)]

    def put(self, plural, obj):
        obj = copy.deepcopy(obj)
        meta = obj["metadata"]
        kind = "MODIFIED" if meta["name"] in self.objects[plural] else "ADDED"
        meta.setdefault("uid", self.objects[plural].get(meta["name"], {}).get("metadata", {}).get("uid"))
        meta["uid"] = meta["uid"] or f"uid-{next(self._uids)}"
        self.objects[plural][meta["name"]] = obj
        self._record(plural, kind, obj)
        return copy.deepcopy(obj)

    def remove(self, plural, name):
        self._record(plural, "DELETED", self.objects[plural].pop(name))

    def forget_history(self):
        self._oldest, self._history = self.version, []

    def cut_watches(self):
        for transport in list(self._watches):
            transport.abort()

    def _record(self, plural, kind, obj):
        self.version += 1
        obj["metadata"]["resourceVersion"] = str(self.version)
        self._history.append((self.version, plural, json.dumps({"type": kind, "object": obj}, separators=(",", ":"))))

    async def _handle(self, request):
        parts = _PATH.match(request.path)
        parts = parts.groupdict("") if parts else {"plural": "", "name": "", "sub": ""}
        body = json.loads(await request.read() or "{}")
        call = Call(
            request.method, **parts, query=dict(request.query), body=body, headers=request.headers, path=request.path
        )
        self.calls.append(call)
        fate = self.fault(call)
        fate = await fate if inspect.isawaitable(fate) else fate
        if fate is HANG:
            await asyncio.Event().wait()
        if fate is LOSE_REPLY:
            self._answer(call)
        if fate in (RESET, LOSE_REPLY):
            request.transport.abort()
            return web.Response()
        if fate is not None:
            return fate
        if call.plural in self.absent:
            return failure(404)
        return await self._watch(request, call) if call.verb == "watch" else self._answer(call)

    def _answer(self, call):
        stored = self.objects[call.plural]
        if call.path == "/version":
            return web.json_response({"major": "1", "minor": str(self.minor)})
        if call.verb == "discover":
            return web.json_response({"resources": [{"name": name} for name in self.custom - self.absent]})
        if call.verb == "list":
            start, items = int(call.query.get("continue", 0)), list(stored.values())
            end = start + int(call.query.get("limit", len(items)))
            meta = {"resourceVersion": str(self.version), "continue": str(end) if end < len(items) else ""}
            return web.json_response({"metadata": meta, "items": items[start:end]})
        if call.plural == "selfsubjectaccessreviews":
            return web.json_response({"status": {"allowed": True}}, status=201)
        if call.verb == "post":
            if call.body["metadata"]["name"] in stored:
                return failure(409, "already exists")
            return web.json_response(self.put(call.plural, call.body), status=201)
        if call.name not in stored:
            return failure(404, "not found")
        live = copy.deepcopy(stored[call.name])
        wanted = call.body.get("metadata") or call.body.get("preconditions") or {}
        if any(wanted.get(key, live["metadata"][key]) != live["metadata"][key] for key in ("uid", "resourceVersion")):
            return failure(409, "precondition failed")
        if call.verb == "bind":
            if live["spec"].get("nodeName"):
                return failure(409, "already assigned")
            live["spec"]["nodeName"] = call.body["target"]["name"]
            live.setdefault("status", {})["conditions"] = [{"type": "PodScheduled", "status": "True"}]
        if call.verb == "delete":
            self.remove(call.plural, call.name)
        elif call.verb != "get":
            changed = {"put": call.body, "bind": live}.get(call.verb) or _merge(live, call.body)
            live = self.put(call.plural, changed)
        return web.json_response(live)

    async def _watch(self, request, call):
        response = web.StreamResponse()
        await response.prepare(request)
        version, transport = int(call.query.get("resourceVersion", self.version)), request.transport
        if version < self._oldest:
            await response.write(b'{"type":"ERROR","object":{"code":410,"message":"too old resource version"}}\n')
            return response
        now = asyncio.get_running_loop().time
        end = now() + int(call.query["timeoutSeconds"])
        self._watches.add(transport)
        try:
            while now() < end or call.plural in self.muted:
                if call.plural not in self.muted and self.version > version:
                    lines = [line for at, plural, line in self._history if at > version and plural == call.plural]
                    version = self.version
                    await response.write("".join(f"{line}\n" for line in lines).encode())
                await asyncio.sleep(0.01)
        finally:
            self._watches.discard(transport)
        return response


def _merge(old, patch):
    if isinstance(patch, list):  # conditions, by type
        by_type = {item["type"]: item for item in old or []}
        return list((by_type | {item["type"]: _merge(by_type.get(item["type"]), item) for item in patch}).values())
    if not isinstance(patch, dict):
        return patch
    merged = {**(old or {}), **{key: _merge((old or {}).get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if value is not None}
