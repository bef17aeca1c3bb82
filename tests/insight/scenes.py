from tests.harness import pod


def deployment(name="web", replicas=1, requests=None, kind="Deployment", **spec):
    template = pod(name, requests, {"app": name}, **spec)
    template = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    own = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    if kind == "DaemonSet":
        del own["replicas"]
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": own}


def stored(obj, **status):
    """As if it had been through an API server."""
    meta = {"uid": obj["metadata"]["name"], "resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    return obj | {"metadata": obj["metadata"] | meta, "status": obj.get("status", {}) | status}


def running(name, on, requests=None, labels=None, **spec):
    return stored(pod(name, requests, labels, nodeName=on, **spec), phase="Running")
