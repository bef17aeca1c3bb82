"""What the commands that only read have in common: where the cluster comes from, and how an answer is shown."""

from __future__ import annotations

import functools
import gc
import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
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
from scheduler.scene.recorded_time import is_dated, recorded_time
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
_IN_EVERY_SNAPSHOT = ("Job", "configmaps")
"""For time limits and past use. That a command has no need of them is worth no note."""
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
"""What is alive between two attempts mostly stays for long, so frequent collections only go over it again."""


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
    _known_gates: Gates | None = field(default=None, init=False)

    @functools.cached_property
    def live(self) -> Live | None:
        from scheduler.scene.live import Live

        return None if self.snapshot else Live(self.kubeconfig, self.context)

    @functools.cached_property
    def namespace(self) -> str:
        return self.given_namespace or (self.live.namespace if self.live else "default")

    @functools.cached_property
    def now(self) -> float:
        """The present of every scene: when the cluster was read, or when the snapshot was taken if that shows."""
        return self._recorded_time or time.time()

    @functools.cached_property
    def taken_at(self) -> float:
        """The time of the data. For a snapshot that does not show it, that is when its files were last written."""
        if self._recorded_time or self.live:
            return self.now
        files = filter(os.path.isfile, {item.file for item in self._snapshot()})
        return max(map(os.path.getmtime, files), default=self.now)

    @functools.cached_property
    def _recorded_time(self) -> float | None:
        return None if self.live else recorded_time(self._snapshot())

    def afresh(self) -> Source:
        """One that reads the cluster anew, with notes and a time of its own. This one keeps what it has read."""
        if Path("-") in self.snapshot:  # Standard input can be read only once.
            return self
        return replace(self, notes=[], _read={})

    def note(self, text: str) -> None:
        text = text.encode(errors="backslashreplace").decode()  # JSON cannot hold a file name that is not UTF-8.
        if text not in self.notes:
            self.notes.append(text)
            progress("")
            click.echo(f"note: {printable(text)}", err=True)

    def _gates(self) -> Gates:
        """No cached_property: in Python 3.11 that has one lock for all Sources, which a hung API server would hold."""
        if self._known_gates is None:
            self._known_gates = self._read_gates()
        return self._known_gates

    def _read_gates(self) -> Gates:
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
        scene = Scene(
            Setup(given, options.registry, gates, self.call_out, seed, **{"epoch": self.now} | timing), self.note
        )
        if self.call_out and (context := click.get_current_context(silent=True)) is not None:
            context.call_on_close(scene.close)
        return scene

    def items(self, scene: Scene) -> list[Item]:
        """Each kind is read once, so that two scenes are of one moment."""
        progress("Reading the cluster...")
        if self.live is None:
            idle = {name for name in _IN_EVERY_SNAPSHOT if not any(kind.names(name) for kind in scene.kinds)}
            return [item for item in self._snapshot() if not (item.stored and item.kind in idle)]
        # A plugin's watch has a `kind` of its own, so it stands in for nothing that Berth itself reads.
        names = {(kind.api_version, kind.kind, kind.label_selector, kind.field_selector): kind for kind in scene.kinds}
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

    def scene(self, config: Path | None = None, seed: int = 0, *, limits: bool = False) -> Scene:
        """With `limits`, it has all of the Pods' time limits, even if no plugin reads them."""
        scene = self.empty_scene(config, seed)
        if limits:
            keep_limits(scene)
        scene.cluster.kept.whole |= self.call_out
        items = self.items(scene)
        scene.may_lack_limits = limits and self.live is None and not is_dated(items)
        progress(f"Loading {len(items):,} objects...")
        scene.load(items)
        progress("")
        return scene

    def whole_scene(self) -> Scene:
        """With the time limits, for a question that a part of a cluster would give a false answer to."""
        scene = self.scene(limits=True)
        if self.live is None and not scene.cluster.node_by_uid:
            raise InsightError("the snapshot has no Nodes, so it is not one of a whole cluster")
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


def keep_limits(scene: Scene) -> None:
    """Before it is loaded."""
    from scheduler.batch.limits import Limits

    if (jobs := Limits(scene.cluster).jobs.kind) not in scene.kinds:
        scene.kinds.append(jobs)


def source_options(
    failure_code: int = 1, *, live_only: bool = False, namespace_help: str = "Else that of the kubeconfig's context."
) -> Callable[[Command], Command]:
    """The command gets `source: Source`, and may raise InsightError."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_source(configuration: ConfigOptions, kubeconfig: Path | None, context: str | None, **rest: Any) -> Any:
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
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
                click.option("-n", "--namespace", help=namespace_help, **NAME),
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
team_option = click.option("--team", help="List only this team, with those below it.", **NAME)
files_option = click.option(
    "-f", "--filename", "files", multiple=True, help="Workloads: a file, a folder or -.", **PATH
)
