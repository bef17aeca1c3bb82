"""Asks the API server which writes it would refuse, so that a missing right shows before a Pod needs it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from scheduler.config.model import Config
from scheduler.framework.spec import Point
from scheduler.kube.client import Client
from scheduler.objects.groups.native import NATIVE_GROUPS


class Right(NamedTuple):
    verb: str
    resource: str
    subresource: str = ""
    group: str = ""

    def __str__(self) -> str:
        return (
            f"{self.verb} {self.resource}{self.group and '.' + self.group}{self.subresource and '/' + self.subresource}"
        )


_ALWAYS = (
    Right("get", "pods"),
    Right("patch", "pods", "status"),
    Right("create", "events", group="events.k8s.io"),
    Right("patch", "events", group="events.k8s.io"),
)
_BY_PLUGIN = {
    (Point.BIND, "DefaultBinder"): Right("create", "pods", "binding"),
    (Point.POST_FILTER, "DefaultPreemption"): Right("delete", "pods"),
    (Point.POST_FILTER, "CapacityScheduling"): Right("delete", "pods"),
    (Point.FILTER, "Backfill"): Right("delete", "pods"),
    (Point.FILTER, "Defragment"): Right("create", "pods", "eviction"),
    (Point.QUEUE_SORT, "Coscheduling"): Right("patch", "podgroups", "status", group="scheduling.x-k8s.io"),
    (Point.PRE_FILTER, "CapacityScheduling"): Right("patch", "elasticquotas", "status", group="scheduling.x-k8s.io"),
}
_OF_NATIVE_GROUPS = Right("patch", "podgroups", "status", "scheduling.k8s.io")
"""It is missed only on a server that has them."""
_VOLCANO = "scheduling.volcano.sh"
_STATUS_OF = {"Coscheduling": "podgroups", "CapacityScheduling": "elasticquotas", "FairShare": "elasticquotas"}


def rights_to_write(config: Config) -> list[Right]:
    in_use = {(point, name) for each in config.profiles for point, names in each.plugins.items() for name in names}
    rights = [*_ALWAYS, *(right for key, right in _BY_PLUGIN.items() if key in in_use)]
    if (Point.QUEUE_SORT, "Coscheduling") in in_use:
        rights.append(_OF_NATIVE_GROUPS)
    all_args = [(name, args) for each in config.profiles for name, args in each.args.items()]
    unwritten = {_STATUS_OF.get(name) for name, args in all_args if not getattr(args, "write_status", True)}
    rights = [right for right in rights if right.resource not in unwritten]
    if any(getattr(args, "replace_volcano", False) for each in config.profiles for args in each.args.values()):
        rights += Right("patch", "podgroups", group=_VOLCANO), Right("patch", "queues", "status", _VOLCANO)
    return list(dict.fromkeys(rights))


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Verdict


async def missing(client: Client, rights: Iterable[Right], account: str = "") -> list[Right]:
    """Those that the client, or the ServiceAccount `namespace/name`, does not have in all namespaces."""
    namespace, _, name = account.partition("/")
    groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
    subject = {"user": f"system:serviceaccount:{namespace}:{name}", "groups": groups} if account else {}
    path = f"/apis/authorization.k8s.io/v1/{'' if account else 'self'}subjectaccessreviews"
    denied = []
    for right in rights:
        review = {"spec": {"resourceAttributes": right._asdict(), **subject}}
        answer = await client.request("POST", path, review)
        if not msgspec.json.decode(answer, type=_Review).status.allowed:
            denied.append(right)
    if _OF_NATIVE_GROUPS in denied and not any([await client.serves(kind) for kind in NATIVE_GROUPS]):
        denied.remove(_OF_NATIVE_GROUPS)
    return denied
