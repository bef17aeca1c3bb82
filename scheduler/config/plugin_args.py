"""A profile's `pluginConfig`, turned into each plugin's own defaulted and valid Args."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scheduler.config import schema, strict
from scheduler.config.catalog import Catalog
from scheduler.config.findings import Findings, quote
from scheduler.formats.yaml_text import Keys
from scheduler.framework.spec import Args
from scheduler.rules.args import DynamicResourcesArgs, PodTopologySpreadArgs, VolumeBindingArgs

_REFUSED_EVEN_HERE = frozenset({"AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"})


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
        if name in _REFUSED_EVEN_HERE:
            findings.error(here, catalog.describe_unknown(name))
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
    _follow_gates(args, values, keys, catalog, findings)
    try:
        problems = [(str(path), str(text)) for path, text in args.problems()]
    except Exception as error:  # A plugin's own code.
        problems = [("", f"{name} failed to check its args: {type(error).__name__}: {error}")]
    findings.errors_within(keys, problems)
    return args


def _follow_gates(args: Args, values: dict[str, Any], keys: Keys, catalog: Catalog, findings: Findings) -> None:
    if isinstance(args, VolumeBindingArgs):
        if catalog.gates["StorageCapacityScoring"]:
            args.shape = args.shape or args.default_shape()
        elif args.shape:
            findings.error((*keys, "shape"), "needs --feature-gates=StorageCapacityScoring=true")
    if isinstance(args, DynamicResourcesArgs) and not catalog.gates["DRASchedulerFilterTimeout"]:
        if "filterTimeout" in values:
            findings.error((*keys, "filterTimeout"), "needs --feature-gates=DRASchedulerFilterTimeout=true")
        args.filter_timeout = None
