import gc
import weakref

import pytest

from scheduler.daemon import garbage

pytestmark = pytest.mark.skipif(not gc.get_threshold()[2], reason="this Python collects in increments")


class Cycle:
    def __init__(self):
        self.me = self


@pytest.fixture(autouse=True)
def never_by_itself():
    thresholds = gc.get_threshold()
    gc.collect(), gc.set_threshold(0)
    yield
    gc.enable(), gc.set_threshold(*thresholds)


def test_young_garbage_goes_at_the_next_call_unless_the_collector_is_off():
    young = weakref.ref(Cycle())
    gc.disable(), garbage.collect_when_due()
    assert young() is not None
    gc.enable(), garbage.collect_when_due()
    assert young() is None


def test_old_garbage_goes_after_a_number_of_calls(monkeypatch):
    monkeypatch.setattr(garbage, "_YOUNG_PER_FULL", 3)
    old = weakref.ref(kept := Cycle())
    garbage.collect_when_due()
    del kept
    assert [garbage.collect_when_due() or old() is None for _ in range(3)] == [False, False, True]
