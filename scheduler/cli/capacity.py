"""`berth capacity`."""

from __future__ import annotations

from pathlib import Path

import click

from scheduler.cli._insight import Source, files_option, output_option, progress, source_options
from scheduler.scene.manifests import InsightError


@click.command("capacity")
@click.argument("name", metavar="[WORKLOAD]", required=False)
@files_option
@source_options()
@click.option("--max", "most", type=click.IntRange(1), default=100_000, show_default=True, help="Stop counting there.")
@output_option
def command(source: Source, name: str | None, files: tuple[Path, ...], most: int, output: str) -> None:
    """Count how many more replicas of a Pod or workload fit, without evicting any."""
    if not files:
        raise click.UsageError("give a Pod or workload with -f")
    from scheduler.insight.capacity import capacity, capacity_lines

    scene = source.scene()
    workloads = source.workloads(scene, files)
    chosen = [each for each in workloads if name in (None, each.name)]
    if len(chosen) != 1:
        names = ", ".join(each.name for each in workloads)
        raise InsightError(f"name one workload of: {names}" if workloads else "there is no Pod or workload to count")
    if scene.pending:
        source.note(f"{len(scene.pending)} Pod(s) that are Pending already may take some of this room")
    answer = capacity(scene, chosen[0], most, progress)
    source.show(output, answer, capacity_lines(answer))
