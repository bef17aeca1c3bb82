import pytest
from structlog.testing import capture_logs

from scheduler.config.load import resolve_config
from scheduler.daemon.rival_writers import MOST_REPEATS, PAUSE_SECONDS, PEACE_SECONDS, Disputes
from scheduler.framework.gates import Gates
from scheduler.kube.rights import rights_to_write
from scheduler.objects.quotas import ELASTIC_QUOTA
from scheduler.plugins.registry import builtin_plugins
from tests.batch.scenes import CONFIG

WRITES_BEFORE_YIELDING = MOST_REPEATS + 1


@pytest.fixture
def disputes():
    return Disputes(ELASTIC_QUOTA)


def writes(disputes, wanted_at, seconds, uid="a"):
    """The times of the writes to an object whose status is wrong at every look."""
    seen = {"metadata": {"uid": uid, "name": uid}}
    return [now for now in seconds if disputes.allows(seen, wanted_at(now), wanted_at(now), now)]


def test_writes_that_are_undone_end_and_the_log_says_so_once(disputes):
    with capture_logs() as lines:
        for uid in "ab":
            assert len(writes(disputes, lambda now: {"used": 1}, range(10_000), uid)) == WRITES_BEFORE_YIELDING
    assert [line["first"] for line in lines] == ["a"]


def test_a_later_time_in_a_condition_is_no_news(disputes):
    def wanted(now):
        return {"conditions": [{"type": "Scheduled", "lastTransitionTime": now}]}

    assert len(writes(disputes, wanted, range(10_000))) == WRITES_BEFORE_YIELDING


def test_changes_are_all_written_while_nobody_undoes_them(disputes):
    assert len(writes(disputes, lambda now: {"used": now % 2}, range(100))) == 100


def test_changes_to_a_disputed_object_are_written_seldom_until_the_other_writer_is_gone(disputes):
    last = writes(disputes, lambda now: {"used": -1}, range(10))[-1]
    later = writes(disputes, lambda now: {"used": now}, range(10, 1000))
    assert later[:2] == [last + PAUSE_SECONDS, last + 2 * PAUSE_SECONDS]
    assert set(later) >= set(range(10 + int(PEACE_SECONDS), 1000))


def test_a_stray_write_now_and_then_is_always_corrected(disputes):
    seconds = range(0, 20_000, int(PEACE_SECONDS) + 1)
    assert writes(disputes, lambda now: {"used": 1}, seconds) == list(seconds)


def test_a_write_that_has_failed_is_repeated(disputes):
    for now in range(10):
        assert writes(disputes, lambda now: {"used": 1}, [now]) == [now]
        disputes.forget(["a"])


@pytest.mark.parametrize(("plugin", "needed"), [("Coscheduling", "elasticquotas"), ("CapacityScheduling", "podgroups")])
def test_a_status_that_is_left_to_another_writer_needs_no_right(plugin, needed):
    profile = CONFIG["profiles"][0] | {"pluginConfig": [{"name": plugin, "args": {"writeStatus": False}}]}
    rights = rights_to_write(resolve_config({"profiles": [profile]}, builtin_plugins(), Gates.parse("")))
    assert {right.resource for right in rights if right.group.startswith("scheduling.")} == {needed}
