"""Asks the API server which writes it would refuse, so that a missing right shows before a Pod needs it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from scheduler.kube.client import Client


class Right(NamedTuple):
    verb: str
    resource: str
    subresource: str = ""
    group: str = ""

    def __str__(self) -> str:
        return (
            f"{self.verb} {self.resource}{self.group and '.' + self.group}{self.subresource and '/' + self.subresource}"
        )


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Verdict


async def missing(client: Client, rights: Iterable[Right]) -> list[Right]:
    """Those that the client does not have in all namespaces. Every authenticated user may ask."""
    denied = []
    for right in rights:
        review = {"spec": {"resourceAttributes": right._asdict()}}
        answer = await client.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
        if not msgspec.json.decode(answer, type=_Review).status.allowed:
            denied.append(right)
    return denied
