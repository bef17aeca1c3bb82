"""Extenders on a real cluster, with kube-scheduler on the same HTTP server as the reference."""

import json
import re
import threading

import pytest

from tests.extenders.server import HANG_UP, ExtenderServer, evicting
from tests.integration.support import (
    events,
    free_port,
    node,
    pending_message,
    pod,
    priority_class,
    wait_bound,
    wait_for,
    wait_pending,
)

CARD, SPARE, DEAD = "example.com/card", "example.com/spare", "example.com/dead"
PROFILE = {"profiles": [{"schedulerName": "berth"}], "podInitialBackoffSeconds": 60, "podMaxBackoffSeconds": 60}


@pytest.fixture
def server():
    with ExtenderServer() as server:
        yield server


def bind(api, call):
    binding = {"metadata": {"name": call.pod, "uid": call.body["PodUID"]}, "target": {"name": call.body["Node"]}}
    api.request("POST", f"/api/v1/namespaces/default/pods/{call.pod}/binding", binding)
    return {}


def outcome(api, name):
    """The Pod's node, or its reason, message and nominated node."""
    live = api.wait_for(pod(name), lambda live: live["spec"].get("nodeName") or pending_message(live))
    if node_name := live["spec"].get("nodeName"):
        return node_name
    message = re.sub(r"no new claims to deallocate, |dial tcp \S+ connect: ", "", pending_message(live))
    return live["status"]["conditions"][0]["reason"], message, live["status"].get("nominatedNodeName")


def steady(value):
    """Without what differs between two runs, and with nodes in one order."""
    if isinstance(value, dict):
        passing = ("uid", "UID", "PodUID", "resourceVersion", "creationTimestamp", "time")
        return {key: steady(item) for key, item in value.items() if key not in passing}
    return sorted(map(steady, value), key=json.dumps) if isinstance(value, list) else value


def first_calls(server):
    """kube-scheduler tries a rejected Pod again at once, so later calls are left out."""
    return {(call.pod, call.verb): steady(call.body) for call in reversed(server.calls)}


def with_each_scheduler(plane, server, scene):
    """What `scene(start)` gives and the calls that it causes: under kube-scheduler, then under Berth."""
    for start in (plane.start_kube_scheduler, plane.start_berth):
        yield scene(start), first_calls(server)
        plane.wipe()
        server.calls.clear()


def scores(**by_node):
    return [{"Host": name, "Score": score} for name, score in by_node.items()]


FILTERS = {
    "one": lambda call: call.passing("b", FailedNodes={"a": "no card", "b": "passing wins"}),
    "any-case": lambda call: {key.lower(): value for key, value in call.passing("a", Error=None).items()},
    "reasons": lambda call: call.passing(
        FailedNodes={"a": "no card", "b": "no card"}, FailedAndUnresolvableNodes={"b": "wrong card"}
    ),
    "left-out": lambda call: call.passing(FailedNodes={"a": "no card"}),
    "empty-reply": lambda call: {},
    "names-only": lambda call: {"NodeNames": ["a"]},
    "stranger": lambda call: {"NodeNames": ["elsewhere"]},
    "error": lambda call: call.passing("a", Error="the ledger is locked"),
    "status": lambda call: 500,
    "bind-error": lambda call: call.passing("a"),
    "bind-status": lambda call: call.passing("a"),
}
# The plugins prefer a by 200, for the Pods that ask for it, and c by 300 less than the others.
PRIORITIES = {
    "outvoted": scores(b=6),
    "outvoting": scores(b=7),
    "twice": scores(b=4) * 2,
    "above-ten": [{"host": "c", "score": 50}],
    "no-scores": 500,
}


@pytest.mark.parametrize("cached", [True, False])
def test_filter_prioritize_and_bind_go_as_under_kube_scheduler(plane, api, server, cached):
    def answer(call):
        if call.verb == "filter":
            return FILTERS[call.pod](call) if call.pod in FILTERS else call.passing(*call.nodes)
        if call.verb == "prioritize":
            return PRIORITIES[call.pod]
        return {"bind-error": {"Error": "card is busy"}, "bind-status": 500}.get(call.pod) or bind(api, call)

    server.answer = answer
    nobody = {"urlPrefix": f"http://127.0.0.1:{free_port()}/"}
    extenders = [
        server.section("filter", manages=SPARE, ignorable=True, **nobody),
        server.section("filter", manages=DEAD, urlPrefix=nobody["urlPrefix"] + "dead/"),
        server.section("filter", "prioritize", "bind", manages=CARD, weight=3, nodeCacheCapable=cached),
    ]
    on_a = {"kubernetes.io/hostname": "a"}
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["a"]}]}
    liking = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}}
    init = pod("init", {CARD: "0"})["spec"]["containers"][0] | {"name": "init"}
    pods = [
        *(pod(name, {CARD: "1"}) for name in FILTERS),
        *(pod(name, {CARD: "1"}, affinity=liking) for name in PRIORITIES),
        pod("unmanaged", nodeSelector=on_a),
        pod("zero-in-init", nodeSelector=on_a, initContainers=[init]),
        pod("ignored", {SPARE: "1", CARD: "1"}, nodeSelector=on_a),
        pod("dead", {DEAD: "1"}),
        pod("too-big", {CARD: "1", "cpu": "9"}),
    ]

    def scene(start):
        # So large that the Pods already bound make no difference to a score.
        room, taints = {"cpu": "8", "memory": "1Pi"}, [{"key": "old", "effect": "PreferNoSchedule"}]
        api.create_all([node("a", room), node("b", room), node("c", room, taints=taints), *pods])
        start(PROFILE | {"extenders": extenders})
        return {each["metadata"]["name"]: outcome(api, each["metadata"]["name"]) for each in pods}

    (theirs, their_calls), (ours, our_calls) = with_each_scheduler(plane, server, scene)
    assert [theirs[name] for name in ("one", "outvoting", "above-ten", "ignored")] == ["b", "b", "c", "a"]
    assert ours == theirs
    assert our_calls == their_calls


PREEMPTIONS = {
    "agreed": lambda victims, bystander: evicting(victims),
    "narrowed": lambda victims, bystander: evicting({name: victims[name] for name in victims if name.endswith("-b")}),
    "widened": lambda victims, bystander: evicting({"widened-b": [*victims["widened-b"], bystander]}),
    "vetoed": lambda victims, bystander: {},
    "no-victims": lambda victims, bystander: evicting({"no-victims-a": []}),
    "unknown-victim": lambda victims, bystander: evicting({"unknown-victim-a": ["nobody"]}),
    "unknown-node": lambda victims, bystander: evicting({"elsewhere": ["nobody"]}),
    "broken": lambda victims, bystander: 500,
}


@pytest.mark.parametrize(("cached", "ignorable"), [(True, False), (False, True)])
def test_preempt_goes_as_under_kube_scheduler(plane, api, server, cached, ignorable):
    def answer(call):
        return PREEMPTIONS[call.pod](call.victims, api.get(pod("bystander"))["metadata"]["uid"])

    server.answer = answer
    extender = server.section("preempt", nodeCacheCapable=cached, ignorable=ignorable)

    def scene(start):
        api.create_all([priority_class("middle", 1), priority_class("high", 10)])
        objects = [pod("bystander", nodeName="widened-b")]
        for case in PREEMPTIONS:
            objects += [node(f"{case}-{side}", labels={"case": case}) for side in "ab"]
            objects += [
                pod(f"{case}-low", {"cpu": "4"}, nodeName=f"{case}-a"),
                pod(f"{case}-middle", {"cpu": "4"}, nodeName=f"{case}-b", priorityClassName="middle"),
                pod(case, {"cpu": "4"}, nodeSelector={"case": case}, priorityClassName="high"),
            ]
        api.create_all(objects)
        start(PROFILE | {"extenders": [extender]})
        outcomes = {case: outcome(api, case) for case in PREEMPTIONS}
        expected = sum(bool(nominated) for _, _, nominated in outcomes.values()) + 1
        wait_for(lambda: len(events(api, reason="Preempted")) >= expected, "the evictions")
        evicted = sorted(event["regarding"]["name"] for event in events(api, reason="Preempted"))
        # The message of a nominated Pod moves on as its victims do.
        return {case: each[2] or each for case, each in outcomes.items()}, evicted

    (theirs, their_calls), (ours, our_calls) = with_each_scheduler(plane, server, scene)
    assert (theirs[0]["agreed"], theirs[0]["narrowed"]) == ("agreed-a", "narrowed-b")
    assert ours == theirs
    assert our_calls == their_calls


def test_an_extender_that_counts_at_bind_is_never_overdrawn(api, berth, server):
    free = {"a": 5, "b": 5}

    def answer(call):
        if call.verb == "filter":
            full = {name: "no free card" for name in call.nodes if free[name] <= 0}
            return call.passing(*(name for name in call.nodes if name not in full), FailedNodes=full)
        if call.verb == "prioritize":
            return scores(a=10)
        bind(api, call)
        free[call.body["Node"]] -= 1
        return {}

    server.answer = answer
    api.create_all([node("a"), node("b"), *(pod(f"p{i}", {CARD: "1"}) for i in range(30))])
    berth({"extenders": [server.section("filter", "prioritize", "bind", manages=CARD)]})
    outcomes = [outcome(api, f"p{i}") for i in range(30)]
    assert (outcomes.count("a"), outcomes.count("b"), free) == (5, 5, {"a": 0, "b": 0})


def test_a_hung_extender_holds_up_neither_the_lease_nor_other_pods(api, berth, server):
    server.answer = lambda call: server.released.wait() and call.passing("a")
    api.create_all([node("a"), *(pod(f"p{i}", {CARD: "1"}) for i in range(20))])
    election = {"leaseDuration": "15s", "renewDeadline": "10s", "retryPeriod": "200ms"}
    berth({"extenders": [server.section("filter", manages=CARD, httpTimeout="5m")], "leaderElection": election})
    wait_for(lambda: server.calls, "the first call")
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/berth"
    renewed = api.get(lease)["spec"]["renewTime"]
    api.create_all([node("late"), pod("plain", nodeSelector={"kubernetes.io/hostname": "late"})])
    assert wait_bound(api, "plain") == "late"
    api.wait_for(lease, lambda live: live["spec"]["renewTime"] != renewed)
    assert len(server.calls) == 1
    server.released.set()
    assert {wait_bound(api, f"p{i}") for i in range(20)} == {"a"}


def test_a_bind_whose_reply_is_lost_keeps_its_room_until_it_lands(api, berth, server):
    lost = threading.Event()
    server.answer = lambda call: lost.set() or HANG_UP
    api.create_all([node("a"), pod("first", {CARD: "1", "cpu": "3"})])
    berth({"extenders": [server.section("bind", manages=CARD)]})
    assert lost.wait(60)
    api.create(pod("rival", {"cpu": "3"}))
    wait_pending(api, "rival", "Insufficient cpu")
    bind(api, server.calls[0])
    wait_for(lambda: events(api, "first", "Scheduled"), "the Scheduled Event")
    assert len(server.calls) == 1
    assert not api.get(pod("rival"))["spec"].get("nodeName")


def test_a_missing_certificate_file_stops_the_start(berth, server, tmp_path):
    tls = {"urlPrefix": server.url.replace("http", "https"), "tlsConfig": {"caFile": str(tmp_path / "none.crt")}}
    daemon = berth({"extenders": [server.section("filter", **tls)]})
    wait_for(lambda: not daemon.alive(), "the exit")
    assert daemon.wait() == 1
    assert "none.crt: no such file" in daemon.tail()
    assert "Traceback" not in daemon.tail()
