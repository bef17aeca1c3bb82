"""What the commands that only read have in common: where the cluster comes from, and how an answer is shown."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from scheduler.cli._options import Command, ConfigOptions, config_options, echo_warnings
from scheduler.cli._terminal import echo_json, unfiltered
from scheduler.cli._version_option import version_option
from scheduler.formats.printable import printable
from scheduler.insight.text import Heading
from scheduler.scene.manifests import InsightError, Item, read_manifests
from scheduler.scene.recorded_version import recorded_minor

if TYPE_CHECKING:
    from scheduler.framework.gates import Gates
    from scheduler.scene.live import Live
    from scheduler.scene.scene import Scene
    from scheduler.scene.workloads import Workload

PATH: dict[str, Any] = {"type": click.Path(path_type=Path, readable=False, allow_dash=True), "metavar": "FILE"}


def in_utf8(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    """Python keeps the bytes of an argument that is not UTF-8 as surrogates, which no JSON or URL can hold."""
    if text is not None and text.encode(errors="replace").decode() != text:
        raise click.BadParameter(f"{text!r} is not text in UTF-8")
    return text


NAME: dict[str, Any] = {"callback": in_utf8, "metavar": "NAME"}


def progress(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{printable(text)}", unfiltered(sys.stderr), nl=False)


@dataclass
class Source:
    configuration: ConfigOptions
    snapshot: tuple[Path, ...]
    kubeconfig: Path | None
    context: str | None
    given_namespace: str | None
    call_out: bool
    given_minor: int | None = None
    notes: list[str] = field(default_factory=list)
    _read: dict[object, list[Item]] = field(default_factory=dict)

    @functools.cached_property
    def live(self) -> Live | None:
        from scheduler.scene.live import Live

        return None if self.snapshot else Live(self.kubeconfig, self.context)

    @functools.cached_property
    def namespace(self) -> str:
        return self.given_namespace or (self.live.namespace if self.live else "default")

    def note(self, text: str) -> None:
        text = text.encode(errors="backslashreplace").decode()  # JSON cannot hold a file name that is not UTF-8.
        if text not in self.notes:
            self.notes.append(text)
            progress("")
            click.echo(f"note: {printable(text)}", err=True)

    def _gates(self) -> Gates:
        progress("Reading the cluster...")
        minor = self.given_minor
        if minor is None:
            minor = self.live.minor(self.note) if self.live else recorded_minor(self._snapshot(), self.note)
        progress("")
        return self.configuration.gates if minor is None else self.configuration.gates.for_server(minor)

    def empty_scene(self, config: Path | None = None, seed: int = 0, **timing: float) -> Scene:
        from scheduler.scene.scene import Scene, Setup

        options = self.configuration
        options.load(config)  # A file that no version accepts is refused before the cluster is read.
        loaded = options.load(config, gates := self._gates())
        echo_warnings(loaded.warnings)
        given = loaded if config or options.path else None
        scene = Scene(Setup(given, options.registry, gates, self.call_out, seed, **timing), self.note)
        if self.call_out and (context := click.get_current_context(silent=True)) is not None:
            context.call_on_close(scene.close)
        return scene

    def items(self, scene: Scene) -> list[Item]:
        """Each kind is read once, so that two scenes are of one moment."""
        progress("Reading the cluster...")
        if self.live is None:
            return self._snapshot()
        names = {(kind.api_version, kind.plural, kind.label_selector): kind for kind in scene.kinds}
        if unread := {name: kind for name, kind in names.items() if name not in self._read}:
            self._read |= zip(unread, self.live.items(unread.values(), self.note), strict=True)
        return [item for name in names for item in self._read[name]]

    def _snapshot(self) -> list[Item]:
        from scheduler.scene.vetting import vetted_snapshot

        if "snapshot" not in self._read:
            self._read["snapshot"] = vetted_snapshot(read_manifests(self.snapshot, self.note), self.note)
        return self._read["snapshot"]

    def _applied(self, scene: Scene, paths: tuple[Path, ...]) -> list[Item]:
        from scheduler.scene.vetting import vet_applied

        if paths not in self._read:
            self._read[paths] = read_manifests(paths, self.note)
            vet_applied(self._read[paths], self.namespace, scene.objects["LimitRange"], self.note)
        return self._read[paths]

    def scene(self, config: Path | None = None, seed: int = 0, fresh: bool = False) -> Scene:
        if fresh and Path("-") not in self.snapshot:
            self._read.clear()
        scene = self.empty_scene(config, seed)
        scene.cluster.kept.whole |= self.call_out
        items = self.items(scene)
        progress(f"Loading {len(items):,} objects...")
        scene.load(items)
        progress("")
        return scene

    def workloads(self, scene: Scene, files: tuple[Path, ...]) -> list[Workload]:
        if Path("-") in files and Path("-") in self.snapshot:
            raise InsightError("standard input can be the snapshot or the workload, not both")
        workloads = scene.load(self._applied(scene, files), self.namespace, given=True) if files else []
        if files and not workloads:
            self.note(f"there is no Pod or workload in {', '.join(map(str, files))}")
        return workloads

    def show(self, output: str, answer: object, lines: Iterable[str]) -> None:
        progress("")
        if output == "json":
            echo_json(msgspec.to_builtins(answer) | {"notes": self.notes})
            return
        for line in lines:
            if isinstance(line, Heading) and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
                click.echo(click.style(printable(line), bold=True), unfiltered(sys.stdout))
            else:
                click.echo(printable(line))


def source_options(failure_code: int = 1, *, live_only: bool = False) -> Callable[[Command], Command]:
    """The command gets `source: Source`, and may raise InsightError."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_source(configuration: ConfigOptions, kubeconfig: Path | None, context: str | None, **rest: Any) -> Any:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            _log_to_stderr()
            snapshot, namespace, call_out = (rest.pop(key, None) for key in ("snapshot", "namespace", "call_out"))
            source = Source(
                configuration, snapshot or (), kubeconfig, context, namespace, bool(call_out), rest.pop("minor", None)
            )
            try:
                return command(source=source, **rest)
            except InsightError as error:
                progress("")
                failure = click.ClickException("\n       ".join(map(printable, error.args)))
                failure.exit_code = failure_code  # type: ignore[misc, unused-ignore]
                raise failure from None

        options = [
            click.option("--kubeconfig", help="Else $KUBECONFIG or ~/.kube/config.", **PATH),
            click.option("--context", metavar="NAME", help="The kubeconfig's context, if not its current one."),
        ]
        if not live_only:
            options += [
                click.option("--snapshot", multiple=True, help="Read the cluster from a file, a folder or -.", **PATH),
                click.option("-n", "--namespace", help="Else that of the kubeconfig's context.", **NAME),
                click.option("--call-out", is_flag=True, help="Ask extenders, and let plugins fetch from services."),
                version_option,
            ]
        decorated: Command = with_source
        for option in options:
            decorated = option(decorated)
        return config_options(decorated)

    return decorate


def _log_to_stderr() -> None:
    from scheduler.dispatch import logs

    logs.configure("text", 0)


output_option = click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True)
files_option = click.option(
    "-f", "--filename", "files", multiple=True, help="Workloads: a file, a folder or -.", **PATH
)
