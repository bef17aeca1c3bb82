import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.formats.durations import format_duration, parse_duration
from scheduler.framework.gates import GateError, Gates


def test_a_gate_set_by_name_wins_over_its_stage():
    gates = Gates.parse("DRADeviceTaints=false, AllAlpha=true,kube:AllBeta=false,")
    assert not gates["DRADeviceTaints"]
    assert gates["DRAExtendedResource"]
    assert not gates["PodLevelResources"]
    assert gates["DynamicResourceAllocation"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SidecarContainers=false", "locked to true"),
        ("DRADeviceTaints", "NAME=true"),
        ("DRADeviceTaints=yes", "NAME=true"),
    ],
)
def test_a_bad_setting_is_refused(text, words):
    with pytest.raises(GateError, match=words):
        Gates.parse(text)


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
