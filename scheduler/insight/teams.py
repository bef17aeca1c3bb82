"""The tree of teams, with the figures by which quotas and fair shares are kept."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from scheduler.batch import teams as sharing
from scheduler.batch.quotas import Quotas, quotas_of
from scheduler.batch.tree import team_of_queue
from scheduler.formats.moments import seconds_stamp
from scheduler.formats.nearest import did_you_mean
from scheduler.insight.queue import counting, is_gpu, note_lost_history, pending_jobs
from scheduler.objects.pod import Pod
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene


class Share(msgspec.Struct):
    """Parts of the cluster, each by the team's dominant resource."""

    deserved: float | None
    """Beside the other teams that run or wait. None for a namespace with no quota, which cannot claim any."""
    used: float
    past: float
    standing: float
    """Of siblings, the one with the lowest goes first."""


class Waiting(msgspec.Struct):
    jobs: int
    pods: int
    requests: dict[str, int]


class Team(msgspec.Struct, kw_only=True, rename="camel"):
    """Amounts are millicores for `cpu`, and whole units for the rest. All but its terms cover its descendants too."""

    name: str
    """A namespace, or `queue:NAME`."""
    kind: str
    """ElasticQuota, Queue or Namespace."""
    parent: str | None
    depth: int
    min: dict[str, int]
    max: dict[str, int]
    weight: float
    share: Share | None
    """None if no plugin shares the cluster out."""
    used: dict[str, int]
    borrowed: dict[str, int]
    waiting: Waiting
    past_gpu_hours: float | None
    """Each hour counts half after each half-life. None if no history is kept, or it cannot be read."""
    problems: list[str]


class TeamTree(msgspec.Struct, rename="camel"):
    now: str
    total: dict[str, int]
    """What the cluster has of each resource that is named below, and of each sort of GPU."""
    half_life_seconds: float | None
    teams: list[Team]
    """Each before its children."""


def teams_of(scene: Scene) -> TeamTree:
    """It does not use the scene up."""
    quotas, shares, waiting = counting(scene), sharing.teams_of(scene.cluster), dict[str, list[list[Pod]]]()
    if quotas_of(scene.cluster) is None:
        scene.note("no plugin of this configuration keeps quotas, so each namespace is listed by itself")
    elif shares is None:
        scene.note("no plugin of this configuration shares the cluster out; --config takes the scheduler's own")
    note_lost_history(scene)
    for pods in pending_jobs(scene).values():
        waiting.setdefault(pods[0].team, []).append(pods)
    # As in the daemon's metrics, a gated Pod gives its team no claim to a share.
    asking = {team for team, jobs in waiting.items() if any(not pod.gates for pods in jobs for pod in pods)}
    deserved = {team: part for team, _, _, part in shares.figures(asking)} if shares else {}
    loose = ({pod.team for pod in scene.cluster.pods.values()} | waiting.keys()) - quotas.by_team.keys()
    teams = [
        _team(
            name,
            quotas,
            shares,
            deserved.get(name),
            [job for n in quotas.tree.below(name) for job in waiting.get(n, ())],
        )
        for name in (*_descend(quotas, ""), *sorted(loose))
    ]
    named = {resource for team in teams for resource in (*team.min, *team.max, *team.used, *team.waiting.requests)}
    named.update(filter(is_gpu, set[str]().union(*scene.cluster.resources.allocatable)))
    total = {resource: quotas.supply(resource) for resource in sorted(named)}
    return TeamTree(seconds_stamp(scene.clock.wall()), total, shares.history.half_life if shares else None, teams)


def _descend(quotas: Quotas, parent: str) -> Iterator[str]:
    for child in quotas.tree.children.get(parent, ()):
        yield child
        yield from _descend(quotas, child)


def _sum(parts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Of what is above 0 in each."""
    return dict(sorted(sum((+Counter(part) for part in parts), Counter[str]()).items()))


def _team(
    name: str, quotas: Quotas, shares: sharing.Teams | None, deserved: float | None, jobs: list[list[Pod]]
) -> Team:
    quota, path, below = quotas.of(name), quotas.tree.path(name), quotas.tree.below(name)
    requests, share, hours = quotas.requested([pod for pods in jobs for pod in pods]), None, None
    if shares is not None:
        branch, history = sharing.Branch(name), shares.history
        share = Share(deserved, *shares.parts(branch), shares.share(branch, past=True)[0])
        if history.half_life and not history.missing:
            average = sum(n for each in below for resource, n in history.of(each).items() if is_gpu(resource))
            hours = round(average * history.half_life / math.log(2) / 3600, 2)
    return Team(
        name=name,
        kind=quota.kind if quota else "Namespace",
        parent=path[-2] if path[1:] else None,
        depth=len(path) - 1,
        min=quota.min if quota else {},
        max=quota.max if quota else {},
        weight=quota.weight if quota else 1,
        share=share,
        used=_sum(map(quotas.all_used, below)),
        borrowed=_sum(map(quotas.borrowed, below)) if quota else {},
        waiting=Waiting(len(jobs), requests.pop("pods"), dict(requests)),
        past_gpu_hours=hours,
        problems=[*quota.problems, *quotas.team_problems(name)] if quota else [],
    )


def _everyone(scene: Scene) -> Iterator[Pod]:
    yield from scene.cluster.pods.values()
    yield from map(scene.engine.intake.resolved, scene.pending.values())


def teams_under(scene: Scene, name: str) -> set[str]:
    """That team and its descendants. A Queue may go by its own name. Raises InsightError."""
    scene.engine.intake.resolve_again()
    quotas = counting(scene)
    known = quotas.by_team.keys() | {pod.team for pod in _everyone(scene)}
    if (team := next((each for each in (name, team_of_queue(name)) if each in known), None)) is None:
        raise InsightError(f"no team {name} has a quota or a Pod{did_you_mean(name, sorted(known)[:2000])}")
    return set(quotas.tree.below(team))


def teams_in(scene: Scene, namespace: str) -> set[str]:
    return {namespace, *(pod.team for pod in _everyone(scene) if pod.namespace == namespace)}


def with_ancestors(scene: Scene, teams: Iterable[str]) -> set[str]:
    tree = counting(scene).tree
    return {each for team in teams for each in tree.path(team)}
