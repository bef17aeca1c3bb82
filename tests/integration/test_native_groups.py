"""Kubernetes' own PodGroup, on a real API server that a proxy makes look like 1.36 or 1.37."""

from urllib.parse import unquote

import pytest

from scheduler.config.load import resolve_config
from scheduler.framework.gates import Gates
from scheduler.kube.rights import rights_to_write
from scheduler.plugins.registry import builtin_plugins
from scheduler.scene.live import Live
from tests.batch.scenes import CONFIG, gang
from tests.groups.builders import ALPHA, BETA, native_group
from tests.groups.definitions import native_definition
from tests.integration.support import pod, priority_class
from tests.integration.tenant import GPU, gpu_plane, tenant_of
from tests.sandbox.newer_server import GROUP_ANNOTATION, newer_server, stored_as

SCHEDULED = {ALPHA: "PodGroupScheduled", BETA: "PodGroupInitiallyScheduled"}
ALL_OR_NONE = {ALPHA: "PodGroup", BETA: {"all": {}}}
UNLABELLED = "labelSelector=!scheduling.x-k8s.io/pod-group"


@pytest.fixture(scope="module")
def cluster():
    with gpu_plane(*(native_definition(stored_as(version)) for version in SCHEDULED)) as plane:
        yield plane


@pytest.fixture(scope="module")
def server(cluster, request):
    with newer_server(cluster, request.param) as server:
        server.daemon = cluster.start_berth(CONFIG, kubeconfig=server.kubeconfig)
        yield server
        server.daemon.kill()


@pytest.fixture
def tenant(cluster, server):
    with tenant_of(cluster, server.daemon) as tenant:
        yield tenant


def group_of(server, name, min_count, **spec):
    return native_group(name, min_count, stored_as(server.api_version), **spec)


def member(name, group, **spec):
    return pod(name, {GPU: "8"}, annotations={GROUP_ANNOTATION: group}, **spec)


def asked_for(server, text):
    return [path for path in map(unquote, server.requests) if text in path]


def is_the_right_to_its_status_missed(server):
    rights = rights_to_write(resolve_config(CONFIG, builtin_plugins(), Gates.parse("")))
    missing = Live(server.kubeconfig, None).missing_rights("default/with-no-rights", rights)
    return "patch podgroups.scheduling.k8s.io/status" in map(str, missing)


@pytest.mark.parametrize("server", [ALPHA, BETA], indirect=True, scope="module")
class TestNewerServers:
    def test_a_gang_starts_whole_in_one_rack_and_its_condition_follows(self, server, tenant):
        scheduled, others = SCHEDULED[server.api_version], tenant.occupy("a0", "b0")
        pods = tenant.create(member("g0", "g"), member("g1", "g"))
        tenant.told(pods[0], "PodGroup")
        (group,) = tenant.create(group_of(server, "g", 2, schedulingConstraints={"topology": [{"key": "rack"}]}))
        tenant.conditions_become(group, **{scheduled: ("False", "Unschedulable")})
        assert tenant.are_unbound(*pods)

        tenant.api.delete(others[1])
        assert sorted(tenant.nodes_of(*pods)) == ["b0", "b1"]
        live = tenant.conditions_become(group, **{scheduled: ("True", "Scheduled")})
        assert live["status"]["conditions"][0]["observedGeneration"] == live["metadata"]["generation"]
        assert tenant.comes_to_rest(group["apiVersion"].partition("/")[0])
        watched = {path.partition("?")[0] for path in asked_for(server, "watch=") if "/apis/scheduling.k8s.io" in path}
        assert watched == {f"/apis/{server.api_version}/podgroups"}

    def test_a_group_that_is_preempted_goes_whole_and_is_told(self, server, tenant):
        scheduled = {SCHEDULED[server.api_version]: ("True", "Scheduled")}
        group = group_of(server, "g", 1, disruptionMode=ALL_OR_NONE[server.api_version])
        _, _, *pods = tenant.create(priority_class("high", 9), group, member("g0", "g"), member("g1", "g"))
        wanted = {"kubernetes.io/hostname": tenant.nodes_of(*pods)[0]}
        tenant.conditions_become(group, **scheduled)
        tenant.create(pod("urgent", {GPU: "8"}, priorityClassName="high", nodeSelector=wanted))
        for each in pods:
            tenant.api.wait_for(each, lambda live: "deletionTimestamp" in live["metadata"])
        tenant.conditions_become(group, **scheduled, DisruptionTarget=("True", "PreemptionByScheduler"))

    def test_a_member_that_has_succeeded_counts(self, server, tenant):
        _, *pods = tenant.create(group_of(server, "g", 2), member("g0", "g"), member("g1", "g"))
        tenant.nodes_of(*pods)
        tenant.set_phase("Succeeded", pods[0])
        tenant.set_phase("Failed", pods[1])
        assert tenant.nodes_of(*tenant.create(member("g1-again", "g")))
        assert asked_for(server, UNLABELLED)

    def test_a_missing_right_to_its_status_is_reported(self, server):
        assert is_the_right_to_its_status_missed(server)


@pytest.mark.parametrize("server", [None], indirect=True, scope="module")
def test_a_server_without_them_is_asked_for_no_other_ended_pods_and_no_more_rights(server, tenant):
    group, *pods = tenant.create(*gang("g", [1, 1]))
    tenant.nodes_of(*pods)
    tenant.set_phase("Succeeded", *pods)
    tenant.status_becomes(group, succeeded=2)
    assert asked_for(server, "labelSelector=scheduling.x-k8s.io/pod-group")
    assert asked_for(server, UNLABELLED) == []
    assert not is_the_right_to_its_status_missed(server)
