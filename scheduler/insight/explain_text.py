"""An explanation, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from scheduler.actions.reserve import NO_ESTIMATE
from scheduler.formats.records import DecisionRecord, ScoredNode
from scheduler.insight.explain import Explanation, NodeVerdict
from scheduler.insight.jobs import JobExplanation, job_lines
from scheduler.insight.jobs.text import consequence_lines
from scheduler.insight.text import Heading, Line, some_of, table

_COLUMNS = 4
_GROUPS = 12


def like_nodes(answer: Explanation) -> list[list[NodeVerdict]]:
    """Those that fail, grouped by the checks that they fail. The nearest to fitting come first."""
    groups: dict[tuple[tuple[str, str], ...], list[NodeVerdict]] = {}
    for node in answer.nodes:
        if not node.fits:
            groups.setdefault(tuple((each.plugin, each.reason) for each in node.reasons), []).append(node)
    return list(groups.values())


def explanation_lines(answer: Explanation) -> Iterator[Line]:
    yield from _pod_lines(answer)
    if answer.job is not None and answer.stage == "gang":
        yield ""
        yield Heading(f"{answer.job.job} {answer.job.summary}.")
        yield from consequence_lines(answer.job)
    yield from _where_a_start_is(answer.message)


def _where_a_start_is(message: str) -> Iterator[Line]:
    if NO_ESTIMATE in message:
        yield "`berth queue` looks further ahead than the scheduler, and may have a start for it."


def workload_lines(answers: Sequence[Explanation]) -> Iterator[Line]:
    """Each job's answer comes once, before that for the first of its Pods."""
    told: list[JobExplanation] = []
    for answer in answers:
        if answer.job is not None and answer.job not in told:
            told.append(answer.job)
            yield from ("", *job_lines(answer.job))
        yield from ("", *_pod_lines(answer))


def _pod_lines(answer: Explanation) -> Iterator[Line]:
    yield Heading(f"{answer.pod} {answer.summary}" + "." * (not answer.summary.endswith("?")))
    yield f"Stage: {answer.stage}. Profile: {answer.profile}."
    if answer.message:
        yield f"Message: {answer.message}"
    if answer.record is not None:
        yield from _record(answer.record)
    if answer.stage == "error":
        return
    yield ""
    placed = answer.stage in ("bound", "running", "finished")
    yield Heading("A fresh evaluation, on the cluster as it is now" + (" without this Pod" if placed else "") + ":")
    scored = [node for node in answer.nodes if node.total is not None]
    own = [node for node in scored[_COLUMNS:] if node.name == answer.node]
    if scored:
        yield from _scores(scored[: _COLUMNS - len(own)] + own)
        if len(scored) > _COLUMNS:
            yield f"  {len(scored) - _COLUMNS} more node(s) fit; -o json has them all."
    if answer.decided_by:
        yield answer.decided_by
    groups = like_nodes(answer)
    for group in groups[:_GROUPS]:
        first, alike = group[0], all(node.reasons == group[0].reasons for node in group)
        verb = "fails" if len(group) == 1 else "each fail"
        example = "" if alike else f", as on {first.name}"
        yield f"{some_of([n.name for n in group])} {verb} {len(first.reasons)} check(s){example}:"
        yield from table(([r.plugin, f"{r.reason}: {r.detail}" if r.detail else r.reason] for r in first.reasons), "  ")
    if len(groups) > _GROUPS:
        yield f"{sum(map(len, groups[_GROUPS:]))} more node(s) fail in other ways; -o json has them all."
    if answer.stage == "gang":  # The rest is its job's.
        return
    if answer.moves:
        yield f"Defragment would move {some_of(list(map(str, answer.moves)), 10)}."
    elif answer.preemption is not None:
        where = f" for a place on {answer.preemption.node}" if answer.preemption.node else ""
        yield f"Preemption would help: it would evict {some_of(answer.preemption.victims, 10)}{where}."
    elif answer.stage == "filtered" and "victims" not in answer.summary:
        yield "Preemption would not help."
    if answer.fix:
        yield Heading(f"{'Smallest fix' if answer.stage == 'filtered' else 'What to do'}: {answer.fix}")


def job_and_record_lines(answer: JobExplanation) -> Iterator[Line]:
    yield from job_lines(answer)
    yield from _where_a_start_is(answer.message)
    if answer.records:
        latest = max(answer.records, key=lambda record: record.time)
        yield ""
        yield Heading(f"The scheduler's latest records, up to {latest.time:%Y-%m-%d %H:%M:%S} UTC:")
        yield from table(map(_row, answer.records[:_GROUPS]), "  ")
        if len(answer.records) > _GROUPS:
            yield f"  and {len(answer.records) - _GROUPS} more; -o json has them all."
        if latest.message:
            yield f"  {latest.message}"


def _row(record: DecisionRecord) -> list[str]:
    where = (
        f" on {record.node}" if record.node else f", nominated to {record.nominated_node}" * bool(record.nominated_node)
    )
    evicted = f"evicted {some_of(record.victims)}" if record.victims else ""
    return [record.name, f"attempt {record.attempt}", record.outcome + where, evicted]


def _scores(nodes: Sequence[NodeVerdict | ScoredNode]) -> Iterator[str]:
    rows = [["", *(node.name for node in nodes)]]
    rows += [[plugin, *(str(node.scores.get(plugin, 0)) for node in nodes)] for plugin in nodes[0].scores]
    yield from table([*rows, ["total", *(str(node.total) for node in nodes)]], "  ", numbers_from=1)


def _record(record: DecisionRecord) -> Iterator[Line]:
    yield ""
    yield Heading(f"The scheduler's record of attempt {record.attempt}, at {record.time:%Y-%m-%d %H:%M:%S} UTC:")
    passed = f"; {record.feasible_nodes} of {record.nodes} nodes passed" if record.nodes else ""
    yield f"  {record.outcome}{f' on {record.node}' if record.node else ''}{passed}"
    if record.rejections:
        yield "  rejected: " + ", ".join(f"{count} by {plugin}" for plugin, count in record.rejections.items())
    if record.victims:
        yield f"  evicted {some_of(record.victims, 10)} on {record.nominated_node}"
    if record.top_nodes:
        yield from _scores(record.top_nodes)
        if record.top_nodes[1:] and record.top_nodes[0].total == record.top_nodes[1].total:
            yield "  The best nodes tied, and one was drawn at random."
