"""`berth capacity`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from scheduler.cli._insight import Source, files_option, output_option, progress, source_options
from scheduler.insight.text import some_of
from scheduler.scene.manifests import InsightError

if TYPE_CHECKING:
    from scheduler.scene.workloads import Workload


@click.command("capacity")
@click.argument("name", metavar="[WORKLOAD]", required=False)
@files_option
@source_options()
@click.option("--max", "most", type=click.IntRange(1), default=100_000, show_default=True, help="Stop counting there.")
@output_option
def command(source: Source, name: str | None, files: tuple[Path, ...], most: int, output: str) -> None:
    """Count how many more replicas of a Pod or workload fit, without evicting any.

    Of a job with several roles it counts whole copies, or the replicas of the role that WORKLOAD names.
    """
    if not files:
        raise click.UsageError("give a Pod or workload with -f")
    from scheduler.insight.capacity import capacity, capacity_lines
    from scheduler.insight.copies import copies

    scene = source.scene()
    job, role = _chosen(source.workloads(scene, files), name)
    if scene.pending:
        source.note(f"{len(scene.pending)} Pod(s) that are Pending already may take some of this room")
    if role is None:
        answer = copies(scene, job, most, progress)
    else:
        answer = capacity(scene, role, [each for each in job if each is not role], most, progress)
    source.show(output, answer, capacity_lines(answer))


def _chosen(workloads: list[Workload], name: str | None) -> tuple[list[Workload], Workload | None]:
    """The roles of a job, and the one to count, unless all are. Workloads that share a PodGroup are one job."""
    jobs: dict[tuple[str, ...], list[Workload]] = {}
    for each in workloads:
        is_member = each.group and each.replicas and each.source is None and each.kind != "DaemonSet"
        jobs.setdefault((each.namespace, f"PodGroup/{each.group}" if is_member else each.job), []).append(each)
    found: list[tuple[list[Workload], Workload | None]]
    found = [(job, each) for job in jobs.values() for each in job if each.name == name]
    if not found:
        named = (job for (_, title), job in jobs.items() if name in (None, title, title.partition("/")[2]))
        found = [(job, job[0] if len(job) == 1 else None) for job in named]
    if len(found) != 1:
        names = [title.partition("/")[2] for (_, title), job in jobs.items() if len(job) > 1]
        listed = some_of([*names, *(each.name for each in workloads)], 20)
        raise InsightError(f"name one workload of: {listed}" if workloads else "there is no Pod or workload to count")
    return found[0]
