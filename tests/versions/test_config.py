"""What a configuration may have depends on the server's version, and on none until that is known."""

import pytest

from scheduler.config.load import ConfigError, resolve_config
from scheduler.framework.gates import MINORS, Gates
from scheduler.framework.spec import Point
from scheduler.plugins.registry import builtin_plugins
from tests.config.cases import args, named, plugins

SHAPE = args("VolumeBinding", shape=[{"utilization": 0, "score": 0}])


def resolve(document, minor=None, gates=""):
    parsed = Gates.parse(gates)
    return resolve_config(document, builtin_plugins(), parsed if minor is None else parsed.for_server(minor))


def loads(document, minor, gates):
    try:
        resolve(document, minor, gates)
    except ConfigError:
        return False
    return True


@pytest.mark.parametrize(
    ("document", "gates", "first", "last"),
    [
        (args("DynamicResources", bindingTimeout="90s"), "", 36, 37),
        (args("DynamicResources", bindingTimeout="90s"), "DRADeviceBindingConditions=true", 35, 37),
        (plugins(score={"enabled": [{"name": "DynamicResources", "weight": 3}]}), "", 35, 37),
        (plugins(multiPoint={"enabled": named("NodeDeclaredFeatures")}), "", 35, 37),
        (plugins(placementGenerate={}, placementScore={"disabled": named("*")}), "", 36, 37),
        (plugins(podGroupPostFilter={}), "", 37, 37),
        (SHAPE, "", 37, 37),
        (SHAPE, "VolumeCapacityPriority=true,StorageCapacityScoring=false", 30, 32),
        (plugins(filter={"enabled": named("EBSLimits")}), "", 30, 31),
        (args("GCEPDLimits"), "", 30, 31),
    ],
)
def test_it_loads_on_the_versions_that_have_it_and_with_a_warning_before_the_server_is_known(
    document, gates, first, last
):
    assert [minor for minor in MINORS if loads(document, minor, gates)] == list(range(first, last + 1))
    versions = f"1.{last} or earlier" if first == 30 else f"1.{first} or later"
    assert f"only on Kubernetes {versions}" in "\n".join(resolve(document, None, gates).warnings)


@pytest.mark.parametrize("minor", [None, 37])
@pytest.mark.parametrize(
    ("document", "gates", "words"),
    [
        (plugins(multiPoint={"enabled": named("GangScheduling")}), "", "GenericWorkload, which Berth lacks"),
        (plugins(multiPoint={"enabled": named("PodGroupPodsCount")}), "", "TopologyAwareWorkloadScheduling"),
        (plugins(filter={"enabled": named("DeferredPodScheduling")}), "", "VerticalScalingSchedulerPreemption"),
        (plugins(placementScore={"enabled": named("NodeResourcesFit")}), "", "TopologyAwareWorkloadScheduling"),
        (plugins(podGroupPostFilter={"enabled": named("DefaultPreemption")}), "", "GenericWorkload"),
        (args("DynamicResources", bindingTimeout="999ms"), "", "1s or more"),
        (args("DynamicResources", bindingTimeout=""), "", "bindingTimeout"),
        (args("DynamicResources", bindingTimeout="1m"), "DRADeviceBindingConditions=false", "BindingConditions"),
        (SHAPE, "StorageCapacityScoring=false", "StorageCapacityScoring=true"),
    ],
)
def test_a_refusal_names_the_feature(document, gates, words, minor):
    with pytest.raises(ConfigError, match=words):
        resolve(document, minor, gates)


def test_the_default_profile_is_that_of_the_version():
    def traits(minor):
        (profile,) = resolve({}, minor).profiles
        return (
            profile.weights.get("DynamicResources"),
            "NodeDeclaredFeatures" in profile.plugins[Point.FILTER],
            profile.args["DynamicResources"].binding_timeout,
            bool(profile.args["VolumeBinding"].shape),
        )

    assert traits(None) == traits(30) == traits(34) == (None, False, None, False)
    assert [traits(35), traits(36), traits(37)] == [
        (2, False, None, False),
        (2, True, "10m0s", False),
        (2, True, "10m0s", True),
    ]


@pytest.mark.parametrize("minor", MINORS)
def test_the_defaults_of_a_version_spelt_out_load_on_it_and_before_the_server_is_known(minor):
    config = resolve({}, minor)
    again = resolve(config.as_document(), minor)
    assert (again.profiles, again.warnings) == (config.profiles, ())
    assert resolve(config.as_document()).profiles[0].plugins[Point.FILTER] == config.profiles[0].plugins[Point.FILTER]
