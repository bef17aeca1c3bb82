"""The file's profiles, resolved into what the framework builds."""

from __future__ import annotations

import msgspec

from scheduler.config import schema
from scheduler.config.catalog import Catalog
from scheduler.config.findings import Findings, quote
from scheduler.config.model import DEFAULT_PROFILE
from scheduler.config.plugin_args import resolve_args
from scheduler.config.plugin_lists import PluginLists
from scheduler.config.traps import warn_of_traps
from scheduler.formats.names import qualified_name_problem
from scheduler.formats.yaml_text import Keys
from scheduler.framework.spec import Point, ProfileSpec
from scheduler.rules.args import NodeResourcesFitArgs

MAX_PROFILES = 100


def resolve_profiles(
    file: schema.Configuration, catalog: Catalog, findings: Findings
) -> tuple[list[ProfileSpec], list[schema.Profile]]:
    """Each profile as resolved, and as it would be written with its defaults."""
    written = file.profiles or [schema.Profile()]
    if len(written) > MAX_PROFILES:
        findings.error(("profiles",), f"there are {len(written)}, and the limit is {MAX_PROFILES}")
        findings.raise_errors()
    specs: list[ProfileSpec] = []
    defaulted = []
    for i, profile in enumerate(written):
        keys = ("profiles", i)
        name = profile.scheduler_name
        if name is None and len(written) == 1:
            name = DEFAULT_PROFILE
        if not name:
            findings.error((*keys, "schedulerName"), "is required, unless a lone profile leaves it out")
        elif any(other.name == name for other in specs):
            findings.error((*keys, "schedulerName"), f"an earlier profile is named {quote(name)} too")
        elif qualified_name_problem(name):
            text = "the API server will refuse this profile's Events; use at most 63 letters, digits, '-', '_' or '.'"
            findings.warn((*keys, "schedulerName"), text)
        spec, spelt_out = _resolve(name or "", profile, file, keys, catalog, findings)
        if specs:
            _require_one_queue(written[0], specs[0], profile, spec, keys, findings)
        specs.append(spec)
        defaulted.append(spelt_out)
    return specs, defaulted


def _resolve(
    name: str, profile: schema.Profile, file: schema.Configuration, keys: Keys, catalog: Catalog, findings: Findings
) -> tuple[ProfileSpec, schema.Profile]:
    lists = PluginLists(profile.plugins, (*keys, "plugins"), catalog, findings)
    enabled = [entry.name for entry in lists.multi_point] + [n for names in lists.by_point.values() for n in names]
    args = resolve_args(profile.plugin_config, list(dict.fromkeys(enabled)), (*keys, "pluginConfig"), catalog, findings)
    if isinstance(fit := args.get("NodeResourcesFit"), NodeResourcesFitArgs):
        _leave_to_extenders(fit, file, keys, findings)
    percentage = profile.percentage_of_nodes_to_score
    spec = ProfileSpec(
        name=name,
        plugins=lists.by_point,
        weights=lists.weights,
        args=args,
        percentage_of_nodes_to_score=file.percentage_of_nodes_to_score if percentage is None else percentage,
    )
    warn_of_traps(spec, keys, catalog, findings)
    multi_point = schema.PluginSet(
        enabled=[schema.PluginEntry(name=entry.name, weight=entry.weight) for entry in lists.multi_point],
        disabled=profile.plugins.multi_point.disabled,
    )
    return spec, msgspec.structs.replace(
        profile,
        scheduler_name=name,
        plugins=msgspec.structs.replace(profile.plugins, multi_point=multi_point),
        plugin_config=[
            schema.PluginConfig(name=plugin, args=msgspec.to_builtins(args[plugin], str_keys=True))
            for plugin in sorted(args)
        ],
    )


def _leave_to_extenders(fit: NodeResourcesFitArgs, file: schema.Configuration, keys: Keys, findings: Findings) -> None:
    """As in kube-scheduler, the extenders' ignored resources replace the profile's own."""
    ignored = [r.name for extender in file.extenders for r in extender.managed_resources if r.ignored_by_scheduler]
    if not ignored:
        return
    if lost := [name for name in fit.ignored_resources if name not in ignored]:
        text = f"the extenders' ignoredByScheduler resources replace ignoredResources, which drops {', '.join(lost)}"
        findings.warn((*keys, "pluginConfig"), text)
    fit.ignored_resources = ignored


def _require_one_queue(
    first: schema.Profile,
    first_spec: ProfileSpec,
    this: schema.Profile,
    spec: ProfileSpec,
    keys: Keys,
    findings: Findings,
) -> None:
    point = Point.QUEUE_SORT
    if this.plugins.at(point) != first.plugins.at(point) or spec.plugins[point] != first_spec.plugins[point]:
        text = "must be the same as in the first profile, since all profiles share one queue"
        findings.error((*keys, "plugins", point.value), text)
        return
    for name in spec.plugins[point]:
        if spec.args.get(name) != first_spec.args.get(name):
            text = f"{name} sorts the queue of all profiles, so its args must be the same as in the first"
            findings.error((*keys, "pluginConfig"), text)
