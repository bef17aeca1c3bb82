"""--kubernetes-version, for the commands that need no cluster."""

from __future__ import annotations

import click

from scheduler.framework.gates import GateError, minor_of


def parse_minor(_context: click.Context, _option: click.Parameter, version: str | None) -> int | None:
    try:
        return None if version is None else minor_of(version)
    except GateError as error:
        raise click.BadParameter(str(error)) from None


version_option = click.option(
    "--kubernetes-version", "minor", metavar="1.N", callback=parse_minor, help="Behave as on a cluster of this version."
)
