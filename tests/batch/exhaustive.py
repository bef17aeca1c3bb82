"""Small seeded clusters with one gang each, and whether any order and choice of nodes would start it."""

from collections import Counter
from random import Random
from typing import NamedTuple

from scheduler.testing import node, pod
from tests.batch.scenes import batch, placed, pod_group
from tests.shapes import GPU, HOST, ZONE, apart, near, spread, term


class Host(NamedTuple):
    name: str
    zone: str
    cpu: int
    gpu: int


class Member(NamedTuple):
    app: str
    cpu: int
    gpu: int
    wish: str
    """near or apart, by zone or host, from `other`; or spread, of its own app by zone; or one zone; or nothing."""
    key: str
    other: str


class Case(NamedTuple):
    hosts: list[Host]
    members: list[Member]
    least: int
    one_zone: bool


def make_case(seed):
    """Nodes are cut to about what the gang needs, since a roomy cluster is no test."""
    rng = Random(seed)
    members = []
    for app in "xyz"[: rng.randint(1, 3)]:
        wish = rng.choice(["", "", "", "near", "near", "apart", "spread", "zone"])
        role = Member(app, 0, rng.choice([0, 0, 1, 2]), wish, rng.choice([ZONE, ZONE, HOST]), rng.choice(["x", app]))
        cpu, varied = rng.randint(1, 6), rng.random() < 0.4
        members += [role._replace(cpu=rng.randint(1, 6) if varied else cpu) for _ in range(rng.randint(1, 3))]
    rng.shuffle(members := members[:8])
    count = rng.randint(2, 6)
    mean = round(sum(each.cpu for each in members) * rng.choice([1, 1.2, 1.6, 2.5]) / count)
    hosts = [
        Host(f"n{i}", rng.choice("abc"), max(1, mean + rng.randint(-2, 3)), rng.choice([0, 2, 4, 4]))
        for i in range(count)
    ]
    return Case(hosts, members, max(1, len(members) - rng.choice([0, 0, 0, 1, 2])), rng.random() < 0.2)


def make_snug_case(seed):
    """Members of mixed sizes, on nodes that some sharing out of them fills all but exactly."""
    rng = Random(seed)
    members = [
        Member("x", rng.randint(1, 9), rng.choice([0, 0, 1, 2, 4]), "", "", "") for _ in range(rng.randint(4, 9))
    ]
    shares = [[] for _ in range(rng.randint(2, 5))]
    for member in members:
        rng.choice(shares).append(member)
    hosts = [
        Host(f"n{i}", "a", sum(m.cpu for m in own) + rng.randint(0, 1), sum(m.gpu for m in own) + rng.randint(0, 2))
        for i, own in enumerate(shares)
    ]
    return Case(hosts, members, len(members), False)


def allows(case, member, host, chosen):
    """Kubernetes' rules, written out anew. `chosen` are the members so far, each with its host."""

    def together(key, other):
        return other.zone == host.zone if key == ZONE else other is host

    here = [each for each, there in chosen if there is host] + [member]
    if sum(each.cpu for each in here) > host.cpu or sum(each.gpu for each in here) > host.gpu:
        return False
    if case.one_zone and chosen and chosen[0][1].zone != host.zone:
        return False
    if any(each.wish == "apart" and each.other == member.app and together(each.key, there) for each, there in chosen):
        return False
    peers = [there for each, there in chosen if each.app == member.other]
    beside = any(together(member.key, there) for there in peers)
    by_zone = Counter(there.zone for each, there in chosen if each.app == member.app)
    return {
        "": True,
        "near": beside or (not peers and member.other == member.app),
        "apart": not beside,
        "spread": by_zone[host.zone] == min(by_zone[each.zone] for each in case.hosts),
        "zone": host.zone == "a",
    }[member.wish]


def can_start(case):
    seen = set()

    def search(chosen, left):
        if len(chosen) == case.least:
            return True
        if (state := tuple(sorted(chosen))) in seen:
            return False
        seen.add(state)
        return any(
            search([*chosen, (member, host)], left[:i] + left[i + 1 :])
            for i, member in enumerate(left)
            for host in case.hosts
            if allows(case, member, host, chosen)
        )

    return search([], case.members)


def starts(case):
    def as_pod(i, member):
        spec = {
            "": {},
            "near": {"affinity": near(term(member.other, member.key))},
            "apart": {"affinity": apart(term(member.other, member.key))},
            "spread": {"topologySpreadConstraints": spread(member.app)},
            "zone": {"nodeSelector": {ZONE: "a"}},
        }[member.wish]
        labels = {"scheduling.x-k8s.io/pod-group": "g", "app": member.app}
        return pod(f"g{i}", {"cpu": str(member.cpu), GPU: str(member.gpu)}, labels, **spec)

    nodes = [node(each.name, {"cpu": str(each.cpu), GPU: str(each.gpu)}, {ZONE: each.zone}) for each in case.hosts]
    group = pod_group("g", case.least, topology_key=ZONE * case.one_zone)
    cluster = batch(*nodes, group, *(as_pod(*each) for each in enumerate(case.members))).run()
    return len(placed(cluster, "g")) >= case.least


def tally(make, seeds):
    """By whether a placement exists and whether Berth found one."""
    return Counter((can_start(case), starts(case)) for case in map(make, seeds))


if __name__ == "__main__":
    for make, count in (make_case, 3000), (make_snug_case, 1000):
        found = tally(make, range(count))
        placeable, missed = found[True, True] + found[True, False], found[True, False]
        print(
            f"{make.__name__}: {placeable} of {count} can start; {missed} missed; {found[False, True]} wrongly started"
        )
