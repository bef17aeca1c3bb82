"""Small CRDs with the fields, enums and required keys of the published types, so that a bad write is refused."""

TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
COUNT = {"type": "integer", "format": "int32", "minimum": 0}
TIME = {"type": "string", "format": "date-time"}
AMOUNTS = {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True}}


def _record(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def _one_of(*values):
    return TEXT | {"enum": list(values)}


def _list(item):
    return {"type": "array", "items": item}


def _definition(api_version, kind, spec, status, scope="Namespaced", has_status_subresource=True):
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": _record(spec=spec, status=status)},
        "subresources": {"status": {}} if has_status_subresource else {},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]},
    }


def volcano_definitions():
    condition = _record(type=TEXT, status=TEXT, reason=TEXT, message=TEXT, transitionID=TEXT, lastTransitionTime=TIME)
    group = _definition(
        "scheduling.volcano.sh/v1beta1",
        "PodGroup",
        _record(
            minMember=COUNT,
            minTaskMember={"type": "object", "additionalProperties": COUNT},
            minResources=AMOUNTS,
            queue=TEXT | {"default": "default"},
            priorityClassName=TEXT,
            networkTopology=_record(mode=_one_of("hard", "soft") | {"default": "hard"}, highestTierAllowed=COUNT),
        ),
        _record(
            phase=_one_of("Pending", "Inqueue", "Running", "Unknown", "Completed"),
            conditions=_list(condition),
            **dict.fromkeys(("running", "succeeded", "failed"), COUNT),
        ),
        has_status_subresource=False,
    )
    queue = _definition(
        "scheduling.volcano.sh/v1beta1",
        "Queue",
        _record(
            weight=COUNT | {"default": 1},
            capability=AMOUNTS,
            deserved=AMOUNTS,
            guarantee=_record(resource=AMOUNTS),
            parent=TEXT,
            reclaimable=FLAG,
            priority=COUNT,
        ),
        _record("allocated", allocated=AMOUNTS, state=_one_of("Open", "Closing", "Closed", "Unknown"), running=COUNT),
        scope="Cluster",
    )
    return [group, queue]


def native_definition(api_version):
    """The PodGroup of Kubernetes in the version that `api_version` ends with, under any group."""
    is_alpha = api_version.endswith("v1alpha2")
    spec = _record(
        "schedulingPolicy",
        schedulingPolicy=_record(basic=_record(), gang=_record("minCount", minCount=COUNT | {"minimum": 1})),
        schedulingConstraints=_record(topology=_list(_record("key", key=TEXT)) | {"maxItems": 1}),
        disruptionMode=_one_of("Pod", "PodGroup") if is_alpha else _record(single=_record(), all=_record()),
        priorityClassName=TEXT,
        priority={"type": "integer", "format": "int32"},
    )
    condition = _record(
        *("type", "status", "reason", "message", "lastTransitionTime"),
        type=TEXT,
        status=_one_of("True", "False", "Unknown"),
        reason=TEXT | {"pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"},
        message=TEXT | {"maxLength": 32768},
        lastTransitionTime=TIME,
        observedGeneration={"type": "integer", "minimum": 0},
    )
    conditions = _list(condition) | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    return _definition(api_version, "PodGroup", spec, _record(conditions=conditions))
