"""`berth replay`."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

import click

from scheduler.cli._insight import PATH, Source, output_option, progress, source_options
from scheduler.scene.manifests import InsightError


@click.command("replay")
@click.argument("history", metavar="JOBS", type=PATH["type"])
@source_options()
@click.option("--compare", help="Replay with this configuration too, and show both.", **PATH)
@click.option("--chart", "chart_file", help="Draw use and the queue over time, as SVG.", **PATH)
@click.option("--seed", type=int, default=0, show_default=True, help="For breaking ties.")
@output_option
def command(
    source: Source, history: Path, compare: Path | None, chart_file: Path | None, seed: int, output: str
) -> None:
    """Run a history of jobs on a virtual clock, and report the waits.

    JOBS is a CSV with the columns name,submit,duration,limit,pods and one for each resource of a Pod; or the output of
    sacct --parsable2; or a List of finished Pods.
    """
    if history == Path("-") and history in source.snapshot:
        raise click.UsageError("standard input can be the snapshot or the jobs, not both")
    if chart_file and chart_file.suffix.lower() != ".svg":
        raise click.UsageError("--chart draws SVG, so give it a name that ends in .svg")
    if chart_file and not os.path.isdir(chart_file.parent):
        raise click.UsageError(f"--chart: there is no folder {chart_file.parent}")
    from scheduler.insight.replay.chart import chart
    from scheduler.insight.replay.cluster import capacity_of, load_cluster
    from scheduler.insight.replay.driver import TIMING, Replay
    from scheduler.insight.replay.history import read_history
    from scheduler.insight.replay.report import report
    from scheduler.insight.replay.report_text import report_lines
    from scheduler.insight.replay.usage import Meter, stretches

    configs = [None, compare] if compare else [None]
    labels = [str(config or source.configuration.path or "the default configuration") for config in configs]
    scenes = [source.empty_scene(config, seed, **TIMING) for config in configs]
    for scene in scenes:
        load_cluster(scene, source.items(scene))
    progress("Reading the jobs...")
    jobs = read_history(history, capacity := capacity_of(scenes[0]), source.note)
    # Both are set up first, so that what is wrong with the second shows before the first has taken its time.
    replays = [Replay(scene, jobs, source.namespace) for scene in scenes]
    meter, reports, series = Meter.of(jobs, capacity), [], []
    for replay, label in zip(replays, labels, strict=True):
        fates = replay.run(partial(_show_progress, label if compare else "", len(jobs)))
        series.append(stretches(fates, meter))
        reports.append(report(fates, meter, series[-1]))
    reports[0].compared = reports[1] if compare else None
    source.show(output, reports[0], report_lines(reports, labels))
    if chart_file:
        try:
            chart_file.write_text(chart(series, labels, meter), encoding="utf-8")
        except OSError as error:
            raise InsightError(f"{chart_file}: cannot be written: {error.strerror}") from None


def _show_progress(label: str, total: int, done: int) -> None:
    progress(f"{done:,} of {total:,} jobs replayed{f' with {label}' if label else ''}")
