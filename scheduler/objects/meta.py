"""What every Kubernetes object has, and how a kind is named to the API server."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec


class Struct(msgspec.Struct, rename="camel", gc=False, kw_only=True, omit_defaults=True):
    """Part of a Kubernetes object. Unlisted fields are skipped, and nothing changes it once it is decoded."""


class Frozen(msgspec.Struct, rename="camel", gc=False, kw_only=True, omit_defaults=True, frozen=True):
    """A Struct that can be a key."""


class OwnerReference(Struct):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Struct):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()


class Object(Struct):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for an object that has no namespace."""
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name


T = TypeVar("T", bound=Object)


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    """A kind of object to list and watch. Kinds compare by identity, so declare each once."""

    api_version: str
    kind: str
    plural: str
    schema: type[T]
    namespaced: bool = False
    optional: bool = False
    """The API server may lack it. Scheduling then starts without it, and it is picked up once it appears."""
    field_selector: str = ""
    label_selector: str = ""
    only_beside: Sequence[Kind[Any]] = ()
    """If there are any, it counts as absent while the API server has none of these."""
    _decoder: Any = field(init=False, repr=False, default=None)

    def decode(self, raw: bytes | msgspec.Raw) -> T:
        """Raises `msgspec.DecodeError` for JSON that is no such object."""
        if self._decoder is None:
            object.__setattr__(self, "_decoder", msgspec.json.Decoder(self.schema))
        decoded: T = self._decoder.decode(raw)
        return decoded

    def names(self, kind: str) -> bool:
        """Whether an object of this `kind` is one. A plugin's watch knows only the plural, so that is a guess."""
        stem = kind.lower()
        return kind == self.kind or self.kind in (f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}" + (f"/{name}" if name else "")


@lru_cache(maxsize=4096)
def seconds_of(timestamp: str | None) -> float:
    """Since the epoch, or 0 for what is not a time."""
    try:
        return datetime.fromisoformat(timestamp or "").timestamp()
    except (ValueError, TypeError):
        return 0.0
