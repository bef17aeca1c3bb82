import json

from tests.integration.support import namespace, wait_bound, wait_event, wait_for, wait_pending
from tests.integration.test_batch import FAST, with_crds
from tests.shapes import GPU
from tests.sharing.cluster import config, gang, job, jobs, nodes, team

__all__ = ["with_crds"]
FLAGS = [*FAST, "--leader-elect-retry-period=500ms"]
HISTORY = "/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3Dberth-fair-share"


def test_the_next_leader_keeps_a_reservation_and_evicts_what_overstays_in_it(with_crds):
    plane, api, _ = with_crds()
    running = job("a", 4, "n0", 3600), job("b", 4, "n1", 3600)
    api.create_all([*nodes(2), *running, *gang("g", 2)])
    own = config(Backfill={"reserveAfter": "0s"})
    leader = plane.start_berth(own, FLAGS)
    wait_pending(api, "g0", "expected to start by")
    ahead = api.create(job("ahead", 1, limit=7200))
    wait_pending(api, ahead, "reserved for gang default/g")
    filler = api.create(job("filler", 1, annotations={"berth/max-runtime": "3s"}))
    assert wait_bound(api, filler)
    leader.kill()
    assert api.get(filler)["metadata"]["annotations"]["berth/backfilled-for"] == "3s"

    plane.start_berth(own, FLAGS)
    assert "has run past that" in wait_event(api, "filler", "BackfillOverstayed")["note"]
    for each in running:
        api.delete(each)
    assert all(wait_bound(api, name) for name in ("g0", "g1"))
    assert "nodeName" not in api.get(ahead)["spec"]


def test_past_use_outlives_the_leader(with_crds):
    plane, api, _ = with_crds()
    busy = jobs("a", 8, on="n0")
    api.create_all([*map(namespace, "abc"), *nodes(1), team("a"), team("b"), team("c", parent="gone"), *busy])
    own = config(FairShare={"halfLife": "20s"})
    leader = plane.start_berth(own, FLAGS)

    def past_gpus():
        stored = [json.loads(each["data"]["usage.json"]) for each in api.items(HISTORY)]
        return stored[0]["namespaces"].get("a", {}).get(GPU, 0) if stored else 0

    wait_for(lambda: past_gpus() > 0.5)
    assert "no ElasticQuota in the namespace 'gone'" in wait_event(api, "c", "InvalidTeam")["note"]
    leader.kill()
    for each in busy:
        api.delete(each)
    older, younger = api.create(job("older", 8, namespace="a", limit=60)), api.create(job("younger", 8, namespace="b"))
    plane.start_berth(own, FLAGS)
    assert wait_bound(api, younger)
    wait_pending(api, older, f"Insufficient {GPU}")


def test_a_quota_gives_its_reason_and_a_broken_gang_its_event(with_crds):
    plane, api, _ = with_crds()
    group, lost, survivor = gang("g", 2)
    api.create_all([*nodes(3), team("default", most=16), group, lost, survivor])
    plane.start_berth(config(Coscheduling={"brokenGangGraceSeconds": 1}))
    assert wait_bound(api, lost) and wait_bound(api, survivor)
    over = api.create(job("over", 9))
    wait_pending(api, over, "its quota holds it")
    assert api.get(over)["status"]["conditions"][0]["reason"] == "QuotaExceeded"
    api.delete(lost)
    assert "fewer than its 2 members" in wait_event(api, "g1", "GangBroken")["note"]
