"""Checks an object's fields and their types, as `kubectl apply` has the API server do."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from scheduler.config.findings import quote
from scheduler.formats.nearest import did_you_mean, nearest
from scheduler.formats.yaml_text import Keys
from scheduler.objects.quantity import nanos
from scheduler.scene.api_rules import RULES
from scheduler.scene.mistakes import Harm, Mistake
from scheduler.scene.operators.fields import PARTS
from scheduler.scene.operators.kinds import OPERATORS
from scheduler.scene.operators.trainer import RUNTIMES
from scheduler.scene.workloads import GROUPS, KINDS

_Fields = dict[str, str]
"""Each with its type: a scalar, a name in the table, `[]T` for a list, `{}T` for a mapping, or `object` for any."""

_AMOUNTS = "{}quantity"
_CUSTOM_SPECS: dict[str, _Fields] = {
    "scheduling.x-k8s.io/v1alpha1 PodGroup": {
        "minMember": "int",
        "minResources": _AMOUNTS,
        "scheduleTimeoutSeconds": "int",
    },
    "scheduling.x-k8s.io/v1alpha1 ElasticQuota": {"min": _AMOUNTS, "max": _AMOUNTS},
    "scheduling.volcano.sh/v1beta1 PodGroup": {
        "minMember": "int",
        "minTaskMember": "{}int",
        "minResources": _AMOUNTS,
        **dict.fromkeys(("queue", "priorityClassName"), "str"),
        **dict.fromkeys(("networkTopology", "subGroupPolicy"), "object"),
    },
    "scheduling.volcano.sh/v1beta1 Queue": {
        "guarantee": "VolcanoGuarantee",
        "reclaimable": "bool",
        **dict.fromkeys(("weight", "priority"), "int"),
        **dict.fromkeys(("capability", "deserved"), _AMOUNTS),
        **dict.fromkeys(("parent", "type", "dequeueStrategy"), "str"),
        **dict.fromkeys(("affinity", "extendClusters"), "object"),
    },
}
_SCALARS = {"str": (str, "text, so put it in quotes"), "int": (int, "a whole number"), "bool": (bool, "true or false")}
_SURELY_MEANT = 0.8
"""How alike two words must be for one to be a slip for the other, and not a newer field."""


@cache
def types() -> dict[str, _Fields]:
    """A kind's type is named `apiVersion kind`. `scripts/api_fields.py` writes those of Kubernetes itself."""
    table: dict[str, _Fields] = msgspec.json.decode(Path(__file__).with_suffix(".json").read_bytes())
    common = {"apiVersion": "str", "kind": "str", "metadata": "V1ObjectMeta", "status": "object"}
    for name, spec in _CUSTOM_SPECS.items():
        table |= {name: common | {"spec": f"{name}Spec"}, f"{name}Spec": spec}
    for version, kind in *OPERATORS, *((each.api_version, each.kind) for each in RUNTIMES):
        table[f"{version} {kind}"] = common | {"spec": f"{kind}Spec"}
    return table | PARTS | {"VolcanoGuarantee": {"resource": _AMOUNTS}}


def _kinds() -> list[tuple[str, ...]]:
    return [tuple(name.split()) for name, fields in types().items() if " " in name and "apiVersion" in fields]


@lru_cache(maxsize=256)
def type_of(api_version: str, kind: str) -> str | None:
    """None if it is not known. What is read alike under any version is checked alike."""
    group = api_version.rpartition("/")[0]
    is_workload = kind in KINDS and group in GROUPS
    found = (version for version, name in _kinds() if name == kind and (is_workload or version == api_version))
    custom = (name for name in _CUSTOM_SPECS if name.startswith(f"{group}/") and name.endswith(f" {kind}"))
    return next((f"{version} {kind}" for version in found), None) or next(custom, None)


@lru_cache(maxsize=256)
def kind_meant(api_version: str, kind: str) -> str | None:
    return nearest(kind, (name for version, name in _kinds() if version == api_version), _SURELY_MEANT)


def mistakes_in(obj: dict[str, Any], type_name: str) -> list[Mistake]:
    """`obj` has no nulls."""
    check = _Check()
    check.value(obj, type_name, ())
    return check.found


@lru_cache(maxsize=1024)
def _unknown(name: str, absent: tuple[str, ...]) -> tuple[str, Harm]:
    harm = Harm.MISLEADS if nearest(name, absent, _SURELY_MEANT) else Harm.UNKNOWN
    return f"there is no such field{did_you_mean(name, absent)}", harm


class _Check:
    def __init__(self) -> None:
        self.found: list[Mistake] = []
        self._types = types()

    def value(self, value: Any, type_name: str, keys: Keys) -> bool:
        """Whether all that is known of it has the right type, which the rules count on."""
        if type_name == "str" and type(value) is str:
            return True
        if (fields := self._types.get(type_name)) is not None:
            return self._record(value, type_name, fields, keys) if type(value) is dict else self._not("a mapping", keys)
        if type_name in _SCALARS:
            expected, words = _SCALARS[type_name]
            if type(value) is expected or (expected is int and type(value) is float and value.is_integer()):
                return True
            if type(value) in (dict, list):
                return self._not(words.partition(",")[0], keys)
            self.found.append(Mistake(keys, f"{quote(value)} must be {words}", Harm.FORMAL))
            return False
        if type_name == "quantity":
            return self._quantity(value, keys)
        if type_name.startswith("[]"):
            return (
                self._each(enumerate(value), type_name[2:], keys) if type(value) is list else self._not("a list", keys)
            )
        if type_name.startswith("{}"):
            return (
                self._each(value.items(), type_name[2:], keys) if type(value) is dict else self._not("a mapping", keys)
            )
        return True

    def _each(self, entries: Iterable[tuple[str | int, Any]], type_name: str, keys: Keys) -> bool:
        return not [key for key, item in entries if not self.value(item, type_name, (*keys, key))]

    def _record(self, value: dict[str, Any], type_name: str, fields: _Fields, keys: Keys) -> bool:
        is_sound = True
        for name, item in value.items():
            if name in fields:
                is_sound &= self.value(item, fields[name], (*keys, name))
            else:
                absent = tuple(each for each in fields if each not in value)
                text, harm = _unknown(name, absent)
                is_operators = harm is Harm.UNKNOWN and type_name in PARTS
                self.found.append(Mistake((*keys, name), text, Harm.OPERATORS_OWN if is_operators else harm))
        for rule in RULES.get(type_name, ()) if is_sound else ():
            for mistake in rule(value):
                self.found.append(mistake._replace(keys=(*keys, *mistake.keys)))
        return is_sound

    def _quantity(self, value: Any, keys: Keys) -> bool:
        try:
            nanos(str(value))
        except ValueError:
            self.found.append(Mistake(keys, f"{quote(value)} is not a quantity, such as 250m, 2 or 1.5Gi"))
            return False
        return True

    def _not(self, what: str, keys: Keys) -> bool:
        self.found.append(Mistake(keys, f"must be {what}"))
        return False
