"""`berth config`."""

from __future__ import annotations

from pathlib import Path

import click

from scheduler.cli._options import ConfigOptions, echo_warnings, plugin_options
from scheduler.cli._version_option import version_option
from scheduler.plugins.loading import setup_failure


@click.group()
def command() -> None:
    """Work with a KubeSchedulerConfiguration, without a cluster."""


@command.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@plugin_options
@version_option
def check(file: Path, minor: int | None, configuration: ConfigOptions) -> None:
    """Check FILE, and print each profile's plugins, weights and args.

    Warnings and errors go to stderr. The exit code is 1 if `berth run` would refuse the file: on every
    version of Kubernetes, or on the one that is given.
    """
    from scheduler.config.summary import summarize

    gates = configuration.gates if minor is None else configuration.gates.for_server(minor)
    config = configuration.load(file, gates)
    echo_warnings(config.warnings)
    if any(configuration.registry[name].guarded for each in config.profiles for name in each.args):
        from scheduler.engine.engine import Engine
        from scheduler.framework.profile import SetupError

        try:
            Engine(config, configuration.registry, gates)
        except SetupError as error:
            raise click.ClickException(setup_failure(error)) from None
    for line in summarize(config):
        click.echo(line)
