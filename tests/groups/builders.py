"""Kubernetes' and Volcano's PodGroups, their Pods, and a cluster that writes their status as the daemon does."""

from scheduler.batch.gangs import gangs_of
from scheduler.batch.standing import problems, status_of_group
from tests.sharing.cluster import GpuCluster, config, job, stamp

ALPHA, BETA, VOLCANO = "scheduling.k8s.io/v1alpha2", "scheduling.k8s.io/v1beta1", "scheduling.volcano.sh/v1beta1"


def _object(api_version, kind, name, spec, **meta):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **meta}, "spec": spec}


def native_group(name, min_count, version=BETA, namespace="default", **spec):
    """A `min_count` of None is the basic policy."""
    policy = {"basic": {}} if min_count is None else {"gang": {"minCount": min_count}}
    return _object(version, "PodGroup", name, {"schedulingPolicy": policy, **spec}, namespace=namespace)


def native_pods(group, count, gpus=8, first=0, **more):
    return [job(f"{group}{first + i}", gpus, schedulingGroup={"podGroupName": group}, **more) for i in range(count)]


def volcano_group(name, min_member, namespace="default", annotations=None, **spec):
    spec = {"minMember": min_member, **spec}
    return _object(VOLCANO, "PodGroup", name, spec, namespace=namespace, annotations=annotations or {})


def volcano_pods(group, count, gpus=8, task="", first=0, **more):
    notes = {"scheduling.k8s.io/group-name": group, **({"volcano.sh/task-spec": task} if task else {})}
    return [job(f"{group}{task}{first + i}", gpus, annotations=dict(notes), **more) for i in range(count)]


def queue(name, state="Open", **spec):
    return _object(VOLCANO, "Queue", name, spec) | {"status": {"state": state}}


class GroupCluster(GpuCluster):
    def __init__(self, *objects, **options):
        self.notes = []
        super().__init__(*objects, **options)

    def note(self, work):
        self.notes.append((work.pod.name, work.reason, work.message))

    def status(self, name):
        """Of a PodGroup, once it is written."""
        gangs, key = gangs_of(self.cluster), f"{self.objects['PodGroup', name]['metadata']['namespace']}/{name}"
        wanted = status_of_group(self.cluster, gangs, gangs.groups.holding(key), stamp(self.clock.wall()))
        return self.patch(name, {"status": wanted}, "PodGroup").objects["PodGroup", name]["status"]

    def conditions(self, name):
        return {each["type"]: (each["status"], each["reason"]) for each in self.status(name).get("conditions", ())}

    def problems(self):
        return {(each.subject.metadata.name, each.reason): each.text for each in problems(self.cluster)}

    def succeed_with(self, *names):
        for name in names:
            self.patch(name, {"status": {"phase": "Succeeded"}})
        return self.run()


def cluster_of(*objects, enabled=("Coscheduling", "CapacityScheduling"), volcano=False, **args):
    args["Coscheduling"] = {"replaceVolcano": volcano, **args.get("Coscheduling", {})}
    return GroupCluster(*objects, config=config(enabled, **{k: v for k, v in args.items() if k in enabled})).run()
