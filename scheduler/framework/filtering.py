"""PreFilter and Filter: which nodes a Pod may go to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from scheduler.cache.arrays import Mask, Rows
from scheduler.cache.cluster import Cluster
from scheduler.cache.delta import Delta
from scheduler.framework.answers import LEFT_OUT
from scheduler.framework.diagnosis import Diagnosis, Rejected
from scheduler.framework.hook import Hook
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Reads
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState
from scheduler.framework.status import SKIP, Code, Rejections, Status
from scheduler.objects.pod import Pod


def take_fetched(profile: Profile, state: CycleState, pod: Pod) -> None:
    """Raises a Question for the first fetch that has not been made yet."""
    for hook in profile.fetch:
        fetched = LEFT_OUT if state.answers is None else state.ask(hook, partial(hook.awaited, pod))
        if fetched is LEFT_OUT:
            state.left_out |= {hook.name}
            state.skipped_filters.add(hook.name)
        else:
            state[hook.plugin] = fetched


def run_pre_filters(profile: Profile, state: CycleState, pod: Pod, rows: Rows, diagnosis: Diagnosis) -> Rows:
    """Returns those of `rows` that are worth filtering, which is none if the Pod is rejected as a whole."""
    subset: frozenset[str] | None = None
    narrowing: list[str] = []
    rejection: tuple[str, Status] | None = None
    for hook in profile.pre_filter:
        if hook.name in state.left_out:
            continue
        hook.evaluations += 1
        status: Status | None = hook(state, pod)
        if status is None:
            continue
        if status is SKIP or status.code is Code.SKIP:
            state.skipped_filters.add(hook.name)
        elif status.rejects:
            diagnosis.plugins.add(hook.name)
            rejection = hook.name, status
            # After a resolvable rejection the rest still run, as preemption needs their Filters.
            if status.code is Code.UNRESOLVABLE:
                break
        elif status.node_names is not None:
            narrowing = sorted([*narrowing, hook.name])
            subset = status.node_names if subset is None else subset & status.node_names
            if not subset:
                which = f"(s) [{' '.join(narrowing)}] simultaneously" if narrowing[1:] else f" {hook.name}"
                rejection = hook.name, Status.unresolvable(f"node(s) didn't satisfy plugin{which}")
                break
    if narrowing:
        diagnosis.plugins.update(narrowing)
    if state.refusal is not None and (rejection is None or rejection[1].code is Code.UNSCHEDULABLE):
        rejection = state.refusal
    if rejection is not None:
        diagnosis.pre_filter_message = rejection[1].message
        diagnosis.rejected.append(Rejected.all(rejection[0], rows, rejection[1]))
        return Rows.of()
    if subset is None:
        return rows
    row_of = profile.cluster.row_of
    outside = np.ones(profile.cluster.size, dtype=np.bool_)
    outside[[row_of[name] for name in subset if name in row_of]] = False
    left_out = Status.unresolvable(f"node(s) didn't satisfy plugin(s) [{' '.join(narrowing)}]")
    diagnosis.rejected.append(Rejected(narrowing[0], rows, Rejections.where(outside[rows.index], left_out)))
    return rows.where(~outside[rows.index])


def run_filters(
    profile: Profile,
    state: CycleState,
    pod: Pod,
    rows: Rows,
    delta: Delta | None,
    rejected: list[Rejected],
    only: Sequence[Hook] | None = None,
) -> Rows:
    """Returns the rows that pass, and adds to `rejected`. Each plugin sees only what passed those before it."""
    for hook in profile.filter if only is None else only:
        if hook.name in state.skipped_filters:
            continue
        if not (count := len(rows.numbers)):
            break
        hook.evaluations += count
        answer: Rejections | None = hook(state, pod, Nodes(rows, profile.cluster, pod, delta))
        if answer is not None and np.count_nonzero(answer.codes):
            rejected.append(Rejected(hook.name, rows, answer))
            rows = rows.where(np.logical_not(answer.codes))
    return rows


def run_node_filters(profile: Profile, state: CycleState, pod: Pod, rows: Rows, rejected: list[Rejected]) -> Rows:
    """The first Filters, which read only Nodes. On all nodes, their answers are shared by Pods with the same needs."""
    hooks, cluster = profile.filter[: profile.node_filters], profile.cluster
    if rows is not cluster.all_rows or profile.stats.timing_plugins:
        return run_filters(profile, state, pod, rows, None, rejected, hooks)

    def compute() -> tuple[Rows, list[Rejected], list[tuple[Hook, int]]]:
        own, before = list[Rejected](), [hook.evaluations for hook in hooks]
        passed, counts = run_filters(profile, state, pod, rows, None, own, hooks), []
        for hook, earlier in zip(hooks, before, strict=True):  # They are counted below, as for each later Pod.
            counts.append((hook, hook.evaluations - earlier))
            hook.evaluations = earlier
        return passed, own, counts

    passed, own, counts = cluster.memo((run_node_filters, profile.name, pod.node_needs), compute)
    rejected += own
    for hook, count in counts:
        hook.evaluations += count
    return passed


def allowed_rows(profile: Profile, pod: Pod) -> Mask:
    """By the Filters whose answers no placement or eviction can change. The result is shared, so never write to it."""
    cluster = profile.cluster

    def compute() -> Mask:
        state, rows, allowed = CycleState(), cluster.all_rows, np.zeros(cluster.size, dtype=np.bool_)
        plugins = profile.plugins.items()
        state.left_out = frozenset(name for name, each in plugins if each.filter_reads is not Reads.NODE)
        state.skipped_filters |= state.left_out
        pending = pod.on("")  # The answer is shared by all Pods with its needs, wherever this one is.
        narrowed = run_pre_filters(profile, state, pending, rows, Diagnosis(len(rows)))
        allowed[run_filters(profile, state, pending, narrowed, None, []).index] = True
        return allowed

    return cluster.memo((allowed_rows, profile.name, pod.node_needs), compute)


def delta_of(cluster: Cluster, added: Sequence[Pod], removed: Sequence[Pod] = ()) -> Delta:
    """Each on its own `node_name`. The removed ones come first in the Delta."""
    pods, row_of = [*removed, *added], cluster.row_of
    signs = np.ones(len(pods), dtype=np.int64)
    signs[: len(removed)] = -1
    return Delta(cluster.size, pods, np.array([row_of[pod.node_name] for pod in pods], dtype=np.int64), signs)


def run_filters_around_rivals(
    profile: Profile,
    state: CycleState,
    pod: Pod,
    rows: Rows,
    delta: Delta | None,
    rejected: list[Rejected],
    only: Sequence[Hook] | None = None,
) -> Rows:
    """A node must pass with the Pods that `delta` adds, and also without them, as they may never arrive."""
    rows = run_filters(profile, state, pod, rows, delta, rejected, only)
    if delta is None:
        return rows
    # Only a Filter that looks at single Pods can be helped by one more.
    doubters = [
        h for h in profile.filter if h.name not in state.skipped_filters and h.plugin.filter_reads is Reads.ANYTHING
    ]
    if not doubters:
        return rows
    failed = delta.adds_to()
    passed = run_filters(profile, state, pod, rows.where(failed[rows.index]), delta.removals(), rejected, doubters)
    failed[passed.index] = False
    return rows.where(~failed[rows.index])
