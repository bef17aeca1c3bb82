"""`berth ui`."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from scheduler.cli._insight import Source, source_options
from scheduler.scene.manifests import InsightError

if TYPE_CHECKING:
    from scheduler.insight.ui.readings import Data
    from scheduler.scene.scene import Scene


@click.command("ui")
@source_options(namespace_help="Where a bare name is looked for, and whose jobs are listed at first.")
@click.option("--port", type=click.IntRange(0, 65535), default=8377, show_default=True, help="0 takes a free one.")
def command(source: Source, port: int) -> None:
    """Serve a read-only page on 127.0.0.1: nodes, the queue, the teams, and why a job waits."""
    from scheduler.insight.ui.server import PageServer

    source.configuration.load()
    try:
        server = PageServer(port, partial(read_cluster, source))
    except OSError as error:
        raise InsightError(f"cannot listen on port {port}: {error.strerror}; --port takes another") from None
    click.echo(f"http://127.0.0.1:{server.server_port}/")
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


def read_cluster(first_source: Source) -> Data:
    from scheduler.insight.ui.readings import Data

    source = first_source.afresh()
    scene = _scene(source)
    names = ("standard input" if str(path) == "-" else click.format_filename(path) for path in source.snapshot)
    return Data(
        scene=scene,
        new_scene=partial(_scene, source),
        notes=[*scene.config.warnings, *source.notes],
        time=source.taken_at,
        origin=", ".join(names),
        files={item.file for item in source.items(scene) if item.file and item.kind != "Status"},
        lacks_nodes=source.live is None and not len(scene.cluster.all_rows),
        namespace=source.namespace,
        given_namespace=source.given_namespace,
    )


def _scene(source: Source) -> Scene:
    from scheduler.config.load import ConfigError

    try:
        source.configuration.read()  # `scene` would exit on a file that has been broken since the start.
    except ConfigError as error:
        raise InsightError(*error.problems) from None
    return source.scene(limits=True)
