"""Builders and waits that the integration tests share."""

import urllib.request

from scheduler.sandbox.builders import namespace, node, pending_message, pod
from scheduler.sandbox.processes import free_port, wait_for
from tests.sandbox.programs import program

__all__ = [
    "events",
    "free_port",
    "http_get",
    "namespace",
    "node",
    "pending_message",
    "pod",
    "priority_class",
    "program",
    "wait_bound",
    "wait_event",
    "wait_for",
    "wait_pending",
]


def priority_class(name, value, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        **fields,
    }


def _as_pod(target):
    """A Pod's dict, from itself or from `NAME` or `NAMESPACE/NAME`."""
    if not isinstance(target, str):
        return target
    space, _, name = target.rpartition("/")
    return pod(name, namespace=space or "default")


def wait_bound(api, target, timeout=60):
    """The name of the node that the Pod is bound to."""
    return api.wait_for(_as_pod(target), lambda live: live["spec"].get("nodeName"), timeout)["spec"]["nodeName"]


def wait_pending(api, target, mentions="", timeout=60):
    """The Pod's PodScheduled=False message, once it has one that contains `mentions`."""

    def refused(live):
        return (message := pending_message(live)) and mentions in message

    return pending_message(api.wait_for(_as_pod(target), refused, timeout))


def events(api, regarding=None, reason=None):
    """The Events of all namespaces, or only those about the object of this name, or with this reason."""
    return [
        event
        for event in api.items("/apis/events.k8s.io/v1/events")
        if regarding in (None, event["regarding"].get("name")) and reason in (None, event.get("reason"))
    ]


def wait_event(api, regarding, reason, timeout=60):
    return wait_for(lambda: events(api, regarding, reason), f"a {reason} Event about {regarding}", timeout)[0]


def http_get(port, path):
    """The body of a 200 from a plain port on loopback, or None."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read().decode()
    except OSError:
        return None
