"""Feature gates. Berth accepts all of kube-scheduler's, so that one list can serve a whole control plane."""

from __future__ import annotations

from collections.abc import Mapping

from scheduler.formats.nearest import did_you_mean
from scheduler.framework import gate_names

# Later than 1.34. An API server stores a toleration with Gt or Lt only when its own gate is on, so it is safe to honour
# one by default.
_NEWER = {"TaintTolerationComparisonOperators": True}
_LOCKED = dict.fromkeys(gate_names.LOCKED_ON.split(), True) | dict.fromkeys(gate_names.LOCKED_OFF.split(), False)
_STAGES = {"AllAlpha": gate_names.ALPHA.split(), "AllBeta": (gate_names.BETA_ON + gate_names.BETA_OFF).split()}
_DEFAULTS = {
    **dict.fromkeys((gate_names.ALPHA + gate_names.BETA_OFF + gate_names.OTHER_OFF).split(), False),
    **dict.fromkeys((gate_names.BETA_ON + gate_names.OTHER_ON).split(), True),
    **_LOCKED,
    **_NEWER,
}
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}

HONOURED = frozenset(
    {
        "DRAAdminAccess",
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
        "DRAPrioritizedList",
        "DRAResourceClaimDeviceStatus",
        "DRASchedulerFilterTimeout",
        "DynamicResourceAllocation",
        "InPlacePodVerticalScaling",
        "MatchLabelKeysInPodTopologySpread",
        "PodLevelResources",
        "StorageCapacityScoring",
        "TaintTolerationComparisonOperators",
    }
)
"""The gates that change what Berth does."""


class GateError(ValueError):
    """Its text is for the user."""


class Gates:
    """Which features are on: `gates["DRADeviceTaints"]`. `Gates()` has the defaults."""

    def __init__(self, settings: Mapping[str, bool] | None = None) -> None:
        self.settings = dict(settings or {})
        """Only what was asked for."""
        self._values = dict(_DEFAULTS)
        for stage, names in _STAGES.items():
            if stage in self.settings:
                self._values.update(dict.fromkeys(names, self.settings[stage]))
        for name, value in self.settings.items():
            if name in _STAGES:
                continue
            if name not in _DEFAULTS:
                raise GateError(f"there is no feature gate {name!r}{did_you_mean(name, [*_DEFAULTS, *_STAGES])}")
            if _LOCKED.get(name, value) != value:
                raise GateError(f"the feature gate {name} is locked to {str(not value).lower()}")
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
        return f"Gates({self.settings})"

    def without_effect(self) -> list[str]:
        """The gates that were set by name and change nothing in Berth."""
        return sorted(name for name in self.settings if name not in HONOURED and name not in _STAGES)
