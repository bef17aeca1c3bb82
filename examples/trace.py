"""Logs and counts every hook, in the order in which a Pod meets them. It changes no decision."""

import structlog
from prometheus_client import Counter

from scheduler.sdk import Plugin, Status

CALLS = Counter("example_trace_calls", "Calls of the Trace plugin.", ["hook"])


def trace(hook, pod):
    CALLS.labels(hook).inc()
    structlog.get_logger().info("trace", hook=hook, pod=pod.key)


class Trace(Plugin):
    def pre_enqueue(self, pod):
        trace("pre_enqueue", pod)

    def sort_key(self, pod, queued_at):
        trace("sort_key", pod)
        return -pod.priority, queued_at

    async def fetch(self, pod):
        trace("fetch", pod)

    def pre_filter(self, state, pod):
        trace("pre_filter", pod)

    def filter(self, state, pod, nodes):
        trace("filter", pod)

    def post_filter(self, state, pod, diagnosis):
        trace("post_filter", pod)

    def pre_score(self, state, pod, nodes):
        trace("pre_score", pod)

    def score(self, state, pod, nodes):
        trace("score", pod)
        return 0

    def normalize_score(self, state, pod, scores):
        trace("normalize_score", pod)
        return scores

    def reserve(self, state, pod, node_name):
        trace("reserve", pod)

    def unreserve(self, state, pod, node_name):
        trace("unreserve", pod)

    def permit(self, state, pod, node_name):
        trace("permit", pod)

    def pre_bind_pre_flight(self, state, pod, node_name):
        trace("pre_bind_pre_flight", pod)

    async def pre_bind(self, state, pod, node_name):
        trace("pre_bind", pod)

    async def bind(self, state, pod, node_name):
        trace("bind", pod)
        return Status.skip()

    async def post_bind(self, state, pod, node_name):
        trace("post_bind", pod)
