"""The values for operators' jobs: profile names, Coscheduling's args, and the rights that follow."""

import sys

from tests.groups.builders import queue, volcano_group
from tests.groups.definitions import volcano_definitions
from tests.install.support import rendered, run
from tests.install.test_admission import refusal, stray, wrong_scheduler
from tests.install.test_chart import NO_BATCH, config_of, enabling, rights_of
from tests.integration.support import node, priority_class, wait_for
from tests.integration.tenant import GPU, Tenant, member

FORCED = ["volcano", "scheduler-plugins-scheduler"]
REPLACING = {"coscheduling": {"replaceVolcano": True}}


def rights(group, resource, *verbs):
    return {(verb, group, resource) for verb in verbs}


def coscheduling_args(chart):
    return [
        next((each["args"] for each in profile.get("pluginConfig", ()) if each["name"] == "Coscheduling"), None)
        for profile in config_of(chart)["profiles"]
    ]


def with_args(**args):
    return {"pluginConfig": [{"name": "Coscheduling", "args": args}]}


def test_the_right_to_kubernetes_own_groups_comes_with_coscheduling():
    def own(chart):
        return {right for right in rights_of(chart) if right[1] in ("scheduling.k8s.io", "scheduling.volcano.sh")}

    assert own(rendered()) == rights("scheduling.k8s.io", "podgroups", "list", "watch") | rights(
        "scheduling.k8s.io", "podgroups/status", "patch"
    )
    assert own(rendered(**NO_BATCH)) == set()


def test_the_rights_to_volcanos_objects_come_with_the_arg_of_any_profile_that_has_the_plugin():
    expected = (
        rights("scheduling.volcano.sh", "podgroups", "list", "watch", "patch")
        | rights("scheduling.volcano.sh", "queues", "list", "watch")
        | rights("scheduling.volcano.sh", "queues/status", "patch")
        | rights("scheduling.k8s.io", "priorityclasses", "list", "watch")
    )
    base, config = rights_of(rendered()), {"profiles": [{"schedulerName": "first"}, with_args(replaceVolcano=True)]}
    assert rights_of(rendered(**REPLACING)) - base == expected
    assert rights_of(rendered(config=config)) - base == expected
    assert rights_of(rendered(config=config, **NO_BATCH)) == rights_of(rendered(**NO_BATCH))


def test_defragment_may_evict_and_backfill_alone_reads_no_groups():
    assert rights_of(rendered(config=enabling("Defragment"))) - rights_of(rendered()) == {
        ("create", "", "pods/eviction")
    }
    added = rights_of(rendered(config=enabling("Backfill"), **NO_BATCH)) - rights_of(rendered(**NO_BATCH))
    assert added == rights("batch", "jobs", "list", "watch")


def test_coschedulings_values_become_args_and_a_profiles_own_win():
    values = {"replaceVolcano": True, "preferredTopology": ["example.com/block", "rack"]}
    profiles = [with_args(preferredTopology=["zone"]), {"schedulerName": "second"}]
    assert coscheduling_args(rendered(coscheduling=values, config={"profiles": profiles})) == [
        values | {"preferredTopology": ["zone"]},
        values,
    ]
    assert coscheduling_args(rendered()) == [None]


def test_extra_names_are_copies_of_the_first_profile(tmp_path):
    chart = rendered(extraSchedulerNames=FORCED, preset="gpu", nodePool={"pool": "a"}, **REPLACING)
    first, *copies = config_of(chart)["profiles"]
    assert copies == [first | {"schedulerName": name} for name in FORCED]
    assert config_of(chart)["leaderElection"]["resourceName"] == "berth"
    (tmp_path / "config.yaml").write_text(chart["ConfigMap", "berth"]["data"]["config.yaml"])
    assert "volcano" in run(sys.executable, "-m", "scheduler", "config", "check", tmp_path / "config.yaml")


def test_an_extra_name_leaves_a_profile_of_that_name_alone():
    config = {"profiles": [{}, {"schedulerName": "volcano", "percentageOfNodesToScore": 5}]}
    assert rendered(config=config, extraSchedulerNames=["berth", "volcano"]) == rendered(config=config)


def test_the_extra_name_of_kube_scheduler_takes_its_lease():
    election = config_of(rendered(extraSchedulerNames=["default-scheduler"]))["leaderElection"]
    assert (election["resourceNamespace"], election["resourceName"]) == ("kube-system", "kube-scheduler")


def test_values_reused_from_a_chart_without_these_render_the_same():
    lacking = {"replaceVolcano": None, "preferredTopology": None}
    assert rendered(extraSchedulerNames=None, coscheduling=lacking) == rendered()


def test_volcanos_jobs_pass_the_admission_policy_and_run_with_no_403(api, admin, kubelet):
    api.create_all([node("n", {GPU: "8"}), *volcano_definitions()])
    admin.install(extraSchedulerNames=FORCED, preset="gpu", admissionPolicy={"enabled": True}, **REPLACING)
    container, tenant = kubelet.run_release(), Tenant(api)
    assert wait_for(lambda: refusal(api, stray())) == wrong_scheduler(GPU, " or ".join(["berth", *FORCED]))
    team = queue("research", priority=1) | {"status": {"state": "Open", "allocated": {}}}
    group = volcano_group("g", 2, queue="research", priorityClassName="high")
    tenant.create(priority_class("high", 9), team, group)
    tenant.status_becomes(group, phase="Inqueue")
    pods = tenant.create(member("g0", 4, "g"), member("g1", 4, "g"))
    assert tenant.nodes_of(*pods) == ["n", "n"]
    tenant.status_becomes(team, allocated={"cpu": "2", GPU: "8", "pods": "2"})
    tenant.set_phase("Succeeded", *pods)
    tenant.status_becomes(group, phase="Completed")
    assert "spec.priority" in tenant.ignored(team)
    container.assert_never_refused()
