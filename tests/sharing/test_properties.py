"""Seeded clusters with every policy on, in which an evicted job comes back as its controller would make it."""

from random import Random

import pytest

from scheduler.batch.quotas import quotas_of
from scheduler.objects.membership import GROUP_LABEL
from tests.shapes import GPU
from tests.sharing.cluster import HOUR, GpuCluster, config, gang, job, nodes, team


class Busy(GpuCluster):
    made = 0

    def submit(self, rng, teams, priorities=(0,), limits=(0,)):
        self.made += 1
        more = {"namespace": rng.choice(teams), "cpu": rng.choice([0, 1, 8, 30]), "priority": rng.choice(priorities)}
        name, more["limit"] = f"j{self.made}-", rng.choice(limits)
        size, gpus = rng.choice([1, 1, 1, 1, 2, 3]), rng.choice([0, 1, 1, 2, 4, 8])
        return self.add(*(gang(name, size, gpus, **more) if size > 1 else [job(name, gpus, **more)]))

    def come_to_rest(self):
        """Returns the number of evictions."""
        before, quiet = len(self.evicted), 0
        for _ in range(100):
            leaving = [n for n in dict.fromkeys(self.advance(11).evicted) if ("Pod", n) in self.objects]
            for name in leaving:
                old, self.made = self.objects["Pod", name], self.made + 1
                meta = {key: old["metadata"][key] for key in ("namespace", "labels")} | {"name": f"r{self.made}"}
                spec = {key: value for key, value in old["spec"].items() if key != "nodeName"}
                self.delete(name).add({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec})
            if (quiet := 0 if leaving else quiet + 1) == 3:
                return len(self.evicted) - before
        raise AssertionError("the evictions never end")

    def check(self):
        quotas, pods = quotas_of(self.cluster), [self.objects["Pod", name] for name in self.running()]
        assert min(self.cluster.resources[r].free.min() for r in (GPU, "cpu")) >= 0
        for name, quota in quotas.by_team.items():
            assert quotas.used_below(name, GPU) <= quota.max.get(GPU, 10**6)
        groups = [each["metadata"]["labels"].get(GROUP_LABEL) for each in pods]
        for name in filter(None, groups):
            assert groups.count(name) == self.objects["PodGroup", name]["spec"]["minMember"]
        assert not (self.cluster.holds.pods or self.cluster.doomed)


def random_teams(rng):
    names, made = "abcde"[: rng.randint(2, 5)], []
    for i, name in enumerate(names):
        parent = rng.choice([None, rng.choice(names[:i]) if i else None])
        made.append(
            team(name, rng.choice([0, 0, 0, 4]), rng.choice([None, None, 12]), rng.choice([1, 1, 2, 3]), parent)
        )
        made[-1]["spec"]["min"] |= rng.choice([{}, {}, {"cpu": "16"}])
    return names, made


@pytest.mark.parametrize("seed", range(40))
def test_evictions_come_to_an_end(seed):
    rng = Random(seed)
    names, teams = random_teams(rng)
    args = {"FairShare": {"minRuntime": "0s", "halfLife": "0s"}, "Backfill": {"reserveAfter": rng.choice(["0s", "9h"])}}
    cluster, priorities = Busy(*nodes(rng.randint(1, 4)), *teams, config=config(**args)), rng.choice([[0], [0, 0, 1]])
    for name in names:  # Each team finds the cluster as the earlier ones have filled it.
        for _ in range(rng.randint(3, 12)):
            cluster.submit(rng, [name], priorities)
        cluster.come_to_rest()
        cluster.check()
    assert cluster.advance(HOUR).come_to_rest() == 0


@pytest.mark.parametrize("seed", range(30))
def test_a_reservation_keeps_its_word_and_nothing_that_could_start_sleeps(seed):
    rng = Random(seed)
    args = {"Backfill": {"reserveAfter": rng.choice(["0s", "20m"]), "reservations": rng.choice([1, 1, 3])}}
    cluster = Busy(*nodes(3), config=config(**args))
    limits, promised, ends = rng.choice([[600, HOUR, 3 * HOUR], [0, 600, HOUR]]), {}, {}
    for step in range(200):
        if step < 40:
            cluster.submit(rng, ["default"], limits=limits)
        now = cluster.clock.wall() + 600
        for name in [name for name in cluster.running() if ends[name.partition("-")[0]] <= now]:
            cluster.delete(name)
        cluster.advance(600).check()
        for name in cluster.running():
            limit = cluster.objects["Pod", name]["spec"].get("activeDeadlineSeconds", 2 * HOUR)
            ends.setdefault(name.partition("-")[0], now + rng.choice([limit, limit, 600]))
        for reservation in cluster.engine.queue.reserving:
            if not reservation.unlimited:
                promised.setdefault(reservation.pods[0].name, reservation.start)
        assert [name for name, by in promised.items() if by < now and name in cluster.messages] == []
        if step % 5 == 0:
            running, queue = cluster.running(), cluster.engine.queue
            # A holder's new plan may be another that is as good, and so let others in.
            queue.wake_parked(queue.parking.since.keys() - queue.reserving.values(), "ForceActivate")
            assert cluster.advance(0).running() == running
        if step >= 40 and not cluster.running():
            break
    assert (cluster.names(), cluster.reserved(), cluster.evicted) == ([], {}, [])
