"""`berth replay`."""

from __future__ import annotations

from pathlib import Path

import click

from scheduler.cli._insight import PATH, Source, output_option, progress, source_options


@click.command("replay")
@click.argument("history", metavar="JOBS", type=PATH["type"])
@source_options()
@click.option("--seed", type=int, default=0, show_default=True, help="For breaking ties.")
@output_option
def command(source: Source, history: Path, seed: int, output: str) -> None:
    """Run a history of jobs on a virtual clock, and report the waits."""
    from scheduler.insight.replay.cluster import load_cluster
    from scheduler.insight.replay.driver import TIMING, replay
    from scheduler.insight.replay.history import read_history
    from scheduler.insight.replay.jobs import seconds

    jobs, scene = read_history(history), source.empty_scene(None, seed, **TIMING)
    load_cluster(scene, source.items(scene))
    answer = [
        {
            "name": fate.job.name,
            "message": fate.message,
            "runs": [{"start": seconds(r.start), "end": seconds(r.end), "nodes": r.nodes} for r in fate.runs],
        }
        for fate in replay(scene, jobs, source.namespace, progress)
    ]
    source.show(output, {"jobs": answer}, map(str, answer))
