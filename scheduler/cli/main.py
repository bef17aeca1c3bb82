"""The `berth` command. A command's module is imported only when it is used, which keeps start-up short."""

from __future__ import annotations

import io
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from scheduler.cli._terminal import filter_output


class _Commands(click.Group):
    """Each module beside this one, unless its name starts with an underscore, holds a `command` of its name."""

    def main(self, *args: Any, **settings: Any) -> Any:
        filter_output()
        sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # If it is closed, the file `-` is empty.
        try:
            return super().main(*args, **settings)
        except OSError as error:  # Such as a full disk under standard output.
            sys.exit(f"Error: {error}")

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
        return sorted(name for name in names if name != "main" and not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"scheduler.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="berth-scheduler", prog_name="berth")
def main() -> None:
    """A Kubernetes scheduler for a shared GPU cluster, which says why a job waits and when it will start."""
