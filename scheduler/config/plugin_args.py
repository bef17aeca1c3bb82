"""A profile's `pluginConfig`, turned into each plugin's own defaulted and valid Args."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scheduler.config import schema, strict, versions
from scheduler.config.catalog import Catalog
from scheduler.config.findings import Findings, quote
from scheduler.formats.yaml_text import Keys
from scheduler.framework.gates import Gates
from scheduler.framework.spec import Args
from scheduler.rules.args import DEFAULT_BINDING_TIMEOUT, DynamicResourcesArgs, PodTopologySpreadArgs, VolumeBindingArgs


def resolve_args(
    configs: Sequence[schema.PluginConfig], enabled: Sequence[str], keys: Keys, catalog: Catalog, findings: Findings
) -> dict[str, Args]:
    """For each enabled plugin that takes any. `keys` leads to `pluginConfig`."""
    given: dict[str, Args | None] = {}
    for i, config in enumerate(configs):
        name, here = config.name, (*keys, i, "name")
        if name in given:
            findings.error(here, f"{quote(name)} has an entry above already; join the two")
            continue
        given[name] = None
        if name in versions.IN_TREE_LIMITS:
            versions.is_accepted(
                versions.has_in_tree_limits, catalog.gates, here, catalog.describe_unknown(name), findings
            )
        elif name not in catalog:
            findings.warn(here, f"these args do nothing: {catalog.describe_unknown(name)}")
        elif catalog.args_type(name) is None:
            if config.args:
                findings.warn(here, f"these args do nothing: {name} takes none")
        else:
            given[name] = _read(name, config.args, (*keys, i, "args"), catalog, findings)
            if name not in enabled:
                findings.warn(here, f"these args do nothing: {name} is not enabled in this profile")
    resolved = {
        name: given[name] if name in given else _read(name, {}, (*keys, name, "args"), catalog, findings)
        for name in enabled
    }
    return {name: args for name, args in resolved.items() if args is not None}


def _read(name: str, written: dict[str, Any], keys: Keys, catalog: Catalog, findings: Findings) -> Args | None:
    kind = catalog.args_type(name)
    if kind is None:
        return None
    values = {key: value for key, value in written.items() if value is not None}
    for field, expected in (("apiVersion", schema.API_VERSION), ("kind", f"{name}Args")):
        if (found := values.pop(field, None)) not in (None, "", expected):
            findings.error((*keys, field), f"must be {expected} or left out, not {quote(found)}")
    if kind is PodTopologySpreadArgs and values.get("defaultConstraints") and not values.get("defaultingType"):
        findings.warn((*keys, "defaultConstraints"), "taken as `defaultingType: List`, which kube-scheduler insists on")
        values["defaultingType"] = "List"
    args = strict.convert(values, kind, keys, findings)
    if args is None:
        return None
    if isinstance(args, VolumeBindingArgs):
        _follow_volume_gates(args, keys, catalog.gates, findings)
    if isinstance(args, DynamicResourcesArgs):
        _follow_device_gates(args, values, keys, catalog.gates, findings)
    try:
        problems = [(str(path), str(text)) for path, text in args.problems()]
    except Exception as error:  # A plugin's own code.
        problems = [("", f"{name} failed to check its args: {type(error).__name__}: {error}")]
    findings.errors_within(keys, problems)
    return args


def _follow_volume_gates(args: VolumeBindingArgs, keys: Keys, gates: Gates, findings: Findings) -> None:
    def takes_a_shape(each: Gates) -> bool:
        return each["StorageCapacityScoring"] or (each["VolumeCapacityPriority"] and each.minor <= 32)

    if gates["StorageCapacityScoring"]:
        args.shape = args.shape or args.default_shape()
    elif args.shape:
        problem = "needs --feature-gates=StorageCapacityScoring=true"
        versions.is_accepted(takes_a_shape, gates, (*keys, "shape"), problem, findings)


def _follow_device_gates(
    args: DynamicResourcesArgs, values: dict[str, Any], keys: Keys, gates: Gates, findings: Findings
) -> None:
    def takes_a_binding_timeout(each: Gates) -> bool:
        return each.minor >= 35 and each["DRADeviceBindingConditions"] and each["DRAResourceClaimDeviceStatus"]

    if not gates["DRASchedulerFilterTimeout"]:
        if "filterTimeout" in values:
            findings.error((*keys, "filterTimeout"), "needs --feature-gates=DRASchedulerFilterTimeout=true")
        args.filter_timeout = None
    if args.binding_timeout is not None:
        problem = "needs Kubernetes 1.35 or later with DRADeviceBindingConditions and DRAResourceClaimDeviceStatus on"
        versions.is_accepted(takes_a_binding_timeout, gates, (*keys, "bindingTimeout"), problem, findings)
    elif takes_a_binding_timeout(gates):
        args.binding_timeout = DEFAULT_BINDING_TIMEOUT
