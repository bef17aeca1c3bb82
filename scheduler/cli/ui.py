"""`berth ui`."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from scheduler.cli._insight import Source, source_options
from scheduler.scene.manifests import InsightError

if TYPE_CHECKING:
    from scheduler.insight.ui.readings import Data


@click.command("ui")
@source_options()
@click.option("--port", type=click.IntRange(0, 65535), default=8377, show_default=True, help="0 takes a free one.")
def command(source: Source, port: int) -> None:
    """Serve a read-only page on 127.0.0.1: nodes, the queue, the teams, and why a job waits."""
    from scheduler.insight.ui.server import PageServer

    try:
        server = PageServer(port, partial(_read, source))
    except OSError as error:
        raise InsightError(f"cannot listen on port {port}: {error.strerror}; --port takes another") from None
    click.echo(f"http://127.0.0.1:{server.server_port}/")
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


def _read(source: Source) -> Data:
    from scheduler.insight.ui.readings import Data

    fresh = source if Path("-") in source.snapshot else replace(source, notes=[], _read={})
    origin = ", ".join(map(str, source.snapshot))
    return Data(fresh.scene, fresh.notes, time.time(), origin, fresh.namespace)
