import copy
import dataclasses
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.config.load import ConfigError, resolve_config
from scheduler.config.schema import Configuration
from scheduler.framework.gates import Gates
from scheduler.framework.spec import Args, Point
from scheduler.plugins.registry import builtin_plugins
from tests.config.cases import ACCEPTED, REFUSED, args, extenders, named, plugins, ratio, spread, strategy


class VaultArgs(Args, kw_only=True):
    url: str
    api_token: str = ""
    limits: dict[str, int] | None = None

    def problems(self):
        if self.url == "raise":
            raise KeyError("oops")
        if not self.url.startswith("https://"):
            yield "url", "must start with https://"


class Vault:
    points = frozenset({Point.FILTER, Point.SCORE})
    Args = VaultArgs


class Registry(dict):
    """The built-in plugins and Vault. It notes which classes were asked for."""

    def __init__(self):
        super().__init__(dict.fromkeys([*builtin_plugins(), "Vault"]))
        self.asked = set()

    def __getitem__(self, name):
        self.asked.add(name)
        return Vault if name == "Vault" else builtin_plugins()[name]


def resolve(document, gates=""):
    return resolve_config(document, Registry(), Gates.parse(gates).for_server(34))


def refusal(document, gates=""):
    with pytest.raises(ConfigError) as caught:
        resolve(document, gates)
    return caught.value


def with_vault(**values):
    return {
        "profiles": [
            plugins(multiPoint={"enabled": named("Vault")})["profiles"][0] | args("Vault", **values)["profiles"][0]
        ]
    }


def test_the_default_is_one_profile_named_berth_with_its_own_lease_and_no_rate_limit():
    config = resolve({})
    assert [profile.name for profile in config.profiles] == ["berth"]
    assert (config.leader_election.leader_elect, config.leader_election.resource_name) == (True, "berth")
    assert config.client_connection.qps is None
    assert config.warnings == ()


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_configuration_is_refused_in_helpful_words(case):
    document, words = REFUSED[case]
    assert words in str(refusal(document))


@pytest.mark.parametrize("case", ACCEPTED)
def test_the_defaulted_document_resolves_to_the_same(case):
    config = resolve(ACCEPTED[case])
    again = resolve(json.loads(json.dumps(config.as_document())))
    assert (again.profiles, again.leader_election) == (config.profiles, config.leader_election)


def test_all_problems_are_reported_together():
    error = refusal({"parallelism": 0, "percentageOfNodesToScore": 150, "profile": []})
    assert [problem.split(":")[0] for problem in error.problems] == [
        "parallelism",
        "percentageOfNodesToScore",
        "profile",
    ]


def test_a_flood_of_problems_is_cut_short():
    assert len(refusal({f"field{i}": 1 for i in range(5000)}).problems) == 51


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (
            plugins(score={"disabled": named("ImageLocalty")}),
            "disables nothing: there is no plugin 'ImageLocalty'; did",
        ),
        (args("NodeResourceFit"), "did you mean NodeResourcesFit?"),
        (args("ImageLocality", size=1), "takes none"),
        (args("Vault", url="https://vault"), "not enabled"),
        (plugins(score={"enabled": named("TaintToleration")}), "its default 3 becomes 1"),
        (plugins(multiPoint={"enabled": named("NodeAffinity")}), "its default 2 becomes 1"),
        (plugins(score={"enabled": [{"name": "ImageLocality", "weight": 0}]}), "0 acts as 1"),
        (plugins(filter={"disabled": named("*")}), "nodes that are too small"),
        (plugins(preFilter={"disabled": named("*")}), "not at preFilter"),
        (plugins(preScore={"disabled": named("*")}), "not at preScore"),
        (plugins(reserve={"enabled": named("NodeResourcesFit")}), "no part in reserve"),
        (spread({}, defaultingType=None), "taken as `defaultingType: List`"),
        (strategy(type="MostAllocated"), "PodTopologySpread (x2) outvotes MostAllocated (x1)"),
        (ratio((0, 0), (100, 10)), "outvotes RequestedToCapacityRatio"),
        ({"profiles": [{"schedulerName": "default-scheduler"}]}, "takes the Lease kube-system/kube-scheduler"),
        ({"leaderElection": {"resourceName": "kube-scheduler"}}, "kube-scheduler's Lease"),
        ({"profiles": [{"schedulerName": "my scheduler"}]}, "refuse this profile's Events"),
        ({"parallelism": 4}, "has no effect"),
        (extenders({"enableHTTPS": True}), "not verified"),
    ],
)
def test_what_kube_scheduler_passes_in_silence_gets_one_warning(document, words):
    (warning,) = resolve(document).warnings
    assert words in warning


@pytest.mark.parametrize(
    "remedy",
    [
        {"plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 10}]}}},
        {"plugins": {"score": {"disabled": named("PodTopologySpread")}}},
        spread()["profiles"][0],
    ],
)
def test_packing_that_is_not_outvoted_gets_no_warning(remedy):
    packing = strategy(type="MostAllocated")["profiles"][0]["pluginConfig"]
    profile = remedy | {"pluginConfig": packing + remedy.get("pluginConfig", [])}
    assert resolve({"profiles": [profile]}).warnings == ()


@pytest.mark.parametrize(
    ("names", "lease"),
    [(["gpu", "batch"], "gpu"), (["gpu", "default-scheduler"], "kube-scheduler"), (["My_Schéduler"], "my-scheduler")],
)
def test_the_lease_is_named_after_the_profiles(names, lease):
    assert resolve({"profiles": [{"schedulerName": name} for name in names]}).leader_election.resource_name == lease


def test_an_election_can_be_checked_again_after_flags_change_it():
    election = resolve({}).leader_election
    assert list(election.problems()) == []
    assert [field for field, _ in dataclasses.replace(election, retry_period=9).problems()] == ["retryPeriod"]


def test_a_profiles_percentage_wins_over_the_files():
    profiles = [{"schedulerName": "a"}, {"schedulerName": "b", "percentageOfNodesToScore": 0}]
    config = resolve({"percentageOfNodesToScore": 30, "profiles": profiles})
    assert [profile.percentage_of_nodes_to_score for profile in config.profiles] == [30, 0]


def test_gates_shape_the_defaults():
    config = resolve({}, "DynamicResourceAllocation=false,StorageCapacityScoring=true,KubeletPSI=false")
    (profile,) = config.profiles
    assert "DynamicResources" not in profile.plugins[Point.FILTER]
    assert [(point.utilization, point.score) for point in profile.args["VolumeBinding"].shape] == [(0, 10), (100, 0)]
    assert config.warnings == ("the feature gate KubeletPSI has no effect in Berth",)


def test_resources_that_an_extender_counts_are_ignored_by_the_resource_filter():
    managed = [{"name": "a.io/b", "ignoredByScheduler": True}, {"name": "a.io/c"}]
    config = resolve(extenders({"managedResources": managed}))
    assert config.profiles[0].args["NodeResourcesFit"].ignored_resources == ["a.io/b"]


def test_a_plugins_own_args_are_typed_and_checked():
    assert resolve(with_vault(url="https://v", limits={"a": 1})).profiles[0].args["Vault"].limits == {"a": 1}
    assert "args.url: must start with https://" in str(refusal(with_vault(url="v")))
    assert "args.limits.a: must be a whole number" in str(refusal(with_vault(url="https://v", limits={"a": "x"})))
    assert "Vault failed to check its args: KeyError" in str(refusal(with_vault(url="raise")))
    assert "Vault.args.url: is required" in str(refusal(plugins(filter={"enabled": named("Vault")})))


def test_a_plugin_that_is_not_named_is_not_loaded():
    registry = Registry()
    resolve_config(plugins(multiPoint={"disabled": named("ImageLocality")}), registry, Gates())
    assert "NodePorts" in registry.asked
    assert not registry.asked & {"Vault", "ImageLocality"}


def test_the_document_holds_no_secrets():
    extender = {"urlPrefix": "https://user:hunter2@extender.invalid/x", "tlsConfig": {"keyData": "hunter2A"}}
    text = json.dumps(resolve(with_vault(url="https://v", apiToken="hunter2") | extenders(extender)).as_document())
    assert "hunter2" not in text
    assert "extender.invalid/x" in text


def test_a_files_text_cannot_steer_the_terminal():
    assert str(refusal({"\x1b[2J\nx": 1})).isprintable()


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["*", "NodeName"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "x"]), inner),
    max_leaves=3,
)
DOCUMENTS = [document for document in [*ACCEPTED.values(), *(case[0] for case in REFUSED.values())] if document]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from(DOCUMENTS), st.integers(0, 100), JSON_VALUES)
def test_any_value_in_any_place_is_refused_by_its_field_or_gives_a_configuration_that_reads_back(
    document, choice, value
):
    document = copy.deepcopy(document)
    places = list(_places(document))
    holder, key = places[choice % len(places)]
    holder[key] = value
    try:
        config = resolve(document)
    except ConfigError as error:
        fields = (*Configuration.__struct_encode_fields__, *document)
        assert error.problems and all(problem.startswith(fields) for problem in error.problems)
    else:
        assert len(config.as_document()["profiles"]) == len(config.profiles)
        assert resolve(config.as_document()).leader_election == config.leader_election
