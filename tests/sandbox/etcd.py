"""Putting a control plane back to its first state, behind the API server's back.

Going through the API would mean finalizers, grace periods and Namespaces that never finish terminating. Removing the
keys takes milliseconds, and the API server's watches see ordinary deletes.
"""

from __future__ import annotations

import base64
from typing import Any

import urllib3

from scheduler.sandbox.processes import SandboxError

_MAX_OPERATIONS = 128  # in one transaction, by etcd's default

# What the API server writes by itself, on its own schedule.
_SELF_MANAGED = (
    "/registry/configmaps/kube-system/extension-apiserver-authentication",
    "/registry/configmaps/kube-system/kube-apiserver-",
    "/registry/ipaddresses/10.96.0.1\0",
    "/registry/leases/kube-system/apiserver-",
    "/registry/masterleases/",
    "/registry/prioritylevelconfigurations/",
    "/registry/ranges/",
    "/registry/servicecidrs/",
    "/registry/services/specs/default/kubernetes\0",
)
# It keeps its own of these up to date, but a chart adds others, which must go.
_SELF_UPDATED = b"/registry/flowschemas/"


class Checkpoint:
    """What etcd holds now, and the way back to it."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._entries = self._read(keys_only=False)

    def restore(self) -> None:
        now = self._read(keys_only=True)
        # Newest first, so that an object goes before the definition or the Namespace that it needs.
        added = sorted(now.keys() - self._entries.keys(), key=lambda key: -int(now[key]["create_revision"]))
        changed = [k for k, old in self._entries.items() if now.get(k, {}).get("mod_revision") != old["mod_revision"]]
        changed = [key for key in changed if not base64.b64decode(key).startswith(_SELF_UPDATED)]
        operations = [{"request_delete_range": {"key": key}} for key in added]
        operations += [{"request_put": {"key": key, "value": self._entries[key]["value"]}} for key in changed]
        for start in range(0, len(operations), _MAX_OPERATIONS):
            self._call("txn", {"success": operations[start : start + _MAX_OPERATIONS]})
        if changed:
            now = self._read(keys_only=True)
            for key in changed:
                self._entries[key]["mod_revision"] = now[key]["mod_revision"]

    def _read(self, keys_only: bool) -> dict[str, dict[str, str]]:
        """Entries by key, which stays in base64 as etcd's JSON has it."""
        first, end = (base64.b64encode(key).decode() for key in (b"/registry/", b"/registry0"))
        entries = self._call("range", {"key": first, "range_end": end, "keys_only": keys_only}).get("kvs", [])
        return {
            e["key"]: e for e in entries if not f"{base64.b64decode(e['key']).decode()}\0".startswith(_SELF_MANAGED)
        }

    def _call(self, method: str, body: dict[str, Any]) -> Any:
        response = urllib3.request("POST", f"http://127.0.0.1:{self._port}/v3/kv/{method}", json=body, timeout=60)
        if response.status != 200:
            raise SandboxError(f"etcd refused a {method}: {response.data.decode(errors='replace')}")
        return response.json()
