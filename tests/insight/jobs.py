"""Clusters with gangs, and what someone would do to their objects who followed a fix."""

import copy
import math

from scheduler.objects.meta import seconds_of
from scheduler.objects.quantity import amount, format_amount
from tests.batch.scenes import pod_group
from tests.harness import node, pod
from tests.insight.scenes import running, stored
from tests.shapes import GPU

GROUP = "scheduling.x-k8s.io/pod-group"


def gpu_nodes(count, gpus=8, prefix="n", labels=None, **spec):
    return [node(f"{prefix}{i}", {"cpu": "64", GPU: str(gpus)}, labels, **spec) for i in range(count)]


def user(name, on, gpus, labels=None, **spec):
    return running(name, on, {GPU: str(gpus)}, labels, **spec)


def waiting(obj):
    """A scheduler has answered for it."""
    return stored(obj, conditions=[{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}])


def workers(name, gpus, **spec):
    return [waiting(pod(f"{name}-{i}", {GPU: str(n)}, {GROUP: name}, **spec)) for i, n in enumerate(gpus)]


def training(name, gpus, least=None, topology_key="", group=None, **spec):
    where = spec.get("namespace", "default")
    own = pod_group(name, least or len(gpus), namespace=where, topology_key=topology_key, **(group or {}))
    return [stored(own), *workers(name, gpus, **spec)]


def actions(answer):
    return [[change["action"] for change in fix["changes"]] for fix in answer["fixes"]]


def change_of(answer, action):
    return next(change for fix in answer["fixes"] for change in fix["changes"] if change["action"] == action)


def _key(obj):
    return "/".join(filter(None, [obj["metadata"].get("namespace"), obj["metadata"]["name"]]))


def _renamed(obj, name):
    obj = copy.deepcopy(obj)
    obj["metadata"] |= {"name": name, "uid": name}
    return obj


def _end(obj):
    limit = obj["spec"].get("activeDeadlineSeconds")
    return seconds_of(obj["status"]["startTime"]) + limit if limit and "nodeName" in obj["spec"] else math.inf


def applied(objects, changes, job):
    """`job` is the name of the PodGroup."""
    found = {f"{each['kind']}/{_key(each)}": each for each in copy.deepcopy(objects)}
    for change in changes:
        target = found.get(change.get("object"))
        own = [each for each in found.values() if each["metadata"].get("labels", {}).get(GROUP) == job]
        match change["action"]:
            case "raise-max" | "raise-min":
                target["spec"][change["action"].removeprefix("raise-")] |= change["amounts"]
            case "add-nodes":
                for i in range(change["count"]):
                    new = _renamed(found[f"Node/{change['like']}"], name := f"{change['like']}-{i}")
                    new["metadata"]["labels"] |= {"kubernetes.io/hostname": name} | change.get("labels", {})
                    lasting = [each for each in new["spec"].get("taints", ()) if "value" in each]
                    new["spec"] |= {"unschedulable": False, "taints": lasting}
                    new["status"]["allocatable"] |= change.get("amounts", {})
                    found[f"Node/{name}"] = new
            case "end-pods":
                for key in change["pods"]:
                    del found[f"Pod/{key}"]
            case "create-members":
                for i in range(change["count"]):
                    found[f"Pod/more-{i}"] = _renamed(found[f"Pod/{change['like']}"], f"{job}-more-{i}")
            case "create-podgroup":
                found[change["object"]] = pod_group(job, change["count"], namespace=change["object"].split("/")[1])
            case "lower-minimum":
                target["spec"]["minMember"] = change["count"]
            case "drop-topology-key":
                del target["metadata"]["annotations"]["berth/topology-key"]
            case "label-nodes":
                for name in change["nodes"]:
                    found[f"Node/{name}"]["metadata"]["labels"] |= change["labels"]
            case "uncordon":
                for name in change["nodes"]:
                    found[f"Node/{name}"]["spec"]["unschedulable"] = False
            case "repair-nodes":
                for name in change["nodes"]:
                    found[f"Node/{name}"]["spec"]["taints"] = []
            case "tolerate":
                for each in own:
                    each["spec"]["tolerations"] = [
                        {"key": taint.partition("=")[0], "operator": "Exists"} for taint in change["taints"]
                    ]
            case "remove-gates":
                for key in change["pods"]:
                    del found[f"Pod/{key}"]["spec"]["schedulingGates"]
            case "set-time-limit":
                for each in own:
                    each["spec"]["activeDeadlineSeconds"] = change["seconds"]
            case "wait":
                until = seconds_of(change["until"])
                found = {key: each for key, each in found.items() if _end(each) > until}
            case other:
                raise AssertionError(other)
    return list(found.values())


def one_step_smaller(change, objects):
    """Each way to do a little less. A running gang ends whole or not at all."""
    if change["action"] in ("raise-max", "raise-min"):
        ((resource, quantity),) = change["amounts"].items()
        yield change | {"amounts": {resource: format_amount(resource, amount(resource, quantity) - 1)}}
    elif change["action"] in ("add-nodes", "create-members"):
        yield change | {"count": change["count"] - 1}
    elif change["action"] == "end-pods":
        whole = {_key(o): o["metadata"]["labels"].get(GROUP, _key(o)) for o in objects if o["kind"] == "Pod"}
        for spared in dict.fromkeys(map(whole.get, change["pods"])):
            yield change | {"pods": [key for key in change["pods"] if whole[key] != spared]}
    elif "nodes" in change:
        for spared in change["nodes"]:
            yield change | {"nodes": [name for name in change["nodes"] if name != spared]}
