"""`berth ui`."""

from __future__ import annotations

from contextlib import suppress

import click

from scheduler.cli._insight import Source, source_options
from scheduler.scene.manifests import InsightError


@click.command("ui")
@source_options()
@click.option("--port", type=click.IntRange(0, 65535), default=8377, show_default=True, help="0 takes a free one.")
def command(source: Source, port: int) -> None:
    """Serve a read-only page on 127.0.0.1: nodes, Pending Pods, and why."""
    from scheduler.insight.ui import PageServer

    try:
        server = PageServer(port, lambda: source.scene(fresh=True))
    except OSError as error:
        raise InsightError(f"cannot listen on port {port}: {error.strerror}; --port takes another") from None
    click.echo(f"http://127.0.0.1:{server.server_port}/")
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()
