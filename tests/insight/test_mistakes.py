import copy
import json
from pathlib import Path
from random import Random

import pytest
import yaml

from scheduler.sandbox.builders import custom_resource_definition, elastic_quota, pod_group
from scheduler.scene.api_fields import types
from scheduler.scene.api_rules import RULES
from scheduler.scene.manifests import InsightError, items_of, read_manifests
from scheduler.scene.vetting import vet_applied, vetted_snapshot
from tests.harness import namespace, node, pod
from tests.insight.mistakes import GPU, MISLEADING, ONLY_WHEN_APPLIED, VALID, asking, named, with_spec
from tests.insight.scenes import deployment, running, stored

ROOT = Path(__file__).parents[2]
NODES = [node("n", {GPU: "4"})]


def refusal(cli, *arguments):
    return cli.run("simulate", *arguments, code=1).stderr


@pytest.mark.parametrize(("words", "obj"), (MISLEADING | ONLY_WHEN_APPLIED).items(), ids=MISLEADING | ONLY_WHEN_APPLIED)
def test_a_mistake_is_refused_with_its_file_object_and_field(cli, words, obj):
    path, meta = cli.file([obj]), obj["metadata"]
    title = f"{obj['kind']} {meta['namespace'] + '/' if 'namespace' in meta else ''}{meta['name']}"
    lines = refusal(cli, "--snapshot", NODES, "-f", path).splitlines()
    assert any(f"{path}:1: {title}: " in line and words in line for line in lines), lines


@pytest.mark.parametrize(("words", "obj"), MISLEADING.items(), ids=MISLEADING)
def test_what_misleads_is_refused_in_a_snapshot_that_somebody_wrote(cli, words, obj):
    assert words in refusal(cli, "--snapshot", [*NODES, obj])


@pytest.mark.parametrize("obj", ONLY_WHEN_APPLIED.values(), ids=ONLY_WHEN_APPLIED)
def test_a_snapshot_may_be_a_sketch(cli, obj):
    assert cli.json("simulate", "--snapshot", [*NODES, pod("other"), obj])["placed"] >= 1


@pytest.mark.parametrize("obj", VALID.values(), ids=VALID)
def test_what_is_valid_is_taken(cli, obj):
    assert len(cli.json("simulate", "--snapshot", NODES, "-f", [obj, pod("other")])["pods"]) >= 1


def test_a_sketched_owner_needs_no_template(cli):
    owner = named("apps/v1", "ReplicaSet", spec={"selector": {"matchLabels": {"app": "a"}}})
    assert cli.json("simulate", "--snapshot", [*NODES, owner, pod("p")])["placed"] == 1


def test_the_line_is_that_of_the_field(cli):
    text = yaml.safe_dump_all([pod("fine"), pod("p", nodeselector={}, toleration=[])])
    lines = [text.splitlines().index(f"  {field}") + 1 for field in ("nodeselector: {}", "toleration: []")]
    message = cli.run("simulate", "--snapshot", NODES, "-f", "-", stdin=text, code=1).stderr
    assert [int(line.split("standard input:")[1].split(":")[0]) for line in message.splitlines()] == lines


def test_only_the_first_mistakes_are_listed(cli):
    lines = refusal(cli, "--snapshot", NODES, "-f", [pod(f"p{i}", {"gpu": "1"}) for i in range(50)]).splitlines()
    assert len(lines) == 11 and lines[-1].strip() == "and there are more"


def test_a_history_of_pods_is_checked_too(cli):
    message = cli.run("replay", [pod("p", {GPU: "0.5"})], "--snapshot", NODES, code=1).stderr
    assert "Pod default/p" in message and "must be a whole number" in message


def test_fields_of_the_oldest_and_the_newest_kubernetes_are_known(cli):
    old = pod("old", resourceClaims=[{"name": "a", "source": {"resourceClaimName": "a"}}])
    objects = [old, pod("between", workloadRef={"name": "w"}), pod("new", evictionResponders=[{"name": "a"}])]
    assert len(cli.json("simulate", "--snapshot", NODES, "-f", objects)["pods"]) == 3


def test_a_newer_servers_fields_load(cli):
    newer = stored(pod("p", nodeSelectors={}, warpDrive=True))
    assert cli.json("simulate", "--snapshot", [stored(node("n", taint=1)), newer])["notes"] == []
    for arguments in (
        ["--snapshot", [*NODES, pod("p", warpDrive=True), pod("q", warpDrive=True)]],
        ["--snapshot", NODES, "-f", [stored(pod("p", warpDrive=True))]],
        ["--snapshot", NODES, "-f", [pod("p"), named("scheduling.volcano.sh/v1beta1", "Queue", spec={"warpDrive": 1})]],
    ):
        answer = cli.json("simulate", *arguments)
        assert answer["placed"] and sum("spec.warpDrive: is ignored" in note for note in answer["notes"]) == 1


def test_a_limit_range_may_give_the_limit(cli):
    limits = named("v1", "LimitRange", spec={"limits": [{"type": "Container", "default": {GPU: 1}}]})
    assert cli.json("simulate", "--snapshot", [*NODES, limits], "-f", [asking({GPU: 1})])["placed"] == 1
    assert cli.json("simulate", "--snapshot", NODES, "-f", [limits, asking({GPU: 1})])["placed"] == 1


def test_two_objects_of_one_name_are_refused(cli):
    first, second = cli.file([deployment()]), cli.file([deployment()])
    message = refusal(cli, "--snapshot", NODES, "-f", first, "-f", second)
    assert f"{second}:1: Deployment web: metadata.name: the Deployment at {first}:1 has it too" in message
    bare = pod("p") | {"metadata": {"name": "p"}}
    for twice in [pod("p"), bare], [pod_group("g", 1), pod_group("g", 2)], [node("x"), node("x", {"cpu": "1"})]:
        assert "has it too" in refusal(cli, "--snapshot", NODES, "-f", twice)
        assert "has it too" in refusal(cli, "--snapshot", twice)


def test_names_that_only_look_the_same_are_taken(cli):
    generated = pod("p") | {"metadata": {"generateName": "job-"}}
    objects = [pod("web"), pod("web", namespace="other"), deployment(), generated, generated, *[namespace("other")] * 2]
    assert cli.json("simulate", "--snapshot", NODES, "-f", objects)["placed"] == 5


def test_a_later_snapshot_replaces_an_object(cli):
    cluster = [stored(node("n")), running("old", "n", {"cpu": "1"}), stored(elastic_quota("default", {}, {"cpu": "2"}))]
    what_if = [elastic_quota("default", {}, {"cpu": "9"}), pod("old", {"cpu": "2"}, nodeName="n")]
    answer = cli.json("capacity", "--snapshot", cluster, "--snapshot", what_if, "-f", [pod("p", {"cpu": "1"})])
    assert answer["replicas"] == 2 and sum("replaces that of" in note for note in answer["notes"]) == 2


def test_a_copy_of_a_stored_node_must_not_keep_its_uid(cli):
    original = stored(node("a"))
    renamed = original | {"metadata": original["metadata"] | {"name": "b"}}
    assert "Node b: metadata.uid: Node a has it too" in refusal(cli, "--snapshot", [original, renamed])
    assert cli.json("simulate", "--snapshot", [original, original, pod("p")])["placed"] == 1


@pytest.mark.parametrize("name", ["deploy/berth.yaml", "deploy/example.yaml", "examples/training-job.yaml"])
def test_berths_own_manifests_pass(name):
    items, notes = read_manifests([ROOT / name], pytest.fail), []
    vet_applied(items, "default", [], notes.append)
    assert items and notes == []


def test_the_table_is_whole():
    assert RULES.keys() <= types().keys()
    named_types = {each.lstrip("[]{}") for fields in types().values() for each in fields.values()}
    assert named_types - types().keys() == {"str", "int", "bool", "quantity", "object"}
    for plural in "podgroups", "elasticquotas":
        spec = custom_resource_definition(plural)["spec"]
        (version,) = spec["versions"]
        fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        assert types()[f"{spec['group']}/{version['name']} {spec['names']['kind']}Spec"].keys() == fields.keys()


def places(value):
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def test_any_value_anywhere_is_taken_or_refused_in_words():
    random, refused = Random(0), 0
    samples = [*MISLEADING.values(), *VALID.values(), with_spec(deployment(), selector={"matchExpressions": [{}]})]
    for _ in range(3000):
        obj = copy.deepcopy(random.choice(samples))
        holder, key = random.choice(list(places(obj)))
        holder[key] = random.choice([None, "", "x", -1, 1.5, 10**30, True, [], [[]], ["x"], [{}], {}, {"x": {}}])
        for vet in (lambda items: vet_applied(items, "default", [], str), lambda i: vetted_snapshot(i, str)):
            try:
                vet(list(items_of(json.dumps([obj, obj]).encode(), "file", str)))
            except InsightError as error:
                refused += 1
                assert str(error).startswith("file")
    assert refused > 3000
