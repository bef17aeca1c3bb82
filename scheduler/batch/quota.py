"""A team's terms, from its ElasticQuotas or its Volcano Queue."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from scheduler.batch.tree import team_of_queue
from scheduler.objects.groups.volcano import ROOT_QUEUE, Queue
from scheduler.objects.quantity import format_amount
from scheduler.objects.quotas import PARENT_ANNOTATION, WEIGHT_ANNOTATION, ElasticQuota, amounts


class Quota(NamedTuple):
    """A resource that `max` lacks has no limit, and one that `min` lacks has no guarantee."""

    kind: str
    name: str
    min: dict[str, int]
    max: dict[str, int]
    problems: tuple[str, ...]
    weight: float
    parent: str
    """As it is written. The tree has the one that holds."""
    weight_problem: str
    set_aside: dict[str, int]
    """The part of its min that is not lent."""
    is_reclaimable: bool
    """False if other teams may not evict its Pods, whatever it has borrowed."""

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}"


_LIGHTEST, _HEAVIEST = 0.001, 1_000_000


def _weight(text: str) -> tuple[float, str]:
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if _LIGHTEST <= weight <= _HEAVIEST:
        return weight, ""
    return 1, f"{WEIGHT_ANNOTATION} is {text[:40]!r}, not a number from {_LIGHTEST} to {_HEAVIEST:,}; it is read as 1"


def _bring_within(least: dict[str, int], most: dict[str, int]) -> list[str]:
    problems = []
    for resource in sorted(least.keys() & most.keys()):
        if least[resource] > most[resource]:
            low, high = format_amount(resource, least[resource]), format_amount(resource, most[resource])
            problems.append(f"min {resource} is {low}, above max {high}; min is read as {high}")
            least[resource] = most[resource]
    return problems


def of_namespace(objects: list[ElasticQuota]) -> Quota:
    """Where they contradict themselves or each other, the lowest figure holds, which takes from nobody else."""
    names = sorted(each.metadata.name for each in objects)
    problems = [f"the namespace has the quotas {' and '.join(names)}; the lowest min and max hold"] if names[1:] else []
    least: dict[str, int] = {}
    most: dict[str, int] = {}
    for each in objects:
        for lowest, given in ((least, each.spec.min), (most, each.spec.max)):
            for resource, amount in amounts(given).items():
                lowest[resource] = max(0, min(amount, lowest.get(resource, amount)))
    problems += _bring_within(least, most)
    notes = [each.metadata.annotations for each in sorted(objects, key=lambda each: each.key)]
    weight, weight_problem = min(
        (_weight(n[WEIGHT_ANNOTATION]) for n in notes if WEIGHT_ANNOTATION in n), default=(1, "")
    )
    parent = next(filter(None, (each.get(PARENT_ANNOTATION, "").strip() for each in notes)), "")
    name = f"{objects[0].metadata.namespace}/{'+'.join(names)}"
    return Quota("ElasticQuota", name, least, most, tuple(problems), weight, parent, weight_problem, {}, True)


def of_queue(queue: Queue) -> Quota:
    terms = queue.terms()
    most = {resource: max(0, amount) for resource, amount in amounts(terms.capability).items()}
    guarantee = +Counter(amounts(terms.guarantee.resource))
    least = dict(Counter(amounts(terms.deserved)) | guarantee)
    problems = tuple(_bring_within(least, most))
    parent = "" if terms.parent in ("", ROOT_QUEUE) else team_of_queue(terms.parent)
    set_aside = {resource: min(amount, least[resource]) for resource, amount in guarantee.items()}
    weight = min(max(terms.weight, 1), _HEAVIEST)
    return Quota("Queue", queue.key, least, most, problems, weight, parent, "", set_aside, terms.reclaimable)
