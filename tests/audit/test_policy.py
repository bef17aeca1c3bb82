import pytest

from scheduler.audit.policy import Level, read_policy
from scheduler.audit.reader import AuditError

HEADING = "apiVersion: audit.k8s.io/v1\nkind: Policy\n"


def policy(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "policy.yaml"
    path.write_text(text, encoding=encoding)
    return read_policy(str(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_rule_that_matches_picks_the_level_and_no_rule_means_none(tmp_path, encoding):
    rules = "rules:\n- {level: None, namespaces: [ci]}\n- {level: RequestResponse, namespaces: [ci, shop]}\n"
    found = policy(tmp_path, HEADING + rules, encoding)
    assert [found.level(each, "p") for each in ("ci", "shop", "other")] == ["None", "RequestResponse", "None"]


def test_an_api_servers_policy_is_read_as_for_creating_a_binding(tmp_path):
    rules = """
omitStages: [RequestReceived]
rules:
- {level: None, users: [system:kube-proxy]}
- {level: None, nonResourceURLs: [/healthz*]}
- {level: None, verbs: [get, list, watch]}
- {level: None, resources: [{group: "", resources: [secrets, pods/log]}, {group: apps}]}
- {level: RequestResponse, resources: [{group: "", resources: [pods], resourceNames: [vip]}]}
- {level: Metadata}
"""
    found = policy(tmp_path, HEADING + rules)
    assert found.skipped == (0, 1, 2, 3)
    assert (found.level("shop", "vip"), found.level("shop", "p")) == (Level.REQUEST_RESPONSE, Level.METADATA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "kind: Policy"),
        ("apiVersion: audit.k8s.io/v1beta1\nkind: Policy\nrules: []", "apiVersion: audit.k8s.io/v1 "),
        (HEADING + "rules: []", "no rules"),
        (HEADING + "rules: [{level: All}]", r"rules\[0\].level.*the levels are None, Metadata"),
        (HEADING + "rules: [{level: None, namespace: [a]}]", "unknown field `namespace`"),
        (HEADING + "rules:\n\t- level: None", "line 4"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(AuditError, match=f"policy.yaml: .*{message}"):
        policy(tmp_path, text)
