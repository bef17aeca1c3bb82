"""`berth simulate`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from scheduler.cli._insight import PATH, Source, files_option, output_option, progress, source_options


@click.command("simulate")
@files_option
@source_options()
@click.option("--drain", multiple=True, metavar="NODE", help="Cordon it, and place its Pods anew. May be repeated.")
@click.option("--add-nodes", type=click.IntRange(0, 50_000), default=0, metavar="N", help="Add copies of --like.")
@click.option("--like", default="", metavar="NODE", help="The model for --add-nodes.")
@click.option("--repack", is_flag=True, help="Place all running Pods anew, the largest first.")
@click.option("--seed", type=int, default=0, show_default=True, help="For breaking ties.")
@click.option("--compare", help="Show what this configuration would do differently.", **PATH)
@output_option
def command(
    source: Source, files: tuple[Path, ...], seed: int, compare: Path | None, output: str, **asked: Any
) -> None:
    """Place the Pending Pods and those of -f, and write nothing."""
    if bool(asked["add_nodes"]) != bool(asked["like"]):
        raise click.UsageError("--add-nodes and --like go together")
    from scheduler.insight.simulate import Changes, differences, simulate, simulation_lines

    scene, changes = source.scene(seed=seed), Changes(**asked)
    if compare and not (files or changes.drain or changes.repack):
        source.note("all running Pods are placed anew under each configuration, as with --repack")
        changes = replace(changes, repack=True)
    answer = simulate(scene, source.workloads(scene, files), changes, progress)
    if compare:
        other = source.scene(compare, seed)
        answer.differences = differences(answer, simulate(other, source.workloads(other, files), changes, progress))
    source.show(output, answer, simulation_lines(answer))
