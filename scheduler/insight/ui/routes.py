"""What each path under /api answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import msgspec

from scheduler.insight.queue import is_gpu, waiting_jobs
from scheduler.insight.teams import teams_of
from scheduler.insight.ui.details import job_detail, node_detail, pod_detail
from scheduler.insight.ui.overview import overview
from scheduler.insight.ui.readings import Answer, Reading, Readings
from scheduler.insight.ui.search import search
from scheduler.insight.ui.topology import topology
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

Query = Mapping[str, str]


def _noted(scene: Scene, question: Callable[..., Answer], *arguments: Any) -> Answer:
    """With the notes that are about this answer alone."""
    notes: dict[str, None] = {}
    scene.note = notes.setdefault
    return question(scene, *arguments) | {"notes": list(notes)}


def _ask(reading: Reading, question: Callable[..., Answer], *arguments: Any) -> Answer:
    with reading.scene() as scene:
        return _noted(scene, question, *arguments)


def _of_a_whole_cluster(name: str, work: Callable[[Reading], Answer]) -> Callable[[Reading, Query], Answer]:
    def route(reading: Reading, query: Query) -> Answer:
        if reading.data.lacks_nodes:
            raise InsightError("the snapshot has no Nodes, so it is not one of a whole cluster")
        return reading.once(name, lambda: work(reading))

    return route


def _queue(reading: Reading) -> Answer:
    with closing(reading.data.new_scene()) as scene:  # The forecast uses it up.
        return _noted(scene, lambda scene: msgspec.to_builtins(waiting_jobs(scene)))


def _teams(scene: Scene) -> Answer:
    tree = teams_of(scene)
    return {**msgspec.to_builtins(tree), "gpuResources": list(filter(is_gpu, tree.total))}


def _overview(reading: Reading, query: Query) -> Answer:
    answer, data = reading.once("overview", lambda: _ask(reading, overview)), reading.data
    notes = [*data.notes, *answer["notes"]]
    return answer | {"notes": notes, "time": data.time, "origin": data.origin, "namespace": data.namespace}


ROUTES: dict[str, Callable[[Reading, Query], Answer]] = {
    "/api/overview": _overview,
    "/api/node": lambda reading, query: _ask(reading, node_detail, query.get("name", "")),
    "/api/explain": lambda reading, query: _ask(reading, pod_detail, query.get("pod", ""), reading.data.namespace),
    "/api/job": lambda reading, query: _ask(reading, job_detail, query.get("name", "")),
    "/api/search": lambda reading, query: _ask(reading, search, query.get("text", ""), reading.data.namespace),
    "/api/queue": _of_a_whole_cluster("queue", _queue),
    "/api/teams": _of_a_whole_cluster("teams", lambda reading: _ask(reading, _teams)),
    "/api/topology": lambda reading, query: _ask(reading, topology, query.get("by", "")),
}


def answer_to(readings: Readings, path: str, query: Query) -> Answer:
    if path == "/api/overview" and "fresh" in query:
        readings.refresh()
    reading = readings.latest
    answer, given = ROUTES[path](reading, query), reading.data.given_namespace
    return answer | {"readAt": reading.read_at, "refreshError": readings.failure, "givenNamespace": given}
