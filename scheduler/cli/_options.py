"""The options of every command that reads a configuration."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scheduler.framework.gates import GateError, Gates
from scheduler.plugins.loading import LoadError, Registry, is_file

if TYPE_CHECKING:
    from scheduler.config.load import Config

Command = Callable[..., Any]


@dataclass(frozen=True)
class ConfigOptions:
    path: Path | None
    gates: Gates
    plugins: tuple[str, ...] = ()

    @functools.cached_property
    def registry(self) -> Registry:
        return Registry(self.plugins)

    @property
    def files(self) -> list[Path]:
        return [*filter(None, [self.path]), *map(Path, filter(is_file, self.plugins))]

    def read(self, path: Path | None = None, gates: Gates | None = None) -> Config:
        """That file, or else that of --config. Raises ConfigError or LoadError."""
        from scheduler.config.load import load_config

        config = load_config(path or self.path, self.registry, gates or self.gates)
        enabled = {name for each in config.profiles for names in each.plugins.values() for name in names}
        idle = (f"the plugin {name} is loaded, but no profile enables it" for name in self.registry.given - enabled)
        return replace(config, warnings=(*self.registry.replaced, *sorted(idle), *config.warnings))

    def load(self, path: Path | None = None, gates: Gates | None = None) -> Config:
        """As `read`, but a bad file is reported and exits with 1. Warnings are the caller's."""
        from scheduler.config.load import ConfigError

        try:
            return self.read(path, gates)
        except LoadError as error:
            raise click.ClickException(str(error)) from None
        except ConfigError as error:
            echo_warnings(error.warnings)
            for problem in error.problems:
                click.echo(f"error: {problem}", err=True)
            raise click.exceptions.Exit(1) from None


def echo_warnings(warnings: tuple[str, ...]) -> None:
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)


def plugin_options(command: Command) -> Command:
    """Adds the options that say what a configuration may use. The command gets `configuration: ConfigOptions`."""

    @click.option(
        "--feature-gates",
        multiple=True,
        metavar="NAME=BOOL,...",
        help="Turn features on or off, by kube-scheduler's names.",
    )
    @click.option("--plugin", multiple=True, metavar="FILE|MODULE", help="Load plugins from there. May be repeated.")
    @functools.wraps(command)
    def with_options(
        *args: Any, feature_gates: tuple[str, ...], plugin: tuple[str, ...], config: Path | None = None, **kwargs: Any
    ) -> Any:
        try:
            gates = Gates.parse(",".join(feature_gates))
        except GateError as error:
            raise click.ClickException(f"--feature-gates: {error}") from None
        return command(*args, configuration=ConfigOptions(config, gates, plugin), **kwargs)

    return with_options


def config_options(command: Command) -> Command:
    """`plugin_options`, and --config."""
    option = click.option(
        "--config",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="A KubeSchedulerConfiguration. Without it there is one profile, berth, with the default plugins.",
    )
    return option(plugin_options(command))
