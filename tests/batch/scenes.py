from scheduler.sandbox.builders import elastic_quota, pod_group
from scheduler.testing import Harness, pod

__all__ = ["CONFIG", "batch", "elastic_quota", "gang", "members", "placed", "pod_group"]

CONFIG = {
    "profiles": [
        {
            "schedulerName": "berth",
            "plugins": {
                "multiPoint": {"enabled": [{"name": "Coscheduling"}, {"name": "CapacityScheduling"}]},
                "queueSort": {"disabled": [{"name": "PrioritySort"}]},
            },
        }
    ]
}


def batch(*objects, plugin=None, **args):
    config = CONFIG
    if plugin:
        plugins = CONFIG["profiles"][0]["plugins"]
        enabled = {"enabled": [*plugins["multiPoint"]["enabled"], {"name": plugin.name}]}
        config = {
            "profiles": [
                {
                    "plugins": plugins
                    | {"multiPoint": enabled, "bind": {"enabled": [{"name": plugin.name}] * plugin.overrides("bind")}}
                }
            ]
        }
    if args:
        given = [{"name": name, "args": each} for name, each in args.items()]
        config = {"profiles": [config["profiles"][0] | {"pluginConfig": given}]}
    return Harness(*filter(None, [plugin]), *objects, config=config)


def members(name, cpus, on=(), first=0, **spec):
    labels = {"scheduling.x-k8s.io/pod-group": name, "app": name}
    homes = [{"nodeName": each} for each in on] + [{}] * len(cpus)
    return [
        pod(f"{name}{first + i}", {"cpu": str(cpu)}, dict(labels), **homes[i], **spec) for i, cpu in enumerate(cpus)
    ]


def gang(name, cpus, least=None, group=None, **spec):
    own = pod_group(name, least or len(cpus), namespace=spec.get("namespace", "default"), **(group or {}))
    return [own, *members(name, cpus, **spec)]


def placed(cluster, prefix):
    """The nodes of the bound Pods whose names start so."""
    names = [name for kind, name in cluster.objects if kind == "Pod" and name.startswith(prefix)]
    return sorted(filter(None, map(cluster.node_of, names)))
