"""Which of the features that a Node lists in `status.declaredFeatures` a Pod needs."""

from __future__ import annotations

import msgspec

from scheduler.objects.meta import Struct

_TELLTALES = (b"RestartAllContainers", b"hostUsers", b"bindMountOptions")
"""A Pod whose JSON has none of these needs nothing, and is not decoded a second time."""


class _RestartRule(Struct):
    action: str = ""


class _Mount(Struct):
    bind_mount_options: tuple[str, ...] | None = None


class _Container(Struct):
    restart_policy_rules: tuple[_RestartRule, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()


class _Spec(Struct):
    host_network: bool = False
    host_users: bool | None = None
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Pod(Struct):
    spec: _Spec = msgspec.field(default_factory=_Spec)


_decode = msgspec.json.Decoder(_Pod).decode


def needed_features(raw: bytes) -> tuple[str, ...]:
    """Raises ValueError for a field that cannot be read."""
    if not any(word in raw for word in _TELLTALES):
        return ()
    spec = _decode(raw).spec
    containers = spec.init_containers + spec.containers
    needs = {
        "RestartAllContainersOnContainerExits": any(
            rule.action == "RestartAllContainers" for each in containers for rule in each.restart_policy_rules
        ),
        "UserNamespacesHostNetworkSupport": spec.host_network and spec.host_users is False,
        "VolumeBindMountOptions": any(mount.bind_mount_options for each in containers for mount in each.volume_mounts),
    }
    return tuple(feature for feature, is_needed in needs.items() if is_needed)
