import asyncio
import random
from dataclasses import replace

import pytest

from scheduler.kube.client import PAGE_SIZE
from scheduler.kube.informer import WatchTiming
from scheduler.kube.informers import Informers
from scheduler.kube.throttled_log import ThrottledLog
from scheduler.objects.meta import Kind, Object
from tests.kube.fake_server import failure, until

PODS = Kind("v1", "Pod", "pods", Object, namespaced=True)
THINGS = Kind("example.com/v1", "Thing", "things", Object, optional=True)
QUICK = WatchTiming(first_retry=0.01, longest_retry=0.05, look_for_custom_kind=0.02)


class Recorder:
    def __init__(self):
        self.names, self.log, self.current = {}, [], []
        self.mirror = None

    def apply(self, kind, obj, raw):
        if obj.key == "explosive":
            raise RuntimeError("boom")
        self.names[obj.metadata.uid] = obj.key
        self.log.append(f"apply {obj.key}")
        self.current.append(self.mirror.current())

    def delete(self, kind, uid):
        self.log.append(f"delete {self.names.pop(uid, uid)}")

    def unreadable(self, kind, raw, error):
        self.log.append(f"unreadable {type(error).__name__}")


@pytest.fixture
def follow(server, background):
    def start(*kinds, timing=QUICK, **options):
        sink = Recorder()
        sink.mirror = Informers(
            server.client(), kinds, sink, throttled_log=ThrottledLog(), rng=random.Random(0), timing=timing, **options
        )
        background(sink.mirror.run())
        return sink, sink.mirror

    return start


def named(name, **meta):
    return {"metadata": {"name": name, **meta}}


async def test_it_lists_and_then_follows_changes(server, follow):
    server.put("pods", named("a"))
    sink, mirror = follow(PODS)
    assert mirror.unsynced() == ["pods"]
    await mirror.until_current()
    server.put("pods", named("b"))
    server.remove("pods", "a")
    await until(lambda: len(sink.log) == 3)
    assert sink.log == ["apply a", "apply b", "delete a"]


async def test_a_watch_that_ends_on_time_is_resumed_without_a_list(server, follow):
    _, mirror = follow(PODS, timing=replace(QUICK, seconds=(1, 1), grace=60))
    await mirror.until_current()
    version = server.put("pods", named("a"))["metadata"]["resourceVersion"]
    await until(lambda: any(call.query["resourceVersion"] == version for call in server.seen("watch")))
    assert len(server.seen("list")) == 1


async def test_a_relist_gives_only_the_differences_with_deletes_first_and_holds_up_deciding(server, follow):
    for name in ("changed", "reborn", "same"):
        server.put("pods", named(name))
    sink, mirror = follow(PODS)
    await until(lambda: server.seen("watch"))
    sink.log.clear()
    server.cut_watches()
    server.remove("pods", "reborn")
    server.put("pods", named("changed", labels={"a": "b"}))
    server.put("pods", named("reborn"))
    server.forget_history()
    await until(lambda: len(sink.log) == 3 and mirror.current())
    assert sink.log == ["delete reborn", "apply changed", "apply reborn"]
    assert not any(sink.current)


async def test_one_object_that_cannot_be_read_or_applied_costs_only_itself(server, follow):
    for obj in (named("garbled", labels=7), named("explosive"), named("fine")):
        server.put("pods", obj)
    sink, mirror = follow(PODS)
    await mirror.until_current()
    uid = server.put("pods", named("garbled", labels=8))["metadata"]["uid"]
    server.remove("pods", "garbled")
    await until(lambda: len(sink.log) == 5)
    garbled = "unreadable ValidationError"
    assert sink.log == [garbled, "unreadable RuntimeError", "apply fine", garbled, f"delete {uid}"]


async def test_a_silent_watch_is_replaced(server, follow):
    server.muted.add("pods")
    sink, mirror = follow(PODS, timing=replace(QUICK, seconds=(1, 1), grace=0.05))
    await mirror.until_current()
    server.put("pods", named("a"))
    await until(lambda: sink.log)
    assert len(server.seen("list")) >= 2


async def test_a_doubt_is_not_over_until_what_a_lagging_watch_withholds_has_been_applied(server, follow):
    server.muted.add("pods")
    sink, mirror = follow(PODS)
    await until(lambda: server.seen("watch"))
    server.put("pods", named("a"))
    mirror.doubt()
    await mirror.until_current()
    assert sink.log == ["apply a"]


async def test_a_doubt_during_a_list_asks_for_another(server, follow):
    def doubt_once(call):
        if len(server.calls) == 1:
            mirror.doubt()

    server.fault = doubt_once
    _, mirror = follow(PODS)
    await mirror.until_current()
    assert len(server.seen("list")) == 2


@pytest.mark.parametrize("trouble", ["none", "lagging", "expired"])
async def test_a_large_kind_catches_up_by_its_watch_if_it_can_and_otherwise_by_a_list(server, follow, trouble):
    for i in range(PAGE_SIZE + 1):
        server.put("pods", named(f"p{i}"))
    sink, mirror = follow(PODS)
    await until(lambda: server.seen("watch"))
    mirror.informers[0]._list_seconds = 0.1 if trouble == "lagging" else 60
    server.calls.clear()
    server.cut_watches()
    server.put("pods", named("late"))
    if trouble == "lagging":
        server.muted.add("pods")
    if trouble == "expired":
        server.forget_history()
    mirror.doubt()
    await mirror.until_current()
    assert sink.log[-1] == "apply late"
    assert any(call.query["limit"] != "1" for call in server.seen("list")) == (trouble != "none")


async def test_an_optional_kind_may_come_and_go(server, follow):
    server.custom.add("things")
    server.absent.add("things")
    sink, mirror = follow(THINGS)
    await mirror.until_current()
    server.put("things", named("a"))
    server.absent.clear()
    await until(lambda: server.seen("watch"))
    server.absent.add("things")
    server.cut_watches()
    await until(lambda: len(sink.log) == 2 and mirror.current())
    assert sink.log == ["apply a", "delete a"]


async def test_a_missing_right_is_named_until_it_is_granted(server, follow):
    server.custom.add("things")
    server.fault = lambda call: failure(403) if call.verb == "list" else None
    _, mirror = follow(THINGS)
    assert await until(mirror.missing_rights) == ["list things.example.com"]
    assert not mirror.current()
    server.fault = lambda call: None
    await mirror.until_current()
    assert mirror.missing_rights() == []


@pytest.mark.parametrize(("broken", "goes_on"), [("things", True), ("pods", False)])
async def test_deciding_goes_on_without_news_of_a_lesser_kind_but_never_without_news_of_pods(
    server, follow, broken, goes_on
):
    _, mirror = follow(PODS, THINGS, patience=0.05)
    await mirror.until_current()
    server.fault = lambda call: failure(500) if call.plural == broken else None
    mirror.doubt()
    await until(lambda: sum(informer.behind_since is None for informer in mirror.informers) == 1)
    await asyncio.sleep(0.06)
    assert mirror.current() is goes_on
    assert max(mirror.lags().values()) >= 0.05


async def test_a_kind_that_is_only_beside_another_is_followed_as_soon_as_that_appears(server, follow):
    server.custom.add("things")
    server.absent.add("things")
    server.put("others", named("a"))
    others = Kind("v1", "Other", "others", Object, only_beside=[THINGS])
    sink, mirror = follow(others, timing=replace(QUICK, look_for_built_in_kind=3600))
    await mirror.until_current()
    assert not server.seen("list", "others")
    server.absent.clear()
    await until(lambda: sink.log == ["apply a"])
