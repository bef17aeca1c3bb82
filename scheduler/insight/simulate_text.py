"""The answer of `simulate` in words."""

from __future__ import annotations

from collections.abc import Iterator

from scheduler.insight.simulate_answer import Copies, Drained, NodesNeeded, Simulation, Unhelped
from scheduler.insight.text import Heading, Line, some_of, table

_ROWS_SHOWN = 20
_HELD_BY = {
    "size": "too large for such a node",
    "constraints": "its selectors, tolerations or other constraints",
    "topology": "its topology domain",
    "members": "missing members",
    "podgroup": "a missing PodGroup",
}


def _some_rows(rows: list[list[str]]) -> Iterator[str]:
    yield from table(rows[:_ROWS_SHOWN], "  ")
    if len(rows) > _ROWS_SHOWN:
        yield f"  and {len(rows) - _ROWS_SHOWN} more; -o json has them all."


def simulation_lines(answer: Simulation) -> Iterator[Line]:
    if (copies := answer.copies) is not None:
        if answer.nodes_needed is not None:
            yield from _needed_lines(answer.nodes_needed, copies.like, len(answer.evicted))
        yield from _copies_lines(copies)
    yield Heading(f"{answer.placed} Pod(s) placed, {answer.pending} left Pending, {len(answer.evicted)} evicted.")
    yield f"Nodes in use: {answer.nodes_in_use_before} before, {answer.nodes_in_use} after."
    moves = [each for each in answer.pods if each.node and each.node != each.was]
    yield from _some_rows([[each.pod, f"{each.was} -> {each.node}" if each.was else str(each.node)] for each in moves])
    if answer.pending and answer.nodes_needed is None:
        yield Heading("Pending:")
        by_message: dict[str, list[str]] = {}
        for each in answer.pods:
            if each.node is None:
                by_message.setdefault(each.message, []).append(each.pod)
        yield from _some_rows([[f"{some_of(pods)}: {message}"] for message, pods in by_message.items()])
    if answer.nodes_needed is not None and answer.nodes_needed.unhelped:
        yield from _unhelped_lines(answer.nodes_needed.unhelped)
    if answer.moves:
        yield f"Defragment would move {some_of(list(map(str, answer.moves)), 10)}."
    if answer.evicted:
        yield f"Evicted: {some_of(answer.evicted, 10)}"
    if answer.differences is not None:
        stranded = [each for each in answer.differences if each.other_node is None]
        rescued = sum(each.node is None for each in answer.differences)
        elsewhere = len(answer.differences) - len(stranded) - rescued
        yield Heading(
            f"With the other configuration {elsewhere} Pod(s) land elsewhere, "
            f"{len(stranded)} no longer fit, and {rescued} more fit."
        )
        ordered = stranded + [each for each in answer.differences if each.other_node is not None]
        yield from _some_rows(
            [[d.pod, f"{d.node or 'Pending'} -> {d.other_node or 'Pending'}", d.message] for d in ordered]
        )
    if answer.drain is not None:
        yield from _drain_lines(answer.drain)
    yield "Nothing was written."


def _needed_lines(needed: NodesNeeded, like: str, evicted: int) -> Iterator[Line]:
    if needed.count:
        others = ", apart from those listed below" if needed.unhelped else ""
        yield Heading(f"It takes {needed.count} more node(s) like {like} for the waiting jobs to start{others}.")
    elif needed.unhelped:
        yield Heading(f"More nodes like {like} would not help the jobs that are left waiting.")
    else:
        yield Heading("It takes no more nodes: nothing is left waiting.")
    if 0 < needed.filled < needed.count:
        yield f"By amounts their Pods would fill only {needed.filled}, so a profile that packs may need fewer."
    if needed.relies_on_preemption:
        yield f"That relies on preempting {evicted} Pod(s). With {needed.without_preemption} node(s) none is evicted."
    elif evicted:
        yield f"{evicted} Pod(s) are preempted, and some would be with any number of nodes."


def _copies_lines(copies: Copies) -> Iterator[Line]:
    if copies.count:
        yield f"The copies have the taints, DaemonSet Pods and labels of {copies.like}, with hostnames of their own."
    for each in copies.topology:
        if each.value is None:
            yield f"  {copies.like} has no label {each.label}, so its copies are in no such domain."
        elif copies.count:
            largest = f"; the largest today has {each.largest_before}" if each.nodes > each.largest_before else ""
            yield f"  They all join {each.label}={each.value}, which then has {each.nodes} nodes{largest}."


def _unhelped_lines(jobs: list[Unhelped]) -> Iterator[Line]:
    yield Heading("Pending even with such nodes to spare:")
    alike: dict[tuple[str, str], list[str]] = {}
    for each in jobs:
        alike.setdefault((_HELD_BY.get(each.held_by, each.held_by), each.message), []).append(each.job)
    yield from _some_rows([[f"{some_of(names)} ({why}): {message}"] for (why, message), names in alike.items()])


def _drain_lines(drain: Drained) -> Iterator[Line]:
    blocking = sum(each.blocks for each in drain.budgets)
    yield Heading(
        f"Draining {len(drain.nodes)} node(s) ({some_of(drain.nodes)}) breaks {len(drain.broken_gangs)} gang(s), "
        f"and {blocking} PodDisruptionBudget(s) would block it."
    )
    rows = []
    for gang in sorted(drain.broken_gangs, key=lambda each: each.starts_again):
        then = "can start again." if gang.starts_again else f"cannot start again: {gang.message}"
        losses = f"loses {len(gang.lost)} of its {gang.running} Pod(s), with a minimum of {gang.minimum}"
        rows.append([f"Gang {gang.gang} {losses}, and {then}"])
    yield from _some_rows(rows)
    rows = []
    for each in sorted(drain.budgets, key=lambda each: not each.blocks):
        effect = f"{'blocks' if each.blocks else 'slows'} the eviction of {len(each.pods)} Pod(s)"
        rows.append([f"PodDisruptionBudget {each.budget} {effect}: {each.reason}."])
    yield from _some_rows(rows)
