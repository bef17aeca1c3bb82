"""The real API server holds Pods that ask for GPUs to the chart's admission policy."""

import json

import pytest

from scheduler.sandbox.api import ApiError
from scheduler.sandbox.builders import namespace
from tests.devices import builders as devices
from tests.install.support import attempt, granted
from tests.integration.support import node, pod, wait_bound, wait_for
from tests.sandbox.programs import program

GPU = {"nvidia.com/gpu": "1"}
OTHER = "default-scheduler"
MIRROR = {"kubernetes.io/config.mirror": "hash"}
RBAC = "rbac.authorization.k8s.io"
POLICY = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/berth-gpu-pods"


def refusal(api, obj):
    """The policy's message, or None if the Pod would be created."""
    try:
        api.request("POST", f"{api.path(obj, named=False)}?dryRun=All", obj)
    except ApiError as error:
        assert error.status == 403, error
        return json.loads(str(error).partition(": ")[2])["message"].split("denied request: ")[1]
    return None


def wrong_scheduler(wanted, allowed="berth", named=OTHER):
    return f"a Pod that asks for {wanted} must wait its turn: set spec.schedulerName to {allowed}, not {named}"


def stray(requests=GPU, **fields):
    return pod("stray", requests, schedulerName=OTHER, **fields)


def containers(**resources):
    return [{"name": "extra", "image": "pause", "resources": resources}]


@pytest.fixture
def policy_free(plane):
    """The API server forgets a policy up to a second after it is deleted, and the next test must not meet it."""
    yield
    plane.wipe()
    probe = stray({**GPU, "example.com/tpu": "1"})
    wait_for(lambda: refusal(plane.api, probe) is None, "the policy to end")


pytestmark = pytest.mark.usefixtures("policy_free")


def enforce(api, admin):
    admin.kubectl("apply", "-f", "deploy/admission-policy.yaml")
    wait_for(lambda: refusal(api, stray()), "the policy to hold")


def test_every_way_to_ask_for_a_gpu_needs_berth_and_no_node(api, admin):
    enforce(api, admin)
    plain, nvidia, by_class = containers(), "nvidia.com/gpu", "deviceclass.resource.kubernetes.io/gpu.example.com"
    ways = [
        (nvidia, pod("both", GPU)),
        ("amd.com/gpu", pod("amd", {"cpu": "1", "amd.com/gpu": "8"})),
        (nvidia, pod("limit-only", containers=containers(limits=GPU))),
        (nvidia, pod("second", containers=[plain[0] | {"name": "first"}, *containers(limits=GPU)])),
        (nvidia, pod("init", initContainers=containers(limits=GPU))),
        (nvidia, pod("sidecar", initContainers=[containers(limits=GPU)[0] | {"restartPolicy": "Always"}])),
        (by_class, pod("by-class", {by_class: "1"})),
        ("devices in spec.resourceClaims", devices.user("claim")),
        (
            "devices in spec.resourceClaims",
            pod("made", resourceClaims=[{"name": "a", "resourceClaimTemplateName": "t"}]),
        ),
    ]
    for wanted, good in ways:
        assert refusal(api, good) is None
        assert refusal(api, good | {"spec": good["spec"] | {"schedulerName": None}}) == wrong_scheduler(wanted)
        assert refusal(api, good | {"spec": good["spec"] | {"nodeName": "n"}}) == (
            f"a Pod that asks for {wanted} must wait its turn, so it may not set spec.nodeName: "
            "choose the node with spec.nodeSelector, and set spec.schedulerName to berth"
        )


def test_other_pods_and_kube_system_are_left_alone(api, admin):
    enforce(api, admin)
    free = [
        stray(None, containers=[{"name": "bare", "image": "pause"}]),
        stray({"cpu": "1", "example.com/fpga": "1"}, nodeName="n"),
        stray({"nvidia.com/gpu": "0"}, nodeName="n"),
        stray(None, resourceClaims=[]),
        stray(namespace="kube-system", nodeName="n"),
    ]
    assert [refusal(api, each) for each in free] == [None] * len(free)
    api.create(namespace("tenant", {"kubernetes.io/metadata.name": "kube-system"}))
    assert refusal(api, stray(namespace="tenant")) == wrong_scheduler("nvidia.com/gpu")


def test_only_a_node_may_create_a_mirror_pod(api, admin):
    enforce(api, admin)
    admin.kubectl("create", "clusterrolebinding", "nodes", "--clusterrole=system:node", "--group=system:nodes")

    def as_node(obj):
        argv = ["create", "--as=system:node:n", "--as-group=system:nodes", "--validate=false", "--filename=-"]
        return attempt(program("kubectl"), *argv, env=admin.env, input=json.dumps(obj))

    mirror = stray(annotations=MIRROR, nodeName="n")
    assert "may not set spec.nodeName" in refusal(api, mirror)
    wait_for(lambda: "may not set spec.nodeName" in as_node(stray(nodeName="n")).stderr, "the node's refusal")
    assert as_node(mirror).stdout == "pod/stray created\n"


def test_an_older_pod_is_still_bound_changed_and_deleted(api, admin):
    older = pod("older", GPU, schedulerName=OTHER)
    older["metadata"]["finalizers"] = ["example.com/keep"]
    api.create(older)
    enforce(api, admin)
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "older"}, "target": {"name": "n"}}
    api.request("POST", f"{api.path(older)}/binding", binding)
    api.patch(older, {"metadata": {"labels": {"a": "b"}}, "spec": {"activeDeadlineSeconds": 60}})
    assert api.patch(older, {"status": {"phase": "Running"}}, "status")["spec"]["nodeName"] == "n"
    api.delete(older)
    api.patch(older, {"metadata": {"finalizers": None}})
    assert api.find(older) is None


def test_the_roles_for_tenants_cannot_post_a_binding(api):
    roles = [api.get(f"/apis/{RBAC}/v1/clusterroles/system:aggregate-to-{name}") for name in ("view", "edit", "admin")]
    creates = {name for role in roles for verb, _, name in granted(role["rules"]) if verb == "create"}
    assert creates & {"pods", "pods/binding", "bindings"} == {"pods"}


def test_berth_binds_under_the_policy_and_a_daemon_set_is_no_exception(plane, api, admin, kubelet):
    admin.install(admissionPolicy={"enabled": True})
    wait_for(lambda: refusal(api, stray()), "the policy to hold")
    api.create(node("n", {"nvidia.com/gpu": "2"}))
    container = kubelet.run_release()
    assert wait_bound(api, api.create(pod("train", GPU))) == "n"

    plane.start_controllers("daemonset-controller,validatingadmissionpolicy-status-controller")
    template = {"metadata": {"labels": {"app": "burn"}}, "spec": stray()["spec"]}
    spec = {"selector": {"matchLabels": {"app": "burn"}}, "template": template}
    daemons = api.create({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "burn"}, "spec": spec})
    told = wrong_scheduler("nvidia.com/gpu")
    wait_for(lambda: any(told in each["message"] for each in api.items("/api/v1/events")), "FailedCreate")
    api.patch(daemons, {"spec": {"template": {"spec": {"schedulerName": "berth"}}}})
    (made,) = wait_for(lambda: api.items("/api/v1/pods?labelSelector=app%3Dburn"), "the DaemonSet's Pod")
    assert wait_bound(api, made) == "n"
    container.assert_never_refused()
    assert api.wait_for(POLICY, lambda live: "typeChecking" in live["status"])["status"]["typeChecking"] == {}


def test_the_values_say_what_is_covered(api, admin):
    policy = {
        "enabled": True,
        "resourceNames": ["example.com/tpu", "nvidia.com/mig-*"],
        "resourceClaims": False,
        "exemptNamespaces": ["operator"],
        "extraSchedulerNames": ["west"],
    }
    admin.install(admissionPolicy=policy, schedulerName="east", config={"profiles": [{}, {"schedulerName": "pack"}]})
    api.create(namespace("operator"))
    tpu, allowed = {"example.com/tpu": "1"}, "east or pack or west"
    assert wait_for(lambda: refusal(api, pod("p", tpu))) == wrong_scheduler("example.com/tpu", allowed, "berth")
    assert refusal(api, stray({"nvidia.com/mig-1g.5gb": "1"})) == wrong_scheduler("nvidia.com/mig-1g.5gb", allowed)
    assert refusal(api, stray(tpu, namespace="kube-system")) == wrong_scheduler("example.com/tpu", allowed)
    free = [stray(), stray(tpu, namespace="operator"), devices.user("claim", schedulerName=OTHER)]
    free += [pod("p", tpu, schedulerName=name) for name in ("east", "pack", "west")]
    assert [refusal(api, each) for each in free] == [None] * len(free)


def test_a_trial_warns_and_admits(admin):
    admin.install(admissionPolicy={"enabled": True, "validationActions": ["Warn", "Audit"], "exemptNamespaces": []})
    argv = [program("kubectl"), "create", "--dry-run=server", "--validate=false", "--filename=-"]

    def warned():
        done = attempt(*argv, env=admin.env, input=json.dumps(stray(namespace="kube-system")))
        assert done.returncode == 0, done.stderr
        return done.stderr

    assert wrong_scheduler("nvidia.com/gpu") in wait_for(warned, "the warning")
