"""Which version of Kubernetes an API server behaves as."""

from __future__ import annotations

import re

import msgspec

from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError

# Vendors add to both: "34+" and "v1.34.1-gke.1200".
_MINOR = re.compile(r"([0-9]{1,4})(?![0-9])")
_GIT_VERSION = re.compile(r"v?1\." + _MINOR.pattern)


class _Version(msgspec.Struct, rename="camel"):
    minor: str | int | None = None
    emulation_minor: str | int | None = None
    git_version: str | None = None


async def server_minor(client: Client) -> int:
    """34 for 1.34.3. A server that emulates an older version counts as that one. Raises KubeError."""
    body = await client.request("GET", "/version")
    try:
        version = msgspec.json.decode(body, type=_Version)
    except (ValueError, RecursionError) as error:
        raise KubeError(f"{client.server} does not answer as a Kubernetes API server: {error}") from error
    found = (
        _MINOR.match(str(version.emulation_minor))
        or _MINOR.match(str(version.minor))
        or _GIT_VERSION.match(version.git_version or "")
    )
    if found is None:
        raise KubeError(f"{client.server} does not say which version of Kubernetes it is")
    return int(found[1])
