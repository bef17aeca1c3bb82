"""Which nodes a drain names, and what it does to gangs and PodDisruptionBudgets."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from scheduler.actions.disruption_budgets import Budgets
from scheduler.batch.gangs import gangs_of
from scheduler.formats.nearest import did_you_mean
from scheduler.insight.simulate_answer import BrokenGang, Drained, Outcome, StrainedBudget
from scheduler.insight.simulate_copies import node_named
from scheduler.insight.text import some_of
from scheduler.objects.kinds import DISRUPTION_BUDGET, DisruptionBudget
from scheduler.objects.pod import Pod
from scheduler.objects.selector_text import parse_selector
from scheduler.objects.selectors import Selector, selector_of
from scheduler.scene.manifests import InsightError
from scheduler.scene.scene import Scene

_ONE_WORD = re.compile(r"[\w.-]*")
_PERCENTAGE = re.compile(r"\d{1,3}%", re.ASCII)


def nodes_to_drain(scene: Scene, asked: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for text in asked for name in _nodes_of(scene, text)))


def _nodes_of(scene: Scene, text: str) -> list[str]:
    """One word is a node's name, unless it is only a label's."""
    cluster = scene.cluster
    if cluster.node(text) is not None or (_ONE_WORD.fullmatch(text) and text not in cluster.label_keys):
        return [node_named(scene, text).name]
    try:
        selector = parse_selector(text)
    except ValueError as error:
        raise InsightError(f"--drain {text!r} is neither a node nor a label selector: {error}") from None
    if names := [node.name for node in cluster.nodes if node is not None and selector.matches(node.labels)]:
        return names
    if all(map(cluster.node, text.removeprefix("node/").split(","))):
        raise InsightError(f"--drain {text!r} matches no node; give each node's bare name with a --drain of its own")
    raise InsightError(f"--drain {text!r} matches no node{_why_none(scene, selector)}")


def _why_none(scene: Scene, selector: Selector) -> str:
    nodes, keys = scene.cluster.node_by_uid.values(), scene.cluster.label_keys
    for term in sorted(selector.expressions, key=str):
        if not any(term.accepts(node.labels.get(term.key)) for node in nodes):
            if term.key not in keys:
                return f": none has the label {term.key}{did_you_mean(term.key, list(keys)[:5000])}"
            values = sorted({node.labels[term.key] for node in nodes if term.key in node.labels})
            return f": the values of {term.key} are {some_of(values, 8)}"
    return ""


class Drain:
    """Make it while the Pods are still on their nodes, and ask for the `report` once they have been placed anew."""

    def __init__(self, scene: Scene, nodes: list[str], evicted: Sequence[Pod]) -> None:
        self._nodes, self._gangs = nodes, gangs_of(scene.cluster)
        if bare := [pod.key for pod in evicted if pod.controller is None]:
            scene.note(f"no controller would make {some_of(bare)} again after a drain; they are placed as if one did")
        self._broken = list(self._gangs_that_break(evicted))
        self._covered: defaultdict[str, list[Pod]] = defaultdict(list)
        self._covered_twice: set[str] = set()
        self._allowed: dict[str, int] = {}
        if DISRUPTION_BUDGET in scene.kinds:
            self._ask_budgets(scene, evicted)
        else:
            scene.note("PodDisruptionBudgets are not asked, since no profile of the configuration reads them")

    def _gangs_that_break(self, evicted: Sequence[Pod]) -> Iterator[tuple[str, int, list[Pod]]]:
        """Each with how many of its members run, and those that it loses."""
        if (gangs := self._gangs) is None:
            return
        lost = defaultdict[str, list[Pod]](list)
        for pod in filter(gangs.is_member, evicted):
            lost[pod.group].append(pod)
        for key, members in sorted(lost.items()):
            if not gangs.can_spare(members):
                yield key, len(gangs.placed(gangs.by_key[key])), members

    def _ask_budgets(self, scene: Scene, evicted: Sequence[Pod]) -> None:
        budgets = scene.cluster.share(Budgets, scene.clock.now)
        for pod in evicted:
            if pod.phase != "Pending":  # The API server evicts such a Pod whatever its budget says.
                for key in (covering := budgets.spent_by([pod])):
                    self._covered[key].append(pod)
                if len(covering) > 1:
                    self._covered_twice.add(pod.uid)
        neighbours = defaultdict[str, list[Pod]](list)
        for pod in (*scene.cluster.pods.values(), *scene.pending.values()):
            neighbours[pod.namespace].append(pod)
        for key in self._covered:
            budget = budgets.objects.by_key[key]
            self._allowed[key] = disruptions_allowed(budget, neighbours[budget.metadata.namespace])

    def report(self, outcomes: Mapping[str, Outcome]) -> Drained:
        """`outcomes` are by UID. A Pod that has none any more has been moved to another node."""
        stranded = {uid: each.message for uid, each in outcomes.items() if each.node is None}
        budgets = (self._strain(key, pods, stranded) for key, pods in sorted(self._covered.items()))
        gangs = [self._aftermath(*each, stranded) for each in self._broken]
        return Drained(nodes=self._nodes, broken_gangs=gangs, budgets=list(filter(None, budgets)))

    def _aftermath(self, key: str, running: int, lost: list[Pod], stranded: Mapping[str, str]) -> BrokenGang:
        assert self._gangs is not None
        gang, messages = self._gangs.by_key[key], [stranded[pod.uid] for pod in lost if pod.uid in stranded]
        starts = not (messages and self._gangs.missing(gang))
        return BrokenGang(
            gang=key,
            minimum=gang.min_member,
            running=running,
            lost=[pod.key for pod in lost],
            starts_again=starts,
            message="" if starts else messages[0],
        )

    def _strain(self, key: str, pods: list[Pod], stranded: Mapping[str, str]) -> StrainedBudget | None:
        """A drain tries again until the budget has recovered, which takes a replacement that runs."""
        allowed, blocks = self._allowed[key], True
        unreplaced = [pod.key for pod in pods if pod.uid in stranded or pod.controller is None]
        if twice := [pod.key for pod in pods if pod.uid in self._covered_twice]:
            reason = f"another budget covers {some_of(twice)} too, and the API server evicts no Pod that has two"
        elif len(pods) <= allowed:
            return None
        elif not allowed:
            reason = "it allows no eviction"
        elif len(unreplaced) >= allowed:
            reason = f"it allows {allowed} at a time, and {some_of(unreplaced)} would not run again"
        else:
            reason, blocks = f"it allows {allowed} at a time, so the drain waits for replacements to be ready", False
        return StrainedBudget(budget=key, allowed=allowed, pods=[pod.key for pod in pods], blocks=blocks, reason=reason)


def disruptions_allowed(budget: DisruptionBudget, in_its_namespace: Iterable[Pod]) -> int:
    """Its status, or what its controller would write there if every Pod that has started were ready."""
    status, spec = budget.status, budget.spec
    if status.observed_generation or status.expected_pods or status.disruptions_allowed:
        return max(0, status.disruptions_allowed)
    selector = selector_of(spec.selector)
    pods = [pod for pod in in_its_namespace if not pod.terminating and selector.matches(pod.labels)]
    healthy = sum(bool(pod.node_name) and pod.phase != "Pending" for pod in pods)
    if spec.max_unavailable is not None:
        desired = max(0, len(pods) - _scaled(budget, "maxUnavailable", spec.max_unavailable, len(pods)))
    elif spec.min_available is not None:
        desired = _scaled(budget, "minAvailable", spec.min_available, len(pods))
    else:
        return 0
    return max(0, healthy - desired)


def _scaled(budget: DisruptionBudget, field: str, value: int | str, total: int) -> int:
    """A percentage is rounded up."""
    if isinstance(value, int) and value >= 0:
        return value
    if isinstance(value, str) and _PERCENTAGE.fullmatch(value) and (percent := int(value[:-1])) <= 100:
        return -(-percent * total // 100)
    raise InsightError(f"PodDisruptionBudget {budget.key}: spec.{field} is {value!r}, not a count or a percentage")
