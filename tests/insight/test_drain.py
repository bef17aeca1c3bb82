"""`simulate --drain`: selectors, gangs and PodDisruptionBudgets."""

from random import Random

import pytest

from scheduler.objects.selector_text import parse_selector
from scheduler.objects.selectors import Expression, Selector
from tests.insight.fleet import budget, gpu_node, job, with_meta, worker

NODES = [
    gpu_node("a", rack="r1", pool="x", size="8"),
    gpu_node("b", rack="r1", pool="y", size="4"),
    gpu_node("c", rack="r2", pool="z", spot=""),
    gpu_node("d", rack="r2"),
]


def drain(cli, objects, *what):
    flags = [word for each in what for word in ("--drain", each)]
    return cli.json("simulate", "--snapshot", [*NODES, *objects], *flags)["drain"]


@pytest.mark.parametrize(
    ("asked", "nodes"),
    [
        (["a"], "a"),
        (["rack=r1"], "ab"),
        (["rack == r1 , pool!=x"], "b"),
        (["pool in (x, z)"], "ac"),
        (["pool notin (x,z),rack"], "bd"),
        (["!pool"], "d"),
        (["spot"], "c"),
        (["spot="], "c"),
        (["size>4"], "a"),
        (["kubernetes.io/hostname=d", "rack=r2", "a"], "dca"),
    ],
)
def test_a_selector_is_read_as_kubectl_does(cli, asked, nodes):
    assert drain(cli, [], *asked)["nodes"] == list(nodes)


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("rack=r3", "matches no node: the values of rack are r1, r2"),
        ("rak=r1", "none has the label rak; did you mean rack?"),
        ("rack=r2,pool=x", "matches no node"),
        ("a,b", "with a --drain of its own"),
        ("node/a", "bare name"),
        ("", "there is no node"),
        (" ", "expected at the end"),
        ("rack=r1,", "expected at the end"),
        ("pool in (x", "expected at 'pool in (x'"),
        ("rack=r1 pool=x", "neither a node nor a label selector"),
        ("rack=r*", "'r*' must be"),
        ("size>big", "must be an integer"),
    ],
)
def test_a_selector_that_is_wrong_or_matches_nothing_is_an_error(cli, asked, said):
    assert said in cli.run("simulate", "--snapshot", NODES, "--drain", asked, code=1).stderr


def test_a_selector_that_is_printed_reads_back():
    rng, sizes = Random(0), {"In": (1, 3), "NotIn": (1, 3), "Exists": (0, 0), "DoesNotExist": (0, 0), "Gt": (1, 1)}
    for _ in range(300):
        terms = [
            Expression(
                key=rng.choice(["in", "notin", "a.b/c-d"]),
                operator=operator,
                values=tuple(rng.sample("1234", rng.randint(*sizes[operator]))),
            )
            for operator in rng.choices(list(sizes), k=rng.randint(1, 4))
        ]
        assert parse_selector(str(selector := Selector(frozenset(terms)))) == selector


def test_it_says_which_gangs_break_and_whether_they_start_again(cli):
    objects = [
        *job("moves", 2, 1, on="ac"),
        *job("tied", 2, 1, on="ab", group={"topology_key": "rack"}),
        *job("elastic", 3, 1, on="acd", least=2),
        *job("away", 2, 1, on="cd"),
        worker("filler", 7, "b"),
    ]
    moves, tied = drain(cli, objects, "a")["brokenGangs"]
    lost = {"lost": ["default/moves-0"], "startsAgain": True, "message": ""}
    assert moves == {"gang": "default/moves", "minimum": 2, "running": 2, **lost}
    assert (tied["gang"], tied["startsAgain"]) == ("default/tied", False) and "in one rack" in tied["message"]
    text = cli.run("simulate", "--snapshot", [*NODES, *objects], "--drain", "a").stdout
    assert "breaks 2 gang(s)" in text and "Gang default/tied loses 1 of its 2 Pod(s)" in text
    assert [each["startsAgain"] for each in drain(cli, objects[:-1], "rack=r1")["brokenGangs"]] == [True, True]


def web(homes="aacd", gpus=0):
    return [worker(f"web-{i}", gpus, on, {"app": "web"}) for i, on in enumerate(homes)]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({"minAvailable": 2}, None),
        ({"minAvailable": 3}, (1, False)),
        ({"minAvailable": 4}, (0, True)),
        ({"minAvailable": "50%"}, None),
        ({"minAvailable": "51%"}, (1, False)),
        ({"maxUnavailable": 2}, None),
        ({"maxUnavailable": 0}, (0, True)),
        ({"maxUnavailable": "1%"}, (1, False)),
        ({"maxUnavailable": "26%"}, None),
        ({"maxUnavailable": 2, "status": {"disruptionsAllowed": 0, "expectedPods": 0}}, None),
        ({"maxUnavailable": 2, "status": {"disruptionsAllowed": 0, "observedGeneration": 1}}, (0, True)),
        ({"status": {"disruptionsAllowed": 2}}, None),
        ({}, (0, True)),
    ],
)
def test_a_budget_goes_by_its_status_or_else_by_its_spec(cli, terms, expected):
    objects = [*web(), budget("web", "web", **terms), budget("other", "other", maxUnavailable=0)]
    found = [(each["allowed"], each["blocks"]) for each in drain(cli, objects, "a")["budgets"]]
    assert found == ([expected] if expected else [])


def test_a_budget_blocks_when_it_would_not_recover(cli):
    def reason(objects):
        (found,) = drain(cli, [*objects, budget("web", "web", maxUnavailable=1)], "rack=r1")["budgets"]
        assert found["blocks"] and found["pods"] == ["default/web-0", "default/web-1"]
        return found["reason"]

    assert "would not run again" in reason(web("abcd", 8))
    assert "would not run again" in reason([with_meta(each, ownerReferences=[]) for each in web()])
    assert reason(web(["a", "a", "c", ""])) == "it allows no eviction"


def test_a_pod_with_two_budgets_is_never_evicted_and_one_that_has_not_started_always_is(cli):
    budgets = [budget(name, "web", maxUnavailable=4) for name in ("one", "two")]
    assert [each["blocks"] for each in drain(cli, [*web(), *budgets], "a")["budgets"]] == [True, True]
    pulling = [each | {"status": {"phase": "Pending"}} for each in web()]
    assert drain(cli, [*pulling, *budgets], "a")["budgets"] == []


def test_a_budget_that_is_no_count_is_an_error(cli):
    objects = [*NODES, *web(), budget("web", "web", minAvailable="half")]
    assert "spec.minAvailable" in cli.run("simulate", "--snapshot", objects, "--drain", "a", code=1).stderr
