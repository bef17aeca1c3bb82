"""`berth simulate`."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli._insight import PATH, Source, files_option, output_option, progress, source_options

if TYPE_CHECKING:
    from scheduler.scene.scene import Scene


@click.command("simulate")
@files_option
@source_options()
@click.option(
    "--drain",
    multiple=True,
    metavar="NODE|SELECTOR",
    help="Cordon it, or all with such labels, and place their Pods anew. May be repeated.",
)
@click.option("--add-nodes", type=click.IntRange(0, 50_000), metavar="N", help="Add so many copies of --like.")
@click.option("--like", default="", metavar="NODE", help="Add copies of it: the fewest that the waiting jobs need.")
@click.option("--repack", is_flag=True, help="Place all running Pods anew, the largest first.")
@click.option("--seed", type=int, default=0, show_default=True, help="For breaking ties.")
@click.option("--compare", help="Show what this configuration would do differently.", **PATH)
@output_option
def command(
    source: Source,
    files: tuple[Path, ...],
    add_nodes: int | None,
    seed: int,
    compare: Path | None,
    output: str,
    **asked: Any,
) -> None:
    """Place the Pending Pods and those of -f, and write nothing."""
    if add_nodes and not asked["like"]:
        raise click.UsageError("--add-nodes needs --like")
    from scheduler.insight.simulate import Changes, differences, simulate
    from scheduler.insight.simulate_search import fewest_nodes
    from scheduler.insight.simulate_text import simulation_lines

    scene, changes = source.scene(seed=seed), Changes(add_nodes=add_nodes or 0, **asked)
    if compare and not (files or changes.drain or changes.repack):
        source.note("all running Pods are placed anew under each configuration, as with --repack")
        changes = replace(changes, repack=True)
    if changes.like and add_nodes is None:
        with closing(_like_scenes(source, scene)) as scenes:
            answer = fewest_nodes(lambda: (each := next(scenes), source.workloads(each, files)), changes, progress)
        changes = replace(changes, add_nodes=answer.copies.count if answer.copies else 0)
    else:
        answer = simulate(scene, source.workloads(scene, files), changes, progress)
    if compare:
        other = source.scene(compare, seed)
        answer.differences = differences(answer, simulate(other, source.workloads(other, files), changes, progress))
    source.show(output, answer, simulation_lines(answer))


def _like_scenes(source: Source, first: Scene) -> Generator[Scene]:
    """It, and then others of the same objects and the same moment. Each is closed when the next is asked for."""
    from scheduler.scene.scene import Scene

    yield first
    while True:
        with closing(Scene(first.setup, source.note)) as scene:
            scene.cluster.kept.whole |= source.call_out
            scene.load(source.items(scene))
            yield scene
