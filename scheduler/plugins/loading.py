"""Finds plugins beyond the built-in ones: in installed packages, and in the files and modules of --plugin."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scheduler.formats.printable import printable
from scheduler.plugins.registry import builtin_plugins

if TYPE_CHECKING:
    from scheduler.framework.plugin import Plugin

ENTRY_POINTS = "berth.plugins"


class LoadError(Exception):
    """The text names the plugin, and the file and line if there are any."""


class Registry(Mapping[str, "type[Plugin]"]):
    """An installed plugin is imported only when a configuration names it. Looking one up may raise LoadError."""

    def __init__(self, sources: Iterable[str] = ()) -> None:
        from importlib.metadata import entry_points

        self._built_in = builtin_plugins()
        self._installed = {each.name: each for each in entry_points(group=ENTRY_POINTS)}
        self._loaded: dict[str, type[Plugin]] = {}
        origins = {name: f"the entry point {each.value}" for name, each in self._installed.items()}
        for source in dict.fromkeys(sources):
            for plugin in _plugins_of(source):
                if self._loaded.setdefault(plugin.name, plugin) is not plugin:
                    raise LoadError(f"{origins[plugin.name]} and {source} both define a plugin {plugin.name}")
                origins[plugin.name] = source
        self.given = set(self._loaded)
        self.replaced = [
            f"the plugin {name} of {origin} replaces the built-in one"
            for name, origin in origins.items()
            if name in self._built_in
        ]

    def __getitem__(self, name: str) -> type[Plugin]:
        if name not in self._loaded and (entry := self._installed.get(name)) is not None:
            plugin = _imported(entry.value, entry.load)
            if not _is_plugin(plugin) or plugin.name != name:
                raise LoadError(f"the entry point {name} = {entry.value} must be a Plugin whose name is {name}")
            self._loaded[name] = plugin
        return self._loaded.get(name) or self._built_in[name]

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._installed or name in self._loaded

    def __iter__(self) -> Iterator[str]:
        return iter({*self._built_in, *self._installed, *self._loaded})

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _is_plugin(value: object) -> bool:
    from scheduler.sdk import Plugin

    return inspect.isclass(value) and issubclass(value, Plugin) and bool(value.points)


def _plugins_of(source: str) -> list[type[Plugin]]:
    is_file = source.endswith(".py") or "/" in source
    if is_file and not os.path.isfile(source):
        raise LoadError(f"cannot load the plugin {printable(source)}: there is no such file")
    module = _imported(source, lambda: _run_file(Path(source)) if is_file else importlib.import_module(source))
    found = [
        value
        for name, value in vars(module).items()
        if _is_plugin(value) and not name.startswith("_") and not value.__module__.startswith("scheduler.")
    ]
    if not found:
        raise LoadError(f"{source} has no subclass of scheduler.sdk.Plugin that overrides an extension point")
    return found


def _run_file(path: Path) -> Any:
    # Under a name of its own, so that a file called queue.py hides no module of that name.
    name = f"berth_plugin_{path.stem}_{abs(hash(path.resolve())):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            exec(compile(_source_of(path), str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _source_of(path: Path) -> str:
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeError) as error:
        raise ValueError(f"save it as UTF-8: {error}") from None


def _imported(source: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except (Exception, SystemExit) as error:
        raise LoadError(f"cannot load the plugin {printable(source)}: {_located(error)}") from error


def setup_failure(error: BaseException) -> str:
    """For a SetupError."""
    return f"cannot set up the plugin {getattr(error, 'plugin', '')}: {_located(error.__cause__ or error)}"


def _located(error: BaseException) -> str:
    """The error, after the file and line at which code that is neither Berth's nor Python's own ran into it."""
    if isinstance(error, SyntaxError) and error.filename:
        return printable(f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}")
    ours = ("<", str(Path(__file__).parents[1]) + "/", str(Path(importlib.__file__).parent))
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(ours)]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return printable((f"{own[-1].filename}:{own[-1].lineno}: " if own else "") + f"{type(error).__name__}: {error}")
