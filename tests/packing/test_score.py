from random import Random

import pytest

from tests.devices.builders import cel, claim, device_class, resource_slice, user
from tests.harness import World, node, pod
from tests.insight.conftest import cli
from tests.packing.scenes import (
    CONFIG,
    GPU,
    PROFILE,
    PROFILES,
    best,
    dra_machine,
    job,
    machine,
    shapes,
    sharer,
    world,
)
from tests.serve.test_metrics import scrape
from tests.serve.web import total
from tests.shapes import liking, where

__all__ = ["cli"]
BEST_FIT = {"profiles": [PROFILE | {"plugins": {"score": PROFILE["plugins"]["score"]}}]}


def short_of_cpu(resource=GPU):
    """A Pod of 1 GPU and 16 CPUs would leave the other GPU of `tight` without CPU."""
    nodes = machine("tight", 2, 16, resource), machine("roomy", 4, 64, resource), machine("full", 1, 8, resource)
    return [*nodes, job("running", 1, 8, "full", resource)]


@pytest.mark.parametrize("resource", [GPU, "amd.com/gpu", "gpu.intel.com/i915"])
def test_a_gpu_is_not_left_without_cpu(resource):
    assert world(*short_of_cpu(resource), job("p", 1, 16, resource=resource)).run().node_of("p") == "roomy"


def test_best_fit_would_leave_it_so():
    assert world(*short_of_cpu(), job("p", 1, 16), config=BEST_FIT).run().node_of("p") == "tight"


def test_a_preferred_affinity_outvotes_it():
    wish = liking(1, where("kubernetes.io/hostname", "In", "tight"))
    assert world(*short_of_cpu(), job("p", 1, 16, affinity=wish)).run().node_of("p") == "tight"


def test_a_pod_without_gpus_takes_cpu_that_no_gpu_needs():
    cluster = world(*short_of_cpu())
    assert best(cluster, job("p", 0, 12)) == ["roomy"]
    assert best(cluster.add(node("plain", {"cpu": "32"})), job("p", 0, 12)) == ["plain"]


def test_with_no_mix_the_fewest_free_gpus_win():
    assert best(world(machine("a", 8), machine("b", 2), machine("c", 4)), job("p", 1)) == ["b"]


def test_room_for_pairs_is_kept_whole():
    cluster = world(machine("two", 2), machine("three", 3), machine("full", 2), job("pair", 2, on="full"))
    assert best(cluster, job("p", 1)) == ["three"]


def test_a_model_is_kept_for_the_pods_that_need_it():
    nodes = machine("scarce", 2, model="a"), machine("plenty", 8, model="b")
    cluster = world(*nodes, job("picky", 1, on="scarce", nodeSelector={"model": "a"}))
    assert best(cluster, job("p", 1)) == ["plenty"]
    assert best(cluster.delete("picky"), job("p", 1)) == ["scarce"]


def test_a_claims_selector_tells_its_model():
    only_a = cel('device.attributes["gpu.example.com"].model == "a"')
    nodes = *dra_machine("scarce", 2, model="a"), *dra_machine("plenty", 8, model="b")
    cluster = world(*nodes, *sharer("picky", 100, on="scarce/d0", selectors=only_a))
    assert best(cluster, *sharer("p", 100)) == ["plenty"]


def test_a_share_leaves_a_rest_that_the_mix_can_use():
    running = *sharer("x", 50, on="half/d0"), *sharer("y", 30, on="most/d0"), *sharer("z", 50, on="other/d0")
    cluster = world(*dra_machine("half", 1), *dra_machine("most", 1), *dra_machine("other", 1), *running)
    assert best(cluster, *sharer("p", 20)) == ["most"]


def test_a_share_is_measured_by_each_nodes_gpus():
    nodes = *dra_machine("small", 1, memory=50), *dra_machine("large", 1, memory=80), *dra_machine("full", 1, memory=40)
    cluster = world(*nodes, *sharer("running", 40, on="full/d0"))
    assert best(cluster, *sharer("p", 10)) == ["small"]


def test_an_extended_resource_that_dra_serves_is_packed():
    nodes = *dra_machine("two", 2), *dra_machine("three", 3), machine("full", 2)
    cluster = world(device_class(extendedResourceName=GPU), *nodes, job("pair", 2, on="full"))
    assert best(cluster, job("p", 1)) == ["three"]


def test_a_claim_for_a_nic_is_no_shape_and_takes_no_gpu():
    nics = resource_slice("nics", 4, nodeName="three")
    nics["spec"]["driver"] = "nic.example.com"
    of_nics = device_class("nic", selectors=cel('device.driver == "nic.example.com"'))
    cluster = world(of_nics, nics, *dra_machine("three", 3), claim("p", deviceClassName="nic"), user("p")).run()
    assert (cluster.node_of("p"), shapes(cluster)) == ("three", [])


def test_it_skips_where_no_gpu_is_free():
    assert world(node("a"), node("b")).scores(pod("p"), "GpuPacking") is None
    assert world(node("a"), machine("b", 1), job("x", 1, on="b")).scores(pod("p"), "GpuPacking") is None


def test_without_dynamic_resources_it_watches_no_devices():
    plugins = {"multiPoint": {"enabled": [{"name": "GpuPacking"}], "disabled": [{"name": "DynamicResources"}]}}
    cluster = World(*short_of_cpu(), config={"profiles": [{"schedulerName": "berth", "plugins": plugins}]})
    assert best(cluster, job("p", 1, 16)) == ["roomy"]
    assert [kind for kind in cluster.engine.kinds if kind.api_version.startswith("resource.k8s.io")] == []


def test_absurd_amounts_do_not_upset_it():
    huge = pod("huge", {"cpu": "1e18", "memory": "1e18", GPU: "1e18"}, nodeName="full")
    assert best(world(*short_of_cpu(), huge), job("p", 1, 16)) == ["roomy"]


def test_explain_shows_the_score(cli):
    arguments = "--snapshot", short_of_cpu(), "-f", [job("p", 1, 16)], "--config", str(PROFILES / "gpu-cluster.yaml")
    answer = cli.json("explain", *arguments)
    assert answer["decidedBy"] == "GpuPacking decided it: 200 against 0 on tight."


def test_the_metric_counts_what_no_shape_can_use():
    def stranded():
        return total(scrape(cluster), "berth_stranded_gpus")

    cluster = world(machine("starved", 4, 8), *dra_machine("shared", 2), machine("idle", 8))
    assert stranded() == 0
    cluster.add(job("greedy", 1, 8, on="starved"))
    assert stranded() == 3
    cluster.add(*sharer("most", 75, on="shared/d0"))
    assert stranded() == 3.25
    cluster.add(*sharer("little", 10, on="shared/d1"))
    assert stranded() == 3
    assert "berth_stranded_gpus" not in scrape(World(machine("idle", 8)))


def allocated_part(config, seed):
    """Pods come until every GPU has been asked for. Half the nodes have little CPU, and a third of one model."""
    rng = Random(seed)
    nodes = [machine(f"n{i}", 8, 48 if i % 2 else 128, model="ab"[i % 3 > 0]) for i in range(30)]
    cluster, asked, allocated = world(*nodes, config=config), 0, 0
    while asked < 240:
        gpus, cpu, only = rng.choice([(1, 2, {}), (1, 4, {"model": "a"}), (1, 16, {}), (2, 20, {}), (0, 10, {})])
        placed = len(cluster.cluster.pods)
        cluster.add(job(f"p{asked}-{len(cluster.objects)}", gpus, cpu, nodeSelector=only)).steps()
        asked, allocated = asked + gpus, allocated + gpus * (len(cluster.cluster.pods) - placed)
    return allocated / 240


@pytest.mark.parametrize("seed", range(3))
def test_it_allocates_more_than_best_fit(seed):
    assert allocated_part(CONFIG, seed) > allocated_part(BEST_FIT, seed) + 0.05
