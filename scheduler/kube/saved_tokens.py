"""A user's OIDC tokens in the kubeconfig file, which kubectl reads and rewrites too."""

from __future__ import annotations

import json
import os
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from scheduler.formats.yaml_text import read_file
from scheduler.kube.kubeconfig import MAX_BYTES, Origin

_LOCK_SECONDS = 2.0


def saved_tokens(origin: Origin, config: Mapping[str, Any]) -> dict[str, Any]:
    """Empty if the file no longer has that user at that provider."""
    try:
        saved = _config_in(_document(origin.path), origin.name, config)
    except ValueError:
        return {}
    return {field: saved[field] for field in ("id-token", "refresh-token") if saved.get(field)}


def save_tokens(origin: Origin, config: Mapping[str, Any], tokens: Mapping[str, str]) -> None:
    """Every other value stays as the file has it now. Raises ValueError."""
    try:
        with _locked(origin.path):
            document = _document(origin.path)
            _config_in(document, origin.name, config).update(tokens)
            _replace(origin.path.resolve(), yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1 << 30))
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot write {origin.path}: {getattr(error, 'strerror', error)}") from error


def _document(path: Path) -> Any:
    if not path.is_file():  # A pipe has been read already.
        raise ValueError("it is not a regular file")
    (document,) = read_file(path, MAX_BYTES, overrides="any").documents
    return json.loads(json.dumps(document.value))  # Two users may be aliases of one value.


def _config_in(document: Any, name: str, like: Mapping[str, Any]) -> dict[str, Any]:
    with suppress(LookupError, TypeError, AttributeError, StopIteration):
        user = next(each for each in document["users"] if each.get("name") == name)
        config: dict[str, Any] = user["user"]["auth-provider"]["config"]
        if all(config.get(field) == like.get(field) for field in ("idp-issuer-url", "client-id")):
            return config
    raise ValueError(f"it no longer has the user {name!r} with that provider")


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """Kubernetes reads more as numbers and booleans than PyYAML would quote, such as `1e3` and `y`."""
        is_word = len(data) > 1 and data[0].isalpha()
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if is_word else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """kubectl's lock is a file that exists while it writes."""
    lock, deadline = Path(f"{path}.lock"), time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            lock.touch(0, exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise ValueError(f"{lock} exists: remove it, unless another program is writing") from None
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink()


def _replace(path: Path, text: str) -> None:
    """At one stroke, so that neither a reader nor a full disk meets half a file."""
    old = path.stat()
    if not old.st_mode & stat.S_IWUSR:
        raise ValueError("it is read-only")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            os.fchown(descriptor, old.st_uid, old.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
