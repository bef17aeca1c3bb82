"""Finds plugins beyond the built-in ones: in installed packages, and in the files and modules of --plugin."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from scheduler.formats.printable import printable
from scheduler.plugins.registry import builtin_plugins

if TYPE_CHECKING:
    from scheduler.framework.plugin import Plugin

ENTRY_POINTS = "berth.plugins"
_SOURCE = "__berth_source__"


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
        self._modules: list[ModuleType] = []
        for source in dict.fromkeys(sources):
            module = _module_of(source)
            self._modules += [module] * is_file(source)
            for plugin in _plugins_of(module, source):
                if self._loaded.setdefault(plugin.name, plugin) is not plugin:
                    raise LoadError(f"{origins[plugin.name]} and {source} both define a plugin {plugin.name}")
                origins[plugin.name] = source
        self.given = set(self._loaded)
        self.replaced = [
            f"the plugin {name} of {origin} replaces the built-in one"
            for name, origin in origins.items()
            if name in self._built_in
        ]

    def put_in_use(self) -> None:
        """Its files' modules and metrics, in place of those that another Registry has read from the same files."""
        for module in self._modules:
            _replace_module(module.__name__, module)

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


def is_file(source: str) -> bool:
    return source.endswith(".py") or "/" in source


def _module_of(source: str) -> Any:
    if is_file(source) and not os.path.isfile(source):
        raise LoadError(f"cannot load the plugin {printable(source)}: there is no such file")
    return _imported(source, lambda: _run_file(Path(source)) if is_file(source) else importlib.import_module(source))


def _plugins_of(module: ModuleType, source: str) -> list[type[Plugin]]:
    found = [
        value
        for name, value in vars(module).items()
        if _is_plugin(value) and not name.startswith("_") and not value.__module__.startswith("scheduler.")
    ]
    if not found:
        raise LoadError(f"{source} has no subclass of scheduler.sdk.Plugin that overrides an extension point")
    return found


def _run_file(path: Path) -> ModuleType:
    """Again only if its text has changed, so that an unchanged file keeps its state and its metrics' values."""
    # Under a name of its own, so that a file called queue.py hides no module of that name.
    name = f"berth_plugin_{path.stem}_{abs(hash(os.path.abspath(path))):x}"
    source, before = _source_of(path), sys.modules.get(name)
    if before is None or vars(before)[_SOURCE] != source:
        spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
        assert spec is not None
        module = importlib.util.module_from_spec(spec)
        vars(module)[_SOURCE] = source
        _replace_module(name, module)
        try:
            exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            _replace_module(name, before)
            raise
    return sys.modules[name]


def _replace_module(name: str, module: ModuleType | None) -> None:
    """Prometheus refuses a second metric of one name, so those of the module that goes must go first."""
    old = sys.modules.pop(name, None)
    if module is not None:
        sys.modules[name] = module
    if old is None or old is module:
        return
    from prometheus_client import REGISTRY

    for metric in _metrics_of(old):
        with suppress(KeyError):
            REGISTRY.unregister(metric)
    for metric in _metrics_of(module) if module else ():
        with suppress(ValueError):
            REGISTRY.register(metric)


def _metrics_of(module: ModuleType) -> list[Any]:
    """At its top, or as attributes of its classes."""
    from prometheus_client.metrics import MetricWrapperBase

    values = list(vars(module).values())
    inner = [each for owner in values if inspect.isclass(owner) for each in vars(owner).values()]
    return [each for each in values + inner if isinstance(each, MetricWrapperBase)]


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
