"""The answer about a job, on a real API server with the daemon running."""

from scheduler.sandbox.builders import custom_resource_definition
from tests.batch.scenes import CONFIG, elastic_quota, gang
from tests.devices import builders as dra
from tests.integration.support import free_port, node, pod, wait_bound, wait_for, wait_pending


def test_the_fix_starts_the_job_and_its_records_say_where(private_plane, cli):
    plane = private_plane()
    api, port, log = plane.api, free_port(), cli.folder / "audit.log"
    api.create_all(map(custom_resource_definition, ("podgroups", "elasticquotas")))
    quota, (group, *members) = elastic_quota("default", {}, {"cpu": "8"}), gang("g", [4, 4])
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": True}
    for each in members:
        each["metadata"]["ownerReferences"] = [owner]
    api.create_all([node("a"), node("b"), quota, pod("r", {"cpu": "3"}, nodeName="a"), group, *members])
    plane.start_berth(CONFIG, [f"--secure-port={port}", "--bind-address=127.0.0.1", f"--audit-log-path={log}"])
    told, live = wait_pending(api, "g1", "its max"), ("--kubeconfig", plane.kubeconfig())

    answer = cli.json("explain", "job/train", *live)
    assert (answer["stage"], answer["heldBy"], answer["message"]) == ("gang", "quota", told)
    assert cli.json("explain", "podgroup/g", *live) == answer | {"job": "podgroup/g"}
    cli.run("snapshot", snapshot := cli.folder / "snapshot.json", *live)
    assert cli.json("explain", "job/train", "--snapshot", snapshot)["fixes"] == answer["fixes"]

    more, raised = next(fix["changes"] for fix in answer["fixes"] if fix["changes"][0]["action"] == "add-nodes")
    assert (more["count"], raised["amounts"]) == (1, {"cpu": "11"})
    api.create(node("c"))
    api.patch(quota, {"spec": {"max": raised["amounts"]}})
    nodes = {name: wait_bound(api, name) for name in ("g0", "g1")}
    wait_for(lambda: log.read_text().count('"scheduled"') == 2)
    for records in ["--daemon", f"127.0.0.1:{port}", "--daemon-insecure"], ["--audit-log", log]:
        answer = cli.json("explain", "podgroup/g", *live, *records)
        assert (answer["stage"], answer["source"]) == ("bound", "record")
        assert {each["name"]: each["node"] for each in answer["records"]} == nodes


def test_a_node_with_devices_starts_the_gang(private_plane, cli):
    plane = private_plane()
    api, live = plane.api, ("--kubeconfig", plane.kubeconfig())
    api.create_all(map(custom_resource_definition, ("podgroups", "elasticquotas")))
    api.create_all([node("a"), dra.device_class(), dra.resource_slice("a", 4), dra.claim("r", count=2), dra.user("r")])
    plane.start_berth(CONFIG)
    wait_bound(api, "r")
    group, *members = gang("g", [1, 1])
    for each in members:
        each["spec"]["resourceClaims"] = [{"name": "c", "resourceClaimName": each["metadata"]["name"]}]
    api.create_all([dra.claim("g0", count=2), dra.claim("g1", count=2), group, *members])
    told = wait_pending(api, "g1", "cannot allocate")
    answer = cli.json("explain", "podgroup/g", *live)
    (ending,), (more,) = (fix["changes"] for fix in answer["fixes"])
    assert (answer["message"], ending["pods"], more["count"]) == (told, ["default/r"], 1)
    api.create_all([node("b"), dra.resource_slice("b", 4)])
    assert "b" in {wait_bound(api, name) for name in ("g0", "g1")}
