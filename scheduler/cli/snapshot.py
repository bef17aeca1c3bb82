"""`berth snapshot`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from scheduler.cli._insight import PATH, Source, keep_limits, progress, source_options
from scheduler.cli._terminal import echo_bytes
from scheduler.formats.printable import printable_json
from scheduler.scene.manifests import InsightError


@click.command("snapshot")
@click.argument("path", required=False, default="-", type=PATH["type"], metavar="[FILE]")
@source_options(live_only=True)
@click.option("-o", "--output", type=click.Choice(["json", "yaml"]), help="[default: by the file's name, else json]")
def command(source: Source, path: Path, output: str | None) -> None:
    """Write what scheduling needs as a Kubernetes List, to FILE or standard output.

    It has no env values, commands or Secrets. It does have names, labels and images.
    """
    from scheduler.scene.snapshot import keep_history, snapshot_objects

    scene = source.empty_scene()
    keep_limits(scene)
    keep_history(scene)
    objects = list(snapshot_objects(scene, source.items(scene)))
    progress("")
    as_yaml = output == "yaml" or (output is None and path.suffix in (".yaml", ".yml"))
    chunks = _yaml(objects) if as_yaml else _json(objects)
    if str(path) == "-":
        echo_bytes(b"".join(chunks))
        return
    # An earlier snapshot stays whole until the new one is.
    is_replaced = os.path.isfile(path) or not os.path.exists(path)
    partial = path.parent / f".berth-snapshot.{os.getpid()}" if is_replaced else path
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
        partial.replace(path)
    except OSError as error:
        if is_replaced:
            with suppress(OSError):
                partial.unlink()
        raise InsightError(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"Wrote {len(objects):,} objects to {path}.", err=True)


def _json(objects: list[dict[str, Any]]) -> Iterator[bytes]:
    yield b'{"apiVersion":"v1","kind":"List","items":['
    for i, obj in enumerate(objects):
        yield (b",\n" if i else b"\n") + printable_json(msgspec.json.encode(obj)).encode()
    yield b"\n]}\n"


def _yaml(objects: list[dict[str, Any]]) -> Iterator[bytes]:
    import yaml

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        """Quotes all text, since Kubernetes reads words such as `y` and `1e3` as other things than PyYAML does."""

    Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))
    yield yaml.dump({"apiVersion": "v1", "kind": "List", "items": objects}, Dumper=Dumper, sort_keys=False).encode()
