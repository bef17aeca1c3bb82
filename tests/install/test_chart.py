"""What the chart renders, with no cluster."""

import sys

import pytest
import yaml

from tests.install.support import CHART, ROOT, granted, rendered, run, template
from tests.sandbox.programs import program

BATCH = {"Coscheduling": "podgroups", "CapacityScheduling": "elasticquotas"}
NO_BATCH = {"coscheduling": {"enabled": False}, "capacityScheduling": {"enabled": False}}


def config_of(chart):
    return yaml.safe_load(chart["ConfigMap", "berth"]["data"]["config.yaml"])


def rights_of(chart):
    return granted(chart["ClusterRole", "berth"]["rules"])


def enabling(plugin):
    return {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": plugin}]}}}]}


def test_helm_finds_no_fault():
    assert "0 chart(s) failed" in run(program("helm"), "lint", "--strict", CHART)


def test_the_generated_files_have_not_drifted():
    assert run(sys.executable, ROOT / "scripts/render_deploy.py", "--check") == ""


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert run(sys.executable, "-m", "scheduler", "--version").split()[-1] == chart["appVersion"]


def test_the_configuration_draws_no_warning(tmp_path):
    chart = rendered(nodePool={"pool": "a"}, config={"profiles": [{}, {"schedulerName": "second"}]})
    (tmp_path / "config.yaml").write_text(chart["ConfigMap", "berth"]["data"]["config.yaml"])
    checked = run(
        "sh", "-c", '"$@" 2>&1', "-", sys.executable, "-m", "scheduler", "config", "check", *tmp_path.iterdir()
    )
    assert "second" in checked
    assert "warning" not in checked


def test_no_role_has_a_wildcard_or_reads_secrets():
    chart = rendered(featureGates={"DRAExtendedResource": True, "DRADeviceTaints": True}, config=enabling("LoadAware"))
    rights = granted(rule for (kind, _), role in chart.items() if kind.endswith("Role") for rule in role["rules"])
    assert ("create", "", "pods/binding") in rights
    assert [right for right in rights if "*" in "".join(right) or right[2] in ("secrets", "configmaps")] == []
    assert {verb for verb, _, resource in rights if resource in ("pods", "nodes")} == {"get", "list", "watch", "delete"}
    bound = {each["roleRef"]["name"] for (kind, _), each in chart.items() if kind.endswith("Binding")}
    assert bound == {name for kind, name in chart if kind.endswith("Role")}


@pytest.mark.parametrize(("values", "plugins"), [({}, set(BATCH)), (NO_BATCH, set())])
def test_the_batch_plugins_and_their_rights_come_and_go_together(values, plugins):
    chart = rendered(**values)
    (profile,) = config_of(chart)["profiles"]
    assert {each["name"] for each in profile.get("plugins", {}).get("multiPoint", {}).get("enabled", [])} == plugins
    watched = {name for verb, group, name in rights_of(chart) if (verb, group) == ("watch", "scheduling.x-k8s.io")}
    assert watched == {BATCH[plugin] for plugin in plugins}


@pytest.mark.parametrize(
    ("gate", "right"),
    [
        ("DRADeviceTaints", ("watch", "resource.k8s.io", "devicetaintrules")),
        ("DRAExtendedResource", ("create", "resource.k8s.io", "resourceclaims")),
    ],
)
def test_the_rights_of_a_gate_that_newer_clusters_turn_on_are_granted_unless_it_is_off(gate, right):
    assert right in rights_of(rendered())
    assert right not in rights_of(rendered(featureGates={gate: False}))


def test_only_load_aware_may_read_measured_use():
    added = rights_of(rendered(config=enabling("LoadAware"))) - rights_of(rendered())
    assert added == {("list", "metrics.k8s.io", "nodes")}


def pod_of(**values):
    return rendered(**{"plugins": {"files": {"rule": "1"}}} | values)["Deployment", "berth"]["spec"]["template"]


@pytest.mark.parametrize(
    "values",
    [
        {"config": {"percentageOfNodesToScore": 50}},
        {"config": {"clientConnection": {"qps": 100}}},
        {"plugins": {"files": {"rule": "2"}}},
        {"preset": "gpu", "nodePool": {"pool": "a"}, "extraSchedulerNames": ["volcano"]},
        {"replicas": 3},
    ],
)
def test_pods_stay_when_they_can_reload_the_change(values):
    assert pod_of(**values) == pod_of()


@pytest.mark.parametrize(
    "values",
    [
        {"schedulerName": "another-lease"},
        {"config": {"leaderElection": {"leaseDuration": "30s"}}},
        {"config": {"clientConnection": {"kubeconfig": "/etc/other/kubeconfig"}}},
        {"config": {"enableProfiling": False}},
        {"featureGates": {"DRADeviceTaints": True}},
        {"plugins": {"files": {"rule": "1", "added": "2"}}},
    ],
)
def test_pods_are_replaced_when_the_change_needs_a_start(values):
    assert pod_of(**values) != pod_of()


def test_pods_are_replaced_when_the_audit_policy_changes():
    first, second = (pod_of(audit={"enabled": True, "rules": [{"level": level}]}) for level in ("None", "Metadata"))
    assert first != second


def test_only_an_upgrade_is_checked_and_a_value_turns_that_off():
    plain = rendered().keys()
    hooks = {("Job", "berth-check"), ("ConfigMap", "berth-check")}
    assert rendered("berth", "--is-upgrade").keys() - plain == hooks
    assert rendered("berth", "--is-upgrade", upgradeCheck=None).keys() - plain == hooks
    assert rendered("berth", "--is-upgrade", upgradeCheck={"enabled": False}).keys() == plain


def test_the_check_reads_what_a_replica_would_and_is_not_taken_for_one():
    chart = rendered(
        "berth",
        "--is-upgrade",
        plugins={"files": {"rule": "last\n"}, "configMaps": [{"name": "mine", "file": "rack.py"}]},
        audit={"enabled": True, "volume": {"persistentVolumeClaim": {"claimName": "log"}}},
        extraArgs=["--plugin", "installed"],
        image={"tag": "next"},
    )
    assert chart["ConfigMap", "berth-check"]["data"] == chart["ConfigMap", "berth"]["data"]
    check, replica = chart["Job", "berth-check"]["spec"]["template"], chart["Deployment", "berth"]["spec"]["template"]
    (checking,), (running,) = check["spec"]["containers"], replica["spec"]["containers"]
    assert checking["args"] == [*running["args"], "--write-config-to=/dev/null"]
    assert [field for field in checking if checking[field] != running[field]] == ["name", "args", "env"]
    assert checking["env"] == [*running["env"], {"name": "BERTH_CHECK_FOR", "value": "v1.34.3"}]
    assert [each for each in check["spec"]["volumes"] if each not in replica["spec"]["volumes"]] == [
        {"name": "config", "configMap": {"name": "berth-check"}},
        {"name": "audit", "emptyDir": {}},
    ]
    assert not chart["Service", "berth"]["spec"]["selector"].items() <= check["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("values", "made"),
    [
        ({"flowSchema": None}, True),
        ({"flowSchema": {"enabled": False}}, False),
        ({"rbac": {"create": False}}, False),
        ({"rbac": {"create": False}, "flowSchema": {"enabled": True}}, True),
    ],
)
def test_the_flow_schema_comes_with_the_roles_unless_set(values, made):
    assert (("FlowSchema", "berth-lease") in rendered(**values)) == made


def test_the_oldest_kubernetes_is_that_of_the_manual():
    assert template({"admissionPolicy": {"enabled": True}}, "berth", "--kube-version=1.30.0-eks-1").returncode == 0
    assert "kubeVersion" in template({}, "berth", "--kube-version=1.29.9").stderr


@pytest.mark.parametrize("source", ["a = '{{ .Values }}'\n", "  x: y\r\n\t# é\n\n\n", "no newline", "---\n"])
def test_a_plugin_arrives_byte_for_byte(source):
    assert rendered(plugins={"files": {"rule": source}})["ConfigMap", "berth"]["data"]["rule.py"] == source


@pytest.mark.parametrize(
    ("name", "lease"), [("gpu", ("berth-system", "gpu")), ("default-scheduler", ("kube-system", "kube-scheduler"))]
)
def test_the_role_is_for_the_lease_of_the_configuration(name, lease):
    chart = rendered(schedulerName=name)
    election, role = config_of(chart)["leaderElection"], chart["Role", "berth-lease"]
    assert (election["resourceNamespace"], election["resourceName"]) == lease
    assert (
        role["metadata"]["namespace"],
        *(n for rule in role["rules"] for n in rule.get("resourceNames", [])),
    ) == lease


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"schedulerName": "My Scheduler"}, "schedulerName"),
        ({"metricsPort": 10259}, "metricsPort"),
        ({"plugins": {"files": {"../rule": ""}}}, "../rule"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "leaderElect cannot be false"),
        ({"config": {"profiles": [{}, {}]}}, "two profiles named berth"),
        ({"nodePool": {"a": "b"}, "config": {"profiles": [{"pluginConfig": [{"name": "NodeAffinity"}]}]}}, "nodePool"),
        ({"preset": "gpus"}, "preset"),
        ({"extraSchedulerNames": ["Volcano"]}, "extraSchedulerNames"),
        ({"coscheduling": {"preferredTopology": ["block,rack"]}}, "preferredTopology"),
        ({"coscheduling": {"enabled": False, "replaceVolcano": True}}, "replaceVolcano needs the plugin Coscheduling"),
        ({"admissionPolicy": {"resourceNames": ["it's"]}}, "resourceNames"),
        ({"admissionPolicy": {"exemptNamespaces": ["kube-*"]}}, "exemptNamespaces"),
        ({"admissionPolicy": {"enabled": True, "resourceNames": [], "resourceClaims": False}}, "cover no Pod"),
        ({"admissionPolicy": {"enabled": True, "validationActions": ["Deny", "Warn"]}}, "both Deny and Warn"),
    ],
)
def test_bad_values_are_refused_by_name(values, cause):
    done = template(values)
    assert done.returncode != 0
    assert cause in done.stderr


def test_the_admission_policy_is_off_unless_asked_for():
    added = rendered(admissionPolicy={"enabled": True}).keys() - rendered().keys()
    assert {kind for kind, _ in added} == {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
    assert "Admission" not in run(program("kubectl"), "kustomize", ROOT / "deploy")


def test_values_reused_from_an_older_chart_get_the_same_defaults():
    """A null takes a default away, as `helm upgrade --reuse-values` does with those that the old chart lacked."""
    assert rendered(preset=None, admissionPolicy=None) == rendered()
    lacking = dict.fromkeys(yaml.safe_load((CHART / "values.yaml").read_text())["admissionPolicy"])
    assert rendered(admissionPolicy=lacking | {"enabled": True}) == rendered(admissionPolicy={"enabled": True})
