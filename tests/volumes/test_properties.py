"""The indexes against a slow reading of the rules, node by node, while everything comes and goes."""

import contextlib
import itertools
from random import Random

import pytest

from scheduler.cache.arrays import Rows
from scheduler.cache.transaction import Transaction
from scheduler.cache.validation import validate
from scheduler.engine.work import Bind
from scheduler.framework.failure import Failure
from scheduler.framework.filtering import delta_of
from scheduler.framework.nodes import Nodes
from scheduler.objects.selectors import selector_of
from scheduler.objects.volumes import CLAIM, CSI_NODE, STORAGE_CAPACITY, VOLUME, VOLUME_ATTACHMENT
from scheduler.volumes.claims import claims_of
from scheduler.volumes.stock import choices_of
from tests.harness import World, node
from tests.volumes import builders as make
from tests.volumes.builders import HOST, ZONE, term

NODES, VOLUMES, CLAIMS = [f"n{i}" for i in range(5)], [f"v{i}" for i in range(12)], [f"c{i}" for i in range(10)]
ZONES, SIZES = ["x", "y", "z"], ["1Gi", "2Gi", "3Gi"]


class Churn:
    def __init__(self, seed):
        self.random, self.pick = (random := Random(seed)), random.choice
        self.world = World(make.LOCAL, make.LAZY, make.TRACKED, *(self.node(name) for name in NODES), seed=seed)
        self.world.add(*map(self.volume, VOLUMES), *map(self.claim, CLAIMS))
        self.cluster, self.binding, self.names = self.world.cluster, [], (f"p{i}" for i in itertools.count())

    def node(self, name):
        return node(name, labels={ZONE: self.pick(ZONES)})

    def term(self):
        hosts = term(HOST, *self.random.sample(NODES, self.pick([1, 1, 2])))
        zones = term(ZONE, *self.random.sample(ZONES, self.pick([1, 2])), operator=self.pick(["In", "NotIn"]))
        by_name = {"matchFields": term("metadata.name", self.pick(NODES))["matchExpressions"]}
        return self.pick(
            [hosts, zones, by_name, {"matchExpressions": hosts["matchExpressions"] + zones["matchExpressions"]}]
        )

    def volume(self, name):
        options = {
            "terms": [self.term() for _ in range(self.pick([0, 1, 1, 2]))],
            "of": self.pick(["local", "local", "lazy"]),
        }
        if self.random.random() < 0.1:
            options["claimRef"] = make.reference(self.pick(CLAIMS))
        return make.volume(name, self.pick(SIZES), labels={"tier": self.pick("ab")}, **options)

    def claim(self, name):
        options = self.pick(
            [
                {},
                {},
                {},
                {"selector": {"matchLabels": {"tier": "a"}}},
                {"selector": term("tier", "a", operator="NotIn")},
                {"annotations": make.BOUND, "volumeName": self.pick(VOLUMES)},
            ]
        )
        return make.claim(name, self.pick(SIZES), self.pick(["local", "local", "lazy"]), **options)

    def pod(self, **spec):
        return make.user(next(self.names), *self.random.choices(CLAIMS, k=self.pick([1, 2, 3])), **spec)

    def step(self):
        world, pick = self.world, self.pick
        match self.random.randrange(8):
            case 0 | 1:
                world.add(self.volume(pick(VOLUMES)), self.claim(pick(CLAIMS)))
            case 2:
                report = make.capacity(pick("abcdef"), pick(SIZES), pick(NODES))
                limit, attached = (
                    make.csi_node(pick(NODES), pick([None, 1, 3])),
                    make.attachment(pick(VOLUMES), pick(NODES)),
                )
                world.add(pick([report, limit, attached, self.node(pick(NODES))]))
            case 3:
                kind, name = pick([key for key in world.objects if key[0] not in ("StorageClass", "CSIDriver")])
                world.delete(name, kind)
            case 4:
                world.add(self.pod(nodeName=pick(NODES)), self.node(pick(NODES)))
            case 5 if self.binding:
                work = self.binding.pop(self.random.randrange(len(self.binding)))
                if work.binding.pod.uid in self.cluster.assumed and pick([True, False]):
                    world.succeed(work)
                else:
                    world.engine.failed(work, Failure("refused"))
            case _:
                self.binding += [work for work in world.add(self.pod()).steps() if isinstance(work, Bind)]


def reaches(volume, there):
    return volume.affinity is None or volume.affinity.matches(there.name, there.labels)


def ways_to_serve(cluster, claim, there):
    """The names of the volumes that the claim could have on a node, and None if one could be provisioned."""
    choices = [(pod, *choice) for pod in cluster.pods.values() for choice in choices_of(pod)]
    own = [(pod, volume) for pod, other, volume in choices if other.metadata.uid == claim.metadata.uid]
    reports = [each for each in cluster.store(STORAGE_CAPACITY).values() if each.largest_volume >= claim.size]
    roomy = any(selector_of(each.node_topology).matches(there.labels) for each in reports)
    new = [None] if claim.class_name == "lazy" and roomy else []
    if selected := [pod.node_name for pod, volume in own if volume is None]:
        return new if there.name in selected else []
    alike = [v for v in cluster.store(VOLUME).values() if v.class_name == claim.class_name and v.size >= claim.size]
    chosen = {volume.key for _, volume in own}
    if promised := [v for v in alike if v.is_for(claim) or (v.key in chosen and v.is_available)]:
        if len(promised) > 1:
            raise LookupError("either may be taken")
        return [volume.key for volume in promised if reaches(volume, there)]
    taken = {volume.key for _, _, volume in choices if volume}
    taken |= {other.spec.volume_name for other in cluster.store(CLAIM).values()}
    labelled = [
        v for v in alike if not claim.spec.selector or selector_of(claim.spec.selector).matches(v.metadata.labels)
    ]
    return new + [v.key for v in labelled if v.is_available and v.key not in taken and reaches(v, there)]


def assignments(cluster, claims, there):
    ways = itertools.product(*(ways_to_serve(cluster, claim, there) for claim in claims))
    return [way for way in ways if len(set(filter(None, way))) == len(list(filter(None, way)))]


def disks(cluster, pod):
    chosen = {claim.key: volume for claim, volume in choices_of(pod) if volume}
    for key in claims_of(pod):
        claim = cluster.store(CLAIM).get(key)
        if volume := chosen.get(key) or (claim and cluster.store(VOLUME).get(claim.spec.volume_name)):
            yield volume.key
        elif claim and claim.class_name == "lazy":
            yield key


def within_limit(cluster, pod, there, others):
    attached = {disk for other in others for disk in disks(cluster, other)}
    for spec in (each.spec for each in cluster.store(VOLUME_ATTACHMENT).values()):
        if spec.node_name == there.name and cluster.store(VOLUME).get(spec.source.persistent_volume_name):
            attached.add(spec.source.persistent_volume_name)
    csi_node, after = cluster.store(CSI_NODE).get(there.name), attached | set(disks(cluster, pod))
    return after == attached or len(after) <= (csi_node.limits if csi_node else {}).get(make.DRIVER, len(after))


def check_a_decision(churn):
    """Returns the Pod as it was placed."""
    world, cluster = churn.world, churn.cluster
    placed = world.decide(churn.pod()).placed
    state, pod, plugins = world.state, world.asked, world.engine.profiles["berth"].plugins
    claims = [cluster.store(CLAIM).get(key) for key in claims_of(pod)]
    if None in claims or not len(cluster.all_rows):
        assert placed is None
        return None
    unbound = [claim for claim in claims if not claim.is_bound]
    volumes = [cluster.store(VOLUME).get(claim.spec.volume_name) for claim in claims if claim.is_bound]
    removed = [other for other in cluster.pods.values() if churn.random.random() < 0.4]
    delta = delta_of(cluster, [], removed)
    for row in cluster.all_rows.numbers.tolist():
        there, rows = cluster.nodes[row], Rows.of(row)
        with contextlib.suppress(LookupError):
            possible = assignments(cluster, unbound, there)
            fits = bool(possible) and all(volume and reaches(volume, there) for volume in volumes)
            assert fits != bool(plugins["VolumeBinding"].filter(state, pod, Nodes(rows, world.cluster, pod)).codes[0])
            if fits and unbound:
                choice = {
                    claim.key: volume and volume.key
                    for claim, volume in plugins["VolumeBinding"].choose(state, pod, row)
                }
                assert tuple(choice[claim.key] for claim in unbound) in possible
        for what_if, gone in ((None, []), (delta, removed)):
            others = [other for other in cluster.pods_on[row].values() if other not in gone]
            over = plugins["NodeVolumeLimits"].filter(state, pod, Nodes(rows, world.cluster, pod, what_if)).codes[0]
            assert within_limit(cluster, pod, there, others) != over
    return placed


@pytest.mark.parametrize("seed", range(25))
def test_the_ledgers_and_the_answers_stay_right(seed):
    churn = Churn(seed)
    for _ in range(60):
        churn.step()
        with Transaction(churn.cluster) as transaction:
            for _ in range(2):
                if placed := check_a_decision(churn):
                    transaction.place(placed)
                elif churn.cluster.pods:
                    transaction.evict(churn.pick(list(churn.cluster.pods)))
            validate(churn.cluster)
        churn.world.engine.validate()
