"""The objects of one kind, other than Pods and Nodes."""

from __future__ import annotations

from collections.abc import Callable, ValuesView
from typing import Generic

from scheduler.objects.meta import Kind, T


class Store(Generic[T]):
    def __init__(self, kind: Kind[T]) -> None:
        self.kind = kind
        self.by_key: dict[str, T] = {}
        self.by_uid: dict[str, T] = {}
        self.version = 0
        """Rises with every change, for memos to compare."""
        self.served = True
        """False while the API server is known to lack this kind."""
        self._listeners: list[Callable[[T | None, T | None], None]] = []

    def get(self, key: str) -> T | None:
        """By `namespace/name`, or by name for a kind that has no namespaces."""
        return self.by_key.get(key)

    def values(self) -> ValuesView[T]:
        return self.by_key.values()

    def listen(self, listener: Callable[[T | None, T | None], None]) -> None:
        """Call `listener(old, new)` for each object there is, and after each change. For keeping an index."""
        self._listeners.append(listener)
        for obj in self.by_key.values():
            listener(None, obj)

    def is_news(self, obj: T) -> bool:
        """False for a version that is no newer than the one held, as when a write's answer overtakes the watch."""
        held = self.by_uid.get(obj.metadata.uid)
        if held is None:
            return True
        have, offered = held.metadata.resource_version, obj.metadata.resource_version
        return not (have.isdecimal() and offered.isdecimal()) or int(offered) > int(have)

    def put(self, obj: T) -> T | None:
        """Returns what it replaces, which has another UID if the object was deleted and made again."""
        old = self.by_key.get(obj.key)
        if old is not None:
            del self.by_uid[old.metadata.uid]
        self.by_key[obj.key] = self.by_uid[obj.metadata.uid] = obj
        self._changed(old, obj)
        return old

    def remove(self, uid: str) -> T | None:
        old = self.by_uid.pop(uid, None)
        if old is not None:
            del self.by_key[old.key]
            self._changed(old, None)
        return old

    def _changed(self, old: T | None, new: T | None) -> None:
        self.version += 1
        for listener in self._listeners:
            listener(old, new)
