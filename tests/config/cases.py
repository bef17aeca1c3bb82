"""Configurations, without apiVersion and kind. The integration tests put the same ones to kube-scheduler."""


def named(*names):
    return [{"name": name} for name in names]


def plugins(**sections):
    return {"profiles": [{"plugins": sections}]}


def args(name, /, **values):
    return {"profiles": [{"pluginConfig": [{"name": name, "args": values}]}]}


def strategy(**values):
    return args("NodeResourcesFit", scoringStrategy=values)


def ratio(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    return strategy(type="RequestedToCapacityRatio", requestedToCapacityRatio={"shape": shape})


def spread(*changes, **values):
    constraint = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    values = {"defaultingType": "List", "defaultConstraints": [constraint | change for change in changes]} | values
    return args("PodTopologySpread", **values)


def affinity(part="matchExpressions", **requirement):
    required = {"nodeSelectorTerms": [{part: [{"key": "disk", **requirement}]}]}
    return args("NodeAffinity", addedAffinity={"requiredDuringSchedulingIgnoredDuringExecution": required})


def extenders(*items):
    """Only checked, never called."""
    return {"extenders": [{"urlPrefix": "https://extender.invalid", **item} for item in items]}


ACCEPTED = {
    "nothing but the header": {},
    "no profiles": {"profiles": []},
    "nulls": {"profiles": [{"plugins": None, "pluginConfig": None}], "leaderElection": None, "parallelism": None},
    "durations": {"leaderElection": {"leaseDuration": "1m30s", "renewDeadline": "0.5m", "retryPeriod": "1500ms"}},
    "durations of zero": {"leaderElection": {"leaseDuration": "0s", "retryPeriod": "0"}},
    "bad timing with no election": {"leaderElection": {"leaderElect": False, "leaseDuration": "5s"}},
    "backoff": {"podInitialBackoffSeconds": 2, "podMaxBackoffSeconds": 2, "percentageOfNodesToScore": 40},
    "a default enabled again": plugins(multiPoint={"enabled": [{"name": "NodeAffinity", "weight": 7}]}),
    "disabled and enabled": plugins(multiPoint={"enabled": named("NodeName"), "disabled": named("NodeName")}),
    "a small negative weight": plugins(multiPoint={"enabled": [{"name": "ImageLocality", "weight": -1}]}),
    "args for a plugin that takes none": args("ImageLocality", anything=1),
    "args with a kind": args(
        "InterPodAffinity", apiVersion="kubescheduler.config.k8s.io/v1", kind="InterPodAffinityArgs"
    ),
    "an affinity weight of zero": args("InterPodAffinity", hardPodAffinityWeight=0),
    "a resource weight of zero": strategy(type="MostAllocated", resources=[{"name": "cpu", "weight": 0}]),
    "no resources": strategy(type="MostAllocated", resources=[]),
    "a shape": ratio((0, 0), (100, 10)),
    "balanced resources": args("NodeResourcesBalancedAllocation", resources=named("cpu", "example.com/gpu")),
    "ignored resources": args("NodeResourcesFit", ignoredResources=["a.io/b"], ignoredResourceGroups=["c.io"]),
    "default constraints": spread({}, {"whenUnsatisfiable": "DoNotSchedule", "minDomains": 2}),
    "no default constraints": spread(),
    "added affinity": affinity(operator="Gt", values=["3"]),
    "one preemption limit of zero": args("DefaultPreemption", minCandidateNodesPercentage=0),
    "no wait for volumes": args("VolumeBinding", bindTimeoutSeconds=0),
    "a filter timeout": args("DynamicResources", filterTimeout="1m0s"),
}

_FIT = "profiles[0].pluginConfig[0].args.scoringStrategy"
REFUSED = {
    "an old version": ({"apiVersion": "kubescheduler.config.k8s.io/v1beta3"}, "change that line"),
    "a lower-case kind": ({"kind": "kubeschedulerconfiguration"}, "kind: must be KubeSchedulerConfiguration"),
    "a field in the wrong case": ({"profiles": [{"SchedulerName": "a"}]}, "did you mean schedulerName?"),
    "a point in the wrong case": (plugins(prefilter={}), "plugins.prefilter: unknown field; did you mean preFilter?"),
    "a field of an old version": ({"healthzBindAddress": ""}, "gone from v1"),
    "a field of args": (args("NodeResourcesFit", scoringStrategie={}), "did you mean scoringStrategy?"),
    "a quoted boolean": ({"leaderElection": {"leaderElect": "false"}}, "drop the quotes"),
    "a fractional weight": (plugins(score={"enabled": [{"name": "NodeAffinity", "weight": 1.5}]}), "whole number"),
    "a huge weight": (plugins(score={"enabled": [{"name": "NodeAffinity", "weight": 2**31}]}), "2147483647"),
    "a bare name": (plugins(score={"disabled": ["ImageLocality"]}), "write `name: ImageLocality`"),
    "a duration as a number": ({"leaderElection": {"leaseDuration": 15}}, "as in 15s"),
    "a duration in days": ({"leaderElection": {"leaseDuration": "1d"}}, "leaseDuration: '1d' has the unknown unit"),
    "seconds with a unit": ({"podInitialBackoffSeconds": "1s"}, "write the number alone"),
    "a short lease": ({"leaderElection": {"leaseDuration": "5s"}}, "5s must be longer than renewDeadline"),
    "an old lock": ({"leaderElection": {"resourceLock": "endpointsleases"}}, "must be leases"),
    "a long first backoff": ({"podInitialBackoffSeconds": 20}, "more than podMaxBackoffSeconds"),
    "a percentage above 100": ({"profiles": [{"percentageOfNodesToScore": 150}]}, "100, not 150"),
    "no parallelism": ({"parallelism": 0}, "parallelism: must be"),
    "a negative burst": ({"clientConnection": {"burst": -1}}, "clientConnection.burst"),
    "a profile twice": ({"profiles": [{"schedulerName": "a"}] * 2}, "earlier profile is named 'a'"),
    "an unnamed second profile": ({"profiles": [{"schedulerName": "a"}, {}]}, "profiles[1].schedulerName: is required"),
    "an empty profile name": ({"profiles": [{"schedulerName": ""}]}, "schedulerName: is required"),
    "two queues": (
        {
            "profiles": [
                {"schedulerName": "a"},
                {"schedulerName": "b", "plugins": {"queueSort": {"enabled": named("PrioritySort")}}},
            ]
        },
        "share one queue",
    ),
    "a plugin in the wrong case": (plugins(score={"enabled": named("nodeaffinity")}), "did you mean NodeAffinity?"),
    "a removed plugin": (plugins(filter={"enabled": named("EBSLimits")}), "done by NodeVolumeLimits"),
    "args of a removed plugin": (args("EBSLimits"), "done by NodeVolumeLimits"),
    "a point that a plugin lacks": (plugins(filter={"enabled": named("ImageLocality")}), "it runs at score"),
    "a plugin twice": (plugins(score={"enabled": named("ImageLocality") * 2}), "enabled twice"),
    "a plugin twice in multiPoint": (plugins(multiPoint={"enabled": named("NodeName") * 2}), "enabled twice"),
    "args twice": ({"profiles": [{"pluginConfig": named("InterPodAffinity") * 2}]}, "join the two"),
    "a negative weight": (plugins(score={"enabled": [{"name": "NodeAffinity", "weight": -5}]}), "1 or more, not -5"),
    "no plugins": (plugins(multiPoint={"disabled": named("*")}), "needs one queueSort plugin"),
    "no binder": (plugins(bind={"disabled": named("*")}), "needs a bind plugin"),
    "args of another kind": (args("NodeResourcesFit", kind="NodeAffinityArgs"), "must be NodeResourcesFitArgs"),
    "a strategy without a type": (strategy(resources=named("cpu")), f"{_FIT}.type: is required"),
    "a misspelt strategy": (strategy(type="MostAlocated"), "did you mean MostAllocated?"),
    "a heavy resource": (strategy(type="MostAllocated", resources=[{"name": "cpu", "weight": 101}]), "1 to 100"),
    "a ratio without a shape": (strategy(type="RequestedToCapacityRatio"), "needs requestedToCapacityRatio.shape"),
    "an empty shape": (ratio(), "at least one point"),
    "a score of 100": (ratio((0, 100)), f"{_FIT}.requestedToCapacityRatio.shape[0].score: must be from 0 to 10"),
    "an unsorted shape": (ratio((50, 0), (50, 10)), "greater than that of the point before"),
    "a group with a slash": (args("NodeResourcesFit", ignoredResourceGroups=["a.io/b"]), "before the /"),
    "a bad resource name": (args("NodeResourcesFit", ignoredResources=["a b"]), "ignoredResources[0]"),
    "a weight in balance": (args("NodeResourcesBalancedAllocation", resources=[{"name": "cpu", "weight": 2}]), "be 1"),
    "a balanced resource twice": (args("NodeResourcesBalancedAllocation", resources=named("cpu") * 2), "listed twice"),
    "a heavy affinity": (args("InterPodAffinity", hardPodAffinityWeight=101), "from 0 to 100"),
    "no candidates": (args("DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=0), "0 too"),
    "constraints of the system": (spread({}, defaultingType="System"), "must be List"),
    "no skew": (spread({"maxSkew": 0}), "maxSkew: must be from 1"),
    "a constraint twice": (spread({}, {}), "an earlier constraint"),
    "a default selector": (spread({"labelSelector": {}}), "must be left out"),
    "In without values": (affinity(operator="In"), "at least one value"),
    "Gt with a word": (affinity(operator="Gt", values=["ssd"]), "exactly one whole number"),
    "a field that must exist": (affinity("matchFields", operator="Exists"), "In or NotIn"),
    "a negative wait": (args("VolumeBinding", bindTimeoutSeconds=-1), "0 or more"),
    "a shape behind a gate": (args("VolumeBinding", shape=[{"utilization": 0, "score": 0}]), "StorageCapacityScoring"),
    "a negative timeout": (args("DynamicResources", filterTimeout="-1s"), "0s or more"),
    "an extender without weight": (extenders({"prioritizeVerb": "p"}), "extenders[0].weight"),
    "two binding extenders": (extenders({"bindVerb": "b"}, {"bindVerb": "b"}), "only one extender can bind"),
    "a managed native resource": (extenders({"managedResources": named("cpu")}), "not an extended resource"),
    "a resource managed twice": (extenders(*[{"managedResources": named("a.io/b")}] * 2), "listed above already"),
    "enableHttps": (extenders({"enableHttps": True}), "did you mean enableHTTPS?"),
    "insecure with an authority": (extenders({"tlsConfig": {"insecure": True, "caData": "YQ=="}}), "cannot be true"),
}
"""Each with some words of Berth's error."""
