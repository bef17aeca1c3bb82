import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.formats.durations import format_duration, parse_duration
from scheduler.framework.gates import HONOURED, MINORS, GateError, Gates


def test_a_gate_set_by_name_wins_over_its_stage():
    gates = Gates.parse("DRADeviceTaints=false, AllAlpha=true,kube:AllBeta=false,")
    assert not gates["DRADeviceTaints"]
    assert gates["DRAExtendedResource"]
    assert not gates["PodLevelResources"]
    assert gates["DynamicResourceAllocation"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("PodSchedulingReadiness=false", "locked to true"),
        ("DRADeviceTaints", "NAME=true"),
        ("DRADeviceTaints=yes", "NAME=true"),
    ],
)
def test_a_bad_setting_is_refused(text, words):
    with pytest.raises(GateError, match=words):
        Gates.parse(text)


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("NominatedNodeNameForExpectation", 35),
        ("DRADeviceTaints", 36),
        ("DRAPartitionableDevices", 36),
        ("DRAConsumableCapacity", 36),
        ("DRADeviceBindingConditions", 36),
        ("DRAExtendedResource", 36),
        ("InPlacePodLevelResourcesVerticalScaling", 36),
        ("NodeDeclaredFeatures", 36),
        ("StorageCapacityScoring", 37),
        ("VolumeLimitScaling", 37),
    ],
)
def test_a_default_follows_the_server(name, first):
    assert [minor for minor in MINORS if Gates().for_server(minor)[name]] == list(range(first, 38))
    assert not Gates()[name]


def test_an_unknown_server_is_taken_for_1_34_and_one_out_of_range_for_the_nearest():
    assert [Gates().minor, Gates().for_server(12).minor, Gates().for_server(41).minor] == [34, 30, 37]


@pytest.mark.parametrize("value", [False, True])
def test_a_setting_holds_on_every_server(value):
    for name in HONOURED:
        assert {Gates({name: value}).for_server(minor)[name] for minor in MINORS} == {value}


def test_a_stage_is_that_of_the_server():
    alpha, no_beta = Gates.parse("AllAlpha=true"), Gates.parse("AllBeta=false")
    assert [alpha.for_server(minor)["NodeDeclaredFeatures"] for minor in (34, 35)] == [False, True]
    assert [no_beta.for_server(minor)["DRADeviceTaints"] for minor in (36, 37)] == [False, True]


def test_a_setting_that_the_server_has_locked_is_warned_of():
    gates = Gates.parse("DynamicResourceAllocation=false")
    assert list(gates.for_server(34).warnings()) == []
    assert list(gates.for_server(35).warnings()) == [
        "Kubernetes 1.35 has the feature gate DynamicResourceAllocation locked to true"
    ]


def test_gates_of_other_versions_are_accepted():
    gates = Gates.parse("AppArmor=true,SidecarContainers=false,OpportunisticBatching=false,CompositePodGroup=true")
    assert gates.without_effect() == ["AppArmor", "CompositePodGroup", "OpportunisticBatching", "SidecarContainers"]


def test_gates_that_change_nothing_are_listed():
    assert Gates.parse("NodeSwap=true,DRADeviceTaints=true").without_effect() == ["NodeSwap"]


@pytest.mark.parametrize(
    ("text", "written"), [("0.5m", "30s"), ("1500ms", "1.5s"), ("90m", "1h30m0s"), ("0", "0s"), ("-.1s", "-100ms")]
)
def test_a_duration_is_written_as_kube_scheduler_writes_it(text, written):
    assert format_duration(parse_duration(text)) == written


@pytest.mark.parametrize("text", ["", "15", "s", "1d", "1 s", "1.2.3s", "9999999h"])
def test_what_is_no_duration_is_refused_by_name(text):
    with pytest.raises(ValueError, match=repr(text)):
        parse_duration(text)


@settings(derandomize=True, database=None)
@given(st.integers(-(10**14), 10**14))
def test_a_written_duration_is_read_back(nanoseconds):
    assert parse_duration(format_duration(nanoseconds / 10**9)) == nanoseconds / 10**9
