"""Each way of proving who the scheduler is, and what it says when that fails."""

import json
import sys

import pytest

from scheduler.sandbox.certificates import Authority
from tests.integration.support import free_port, http_get, node, pod, wait_bound

RBAC = "rbac.authorization.k8s.io"


def client_certificate(plane):
    certificate, key = plane.authority.issue("berth", ["system:masters"])
    return {"client-certificate": str(certificate), "client-key": str(key)}


def exec_plugin(plane):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": plane.token}})
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({answer!r})"]}}


def grant(api, role):
    api.create(
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": f"berth-{role}"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": "berth", "namespace": "default"}],
        }
    )


@pytest.mark.parametrize("user", [client_certificate, exec_plugin])
def test_it_binds_as(plane, api, berth, user):
    api.create_all([node("only"), pod("web")])
    berth(kubeconfig=plane.kubeconfig(user=user(plane)))
    assert wait_bound(api, "web") == "only"


def test_a_wrong_token_is_named_and_a_rotated_one_is_taken_up(plane, api, berth):
    api.create_all([node("only"), pod("web")])
    token = plane.write("token", "stale")
    daemon = berth(kubeconfig=plane.kubeconfig(user={"tokenFile": str(token)}))
    daemon.wait_for_log("the API server rejected the credentials (401 Unauthorized)")
    token.write_text(plane.token)
    assert wait_bound(api, "web") == "only"


def test_a_server_that_another_authority_signed_is_not_trusted(plane, berth, tmp_path):
    kubeconfig = plane.kubeconfig()
    kubeconfig.write_text(kubeconfig.read_text().replace(str(plane.ca_path), str(Authority(tmp_path).path)))
    daemon = berth(kubeconfig=kubeconfig)
    daemon.wait_for_log(f"the certificate of the API server at {plane.url} is not trusted")
    assert daemon.terminate() == 0


def test_missing_rights_are_named_and_kube_schedulers_roles_are_enough(plane, api, berth):
    api.create_all([node("only"), pod("web")])
    port = free_port()
    flags = [f"--metrics-port={port}", "--bind-address=127.0.0.1"]
    daemon = berth(flags=flags, kubeconfig=plane.kubeconfig(plane.service_account_token("berth")))
    daemon.wait_for_log('cannot list resource "nodes"')
    daemon.wait_for_log("create pods/binding")
    assert http_get(port, "/readyz") is None

    grant(api, "system:kube-scheduler")
    grant(api, "system:volume-scheduler")
    assert wait_bound(api, "web") == "only"
    daemon.wait_until(lambda: http_get(port, "/readyz"), "it to be ready")
