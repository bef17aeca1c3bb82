"""Holds the members of a gang back from Bind until all of them have passed Permit and PreBind."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from scheduler.framework.failure import Failure


class Barrier:
    def __init__(self, gang: str, uids: Iterable[str], seconds: float) -> None:
        self.gang, self._seconds = gang, seconds
        self.members = frozenset(uids)
        """The gang's minimum. Other members wait here too, but nobody waits for them."""
        self._awaited = set(self.members)
        self.unsettled = set(self.members)
        """Those that hold room behind it or are about to, and have not given it back."""
        self.failure: Failure | None = None
        self._over = asyncio.Event()

    @property
    def passed(self) -> bool:
        return not self._awaited and self.failure is None

    def arrive(self, uid: str) -> None:
        self._awaited.discard(uid)
        if not self._awaited:
            self._over.set()

    def fail(self, pod_name: str, failure: Failure) -> None:
        if self._awaited and self.failure is None:
            message = f"gang {self.gang} gave its room back, because of {pod_name}: {failure.message}"
            self.failure = Failure(message, failure.plugin, failure.is_error)
            self._over.set()

    async def cross(self, uid: str, name: str, steps: Coroutine[Any, Any, Failure | None]) -> Failure | None:
        """Runs one member's own steps, which are cancelled if another's fail, then waits for the rest."""
        own, over = asyncio.create_task(steps), asyncio.create_task(self._over.wait())
        try:
            await asyncio.wait([own, over], timeout=self._seconds, return_when=asyncio.FIRST_COMPLETED)
            if uid in self._awaited and not own.done():
                self.fail(name, Failure(f"it was not ready within {self._seconds:g}s.", is_error=False))
            if self.failure is None and (failure := await own) is not None:
                return failure
            self.arrive(uid)
            await over
            return self.failure
        finally:
            own.cancel()
            over.cancel()
