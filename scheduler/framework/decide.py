"""The decision for one Pod. It changes nothing, so the daemon, `explain` and `simulate` all share it."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any

import msgspec
import numpy as np

from scheduler.cache.arrays import Ints, Rows
from scheduler.framework.diagnosis import Diagnosis, Rejected
from scheduler.framework.filtering import (
    delta_of,
    run_filters_around_rivals,
    run_node_filters,
    run_pre_filters,
    take_fetched,
)
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Plan
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Code, Status
from scheduler.objects.pod import Pod

NO_NODES = "no nodes available to schedule pods"
_FEWEST_SAMPLED = 100


class Decision(msgspec.Struct):
    """Holds columns of the cluster, so it is read and dropped before the cluster changes."""

    diagnosis: Diagnosis
    feasible: Rows
    placed: Pod | None = None
    """The Pod on its node, with its plugins' choices, ready to be assumed. None if no node passed."""
    scores: dict[str, Ints | int] = msgspec.field(default_factory=dict)
    """By plugin, for each of `feasible` or one for all, before weights. An extender's are already weighted."""
    totals: Ints | None = None
    """None if there was nothing to choose between."""
    position: int = 0
    """Of the chosen node among `feasible`."""
    ties: int = 1
    """How many nodes had the best total. One of them was drawn at random."""
    message: str = ""
    plan: Plan | None = None
    """Of all PostFilter plugins together, once they have run or if there is nothing for them to do."""


def decide(
    profile: Profile,
    state: CycleState,
    pod: Pod,
    within: Rows | None = None,
    pick: Callable[[Rows], int] | None = None,
    always_score: bool = False,
) -> Decision:
    """Raises PluginError, or a Question if it needs an answer from outside.

    `within` limits the nodes. `pick` takes the place of the scores, and gives a position among those that passed.
    """
    cluster = profile.cluster
    rows = cluster.all_rows if within is None else within
    diagnosis = Diagnosis(len(rows))
    if pod.refusal:
        return Decision(diagnosis, Rows.of(), message=pod.refusal, plan=Plan(Status.unresolvable()))
    if not len(rows):
        return Decision(diagnosis, rows, message=NO_NODES, plan=Plan(Status.unresolvable(), nominate=""))

    if profile.fetch:
        take_fetched(profile, state, pod)
    started = perf_counter()
    rows = run_pre_filters(profile, state, pod, rows, diagnosis)
    started = profile.timed("PreFilter", started, Code.UNRESOLVABLE if diagnosis.pre_filter_message else Code.SUCCESS)
    if len(rows):
        rows = _find_feasible(profile, state, pod, rows, diagnosis)
        profile.timed("Filter", started)

    if state.neighbours is not None and pick is None:
        rows = state.neighbours.narrow(pod, rows)
    decision = Decision(diagnosis, rows)
    if not len(rows):
        decision.message = diagnosis.message()
        return decision

    if pick is not None:
        decision.position = pick(rows)
    elif len(rows) > 1 or always_score:
        totals = decision.totals = _score(profile, state, pod, Nodes(rows, cluster, pod), decision.scores)
        (best,) = (totals == totals[totals.argmax()]).nonzero()
        decision.ties = len(best)
        decision.position = best.item(int(profile.context.random.random() * len(best)))
    row = rows.numbers.item(decision.position)
    choices: dict[str, Any] = {}
    for hook in profile.choose:
        if hook.name not in state.skipped_filters and (choice := hook(state, pod, row)) is not None:
            choices[hook.name] = choice
    decision.placed = pod.on(cluster.names[row], choices)
    for hook in profile.binding_annotations:
        if annotations := hook(state, pod, cluster.names[row]):
            decision.placed = decision.placed.annotated(annotations)
    return decision


def _find_feasible(profile: Profile, state: CycleState, pod: Pod, rows: Rows, diagnosis: Diagnosis) -> Rows:
    cluster = profile.cluster
    if state.home:
        # The node that it preempted for wins over any better one, since victims have paid for it.
        first = rows.where(rows.numbers == cluster.row_of.get(state.home, -1))
        there = cluster.rivals_on(first.numbers.item(0), pod) if len(first) else []
        first = run_filters_around_rivals(profile, state, pod, first, delta_of(cluster, there) if there else None, [])
        if len(first := _consult_extenders(profile, state, pod, first, [])):
            return first
    rows, rest = run_node_filters(profile, state, pod, rows, diagnosis.rejected), profile.filter[profile.node_filters :]
    rows = run_filters_around_rivals(profile, state, pod, rows, cluster.holds.delta(pod), diagnosis.rejected, rest)
    if 0 < profile.spec.percentage_of_nodes_to_score < 100 and state.neighbours is None:
        rows = _sample(profile, state, rows, diagnosis.nodes)
    return _consult_extenders(profile, state, pod, rows, diagnosis.rejected)


def _sample(profile: Profile, state: CycleState, rows: Rows, nodes: int) -> Rows:
    """The share that the profile asks for, from a start that goes round so that every node gets its turn."""
    wanted = max(_FEWEST_SAMPLED, nodes * profile.spec.percentage_of_nodes_to_score // 100)
    if len(rows) <= wanted:
        return rows
    # A decision that is made afresh after a question must look at the nodes that the question was about.
    start = profile.next_sampled_row
    if state.answers is not None:
        start = state.answers.setdefault(_sample, start)
    taken = np.roll(rows.numbers, -int(np.searchsorted(rows.numbers, start)))[:wanted]
    profile.next_sampled_row = int(taken[-1]) + 1
    return Rows(np.sort(taken))


def _consult_extenders(profile: Profile, state: CycleState, pod: Pod, rows: Rows, rejected: list[Rejected]) -> Rows:
    if not profile.extenders:
        return rows
    names = profile.cluster.names
    asked = rows.where(np.array([names[row] not in state.unasked for row in rows.numbers.tolist()], dtype=np.bool_))
    unasked = np.setdiff1d(rows.numbers, asked.numbers, assume_unique=True)
    for extender in profile.extenders:
        if len(asked) and (answer := extender.filter(state, pod, asked)) is not None and answer.codes.any():
            rejected.append(Rejected(extender.name, asked, answer))
            asked = asked.where(np.logical_not(answer.codes))
    return Rows(np.union1d(asked.numbers, unasked))


def _score(profile: Profile, state: CycleState, pod: Pod, rows: Nodes, by_plugin: dict[str, Ints | int]) -> Ints:
    started, count = perf_counter(), len(rows)
    skipped = []
    for hook in profile.pre_score:
        hook.evaluations += 1
        if (status := hook(state, pod, rows)) is not None:
            if status is SKIP or status.code is Code.SKIP:
                skipped.append(hook.name)
            elif status.rejects:
                raise hook.failure(status.message)
    started = profile.timed("PreScore", started)

    weights, everywhere, columns = profile.spec.weights, 0, []
    for hook in profile.score:
        if hook.name in skipped:
            continue
        hook.evaluations += count
        scores = hook(state, pod, rows)
        if (normalize := profile.normalize.get(hook.name)) is not None:
            scores = normalize(state, pod, np.full(count, scores) if type(scores) is int else scores)
        by_plugin[hook.name] = scores
        weight = weights[hook.name]
        if type(scores) is int:
            everywhere += scores * weight
        else:
            columns.append(scores if weight == 1 else scores * weight)
    profile.timed("Score", started)

    for extender in profile.extenders:
        if (weighted := extender.score(state, pod, rows)) is not None:
            by_plugin[extender.name] = weighted
            columns.append(weighted)
    totals: Ints = np.add(columns.pop(), everywhere, dtype=np.int64) if columns else np.full(count, everywhere)
    for column in columns:
        totals += column
    return totals


def run_post_filters(profile: Profile, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Plan:
    """For a decision that found no node, on the cluster as that saw it. Raises as `decide` does."""
    started = perf_counter()
    plans: list[Plan] = []
    state.scratch[Profile] = profile  # The search for victims runs its Filters.
    for hook in profile.post_filter:
        if (plan := hook(state, pod, diagnosis)) is not None:
            hook.checked(plan.status, 0)
            plans.append(plan)
            if plan.status.code is not Code.UNSCHEDULABLE:
                break
    if plans and plans[-1].status.code is not Code.UNSCHEDULABLE:
        status = plans[-1].status
    else:
        status = Status.unschedulable(*(reason for plan in plans for reason in plan.status.reasons))
    if profile.post_filter:
        profile.timed("PostFilter", started, status.code)
    nominations = [plan.nominate for plan in plans if plan.nominate is not None]
    return Plan(
        status,
        nominate=nominations[-1] if nominations else None if profile.post_filter else "",
        victims=plans[-1].victims if plans else (),
        writes=[write for plan in plans for write in plan.writes],
        blockers=frozenset().union(*(plan.blockers for plan in plans)),
    )
