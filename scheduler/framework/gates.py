"""Feature gates. Berth accepts all of kube-scheduler's, so that one list can serve a whole control plane."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scheduler.formats.nearest import did_you_mean
from scheduler.framework import gate_names
from scheduler.objects.requests import Accounting

MINORS = range(30, 38)
"""The versions of Kubernetes that Berth tells apart."""
_REFERENCE_MINOR = 34


class _Stage(NamedTuple):
    default: bool
    switch: str = ""
    """The gate that sets all of this stage."""
    locked: bool = False


_ALPHA, _BETA_OFF, _BETA_ON = _Stage(False, "AllAlpha"), _Stage(False, "AllBeta"), _Stage(True, "AllBeta")
_OFF, _ON, _LOCKED_OFF, _LOCKED_ON = _Stage(False), _Stage(True), _Stage(False, locked=True), _Stage(True, locked=True)
_SWITCHES = ("AllAlpha", "AllBeta")

# These hold on older servers too. An API server keeps the fields of a feature only while its own gate is on, so a gate
# that is on here changes nothing on a default 1.30, and does right by one whose owner has turned the feature on.
_REFERENCE = {
    name: stage
    for names, stage in (
        (gate_names.OF_1_30_TO_1_33 + gate_names.OF_1_35_TO_1_37 + gate_names.OTHER_OFF, _OFF),
        (gate_names.OTHER_ON, _ON),
        (gate_names.ALPHA, _ALPHA),
        (gate_names.BETA_OFF, _BETA_OFF),
        (gate_names.BETA_ON, _BETA_ON),
        (gate_names.LOCKED_OFF, _LOCKED_OFF),
        (gate_names.LOCKED_ON, _LOCKED_ON),
        # For the same reason these are on before upstream has them on.
        ("DRADeviceTaintRules TaintTolerationComparisonOperators", _ON),
    )
    for name in names.split()
}
_CHANGES = {
    35: {
        "DynamicResourceAllocation": _LOCKED_ON,
        "InPlacePodLevelResourcesVerticalScaling": _ALPHA,
        "InPlacePodVerticalScaling": _LOCKED_ON,
        "NodeDeclaredFeatures": _ALPHA,
        "NominatedNodeNameForExpectation": _BETA_ON,
        "VolumeLimitScaling": _ALPHA,
    },
    36: {
        "DRAAdminAccess": _LOCKED_ON,
        "DRAConsumableCapacity": _BETA_ON,
        "DRADeviceBindingConditions": _BETA_ON,
        "DRADeviceTaints": _BETA_ON,
        "DRAExtendedResource": _BETA_ON,
        "DRAPartitionableDevices": _BETA_ON,
        "DRAPrioritizedList": _ON,
        "InPlacePodLevelResourcesVerticalScaling": _BETA_ON,
        "NodeDeclaredFeatures": _BETA_ON,
    },
    37: {
        "DRADeviceTaints": _ON,
        "DRAExtendedResource": _LOCKED_ON,
        "DRAPrioritizedList": _LOCKED_ON,
        "DRAResourceClaimDeviceStatus": _LOCKED_ON,
        "NodeDeclaredFeatures": _LOCKED_ON,
        "StorageCapacityScoring": _BETA_ON,
        "VolumeLimitScaling": _BETA_ON,
    },
}
"""By the version that made them. Only for the gates that Berth honours, since nothing reads the others."""
_LOCKED_IN_EVERY_VERSION = ("PodSchedulingReadiness", "ProbeHostPodSecurityStandards")
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}

HONOURED = frozenset(
    {
        "DRAAdminAccess",
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRADeviceTaintRules",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
        "DRAPrioritizedList",
        "DRAResourceClaimDeviceStatus",
        "DRASchedulerFilterTimeout",
        "DynamicResourceAllocation",
        "InPlacePodLevelResourcesVerticalScaling",
        "InPlacePodVerticalScaling",
        "MatchLabelKeysInPodTopologySpread",
        "NodeDeclaredFeatures",
        "NominatedNodeNameForExpectation",
        "PodLevelResources",
        "StorageCapacityScoring",
        "TaintTolerationComparisonOperators",
        "VolumeLimitScaling",
    }
)
"""The gates that change what Berth does."""


class GateError(ValueError):
    """Its text is for the user."""


def minor_of(version: str) -> int:
    """Raises GateError."""
    if (found := re.fullmatch(r"v?1\.([0-9]{1,4})([.+-].*)?", version)) is None:
        raise GateError(f"{version[:40]!r} is not a version of Kubernetes, such as 1.36")
    return int(found[1])


class Gates:
    """Which features are on: `gates["DRADeviceTaints"]`. `Gates()` has the defaults for a server that is not known."""

    def __init__(self, settings: Mapping[str, bool] | None = None, minor: int | None = None) -> None:
        self.settings = dict(settings or {})
        """Only what was asked for."""
        self.knows_server = minor is not None
        self.minor = _REFERENCE_MINOR if minor is None else min(max(minor, MINORS[0]), MINORS[-1])
        """The version to behave as, where upstream has changed something without a gate."""
        self._stages = dict(_REFERENCE)
        for version in range(_REFERENCE_MINOR, self.minor + 1):
            self._stages.update(_CHANGES.get(version, {}))
        self._values = {name: self.settings.get(stage.switch, stage.default) for name, stage in self._stages.items()}
        for name, value in self.settings.items():
            if name in _SWITCHES:
                continue
            if name not in _REFERENCE:
                raise GateError(f"there is no feature gate {name!r}{did_you_mean(name, [*_REFERENCE, *_SWITCHES])}")
            if name in _LOCKED_IN_EVERY_VERSION and not value:
                raise GateError(f"the feature gate {name} is locked to true")
            self._values[name] = value

    @classmethod
    def parse(cls, text: str) -> Gates:
        """From `A=true,B=false`. The last setting of a gate wins."""
        settings = {}
        for item in filter(str.strip, text.split(",")):
            name, _, value = (part.strip() for part in item.partition("="))
            if value not in _BOOLEANS:
                raise GateError(f"{item.strip()!r} must be written as NAME=true or NAME=false")
            settings[name.removeprefix("kube:")] = _BOOLEANS[value]
        return cls(settings)

    def __getitem__(self, name: str) -> bool:
        return self._values[name]

    def __repr__(self) -> str:
        return f"Gates({self.settings}, {self.minor if self.knows_server else None})"

    def for_server(self, minor: int) -> Gates:
        """The same settings over the defaults of 1.`minor`, or of the nearest version that Berth knows."""
        return Gates(self.settings, minor)

    def accounting(self) -> Accounting:
        return Accounting(
            self.minor,
            resizes=self["InPlacePodVerticalScaling"],
            pod_level=self["PodLevelResources"],
            pod_level_resizes=self["InPlacePodLevelResourcesVerticalScaling"],
        )

    def without_effect(self) -> list[str]:
        """The gates that were set by name and change nothing in Berth."""
        return sorted(name for name in self.settings if name not in HONOURED and name not in _SWITCHES)

    def warnings(self) -> Iterator[str]:
        """A lock only warns, or an upgrade of the cluster would stop a scheduler that was running well."""
        for name, value in sorted(self.settings.items()):
            stage = self._stages.get(name, _OFF)
            if stage.locked and value != stage.default and self.minor >= _REFERENCE_MINOR:
                yield f"Kubernetes 1.{self.minor} has the feature gate {name} locked to {str(stage.default).lower()}"
        yield from (f"the feature gate {name} has no effect in Berth" for name in self.without_effect())
