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
        self._under_way: set[asyncio.Timeout] = set()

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
            for patience in self._under_way:
                if not patience.expired():
                    patience.reschedule(0)

    async def cross(self, uid: str, name: str, steps: Coroutine[Any, Any, Failure | None]) -> Failure | None:
        """Runs one member's own steps, which are cancelled if another's fail, then waits for the rest."""
        try:
            async with asyncio.timeout(self._seconds if uid in self._awaited else None) as patience:
                self._under_way.add(patience)
                failure = self.failure or await steps
        except TimeoutError:
            self.fail(name, Failure(f"it was not ready within {self._seconds:g}s.", is_error=False))
            return self.failure
        finally:
            self._under_way.discard(patience)
            steps.close()
        if failure is not None:
            return self.failure or failure
        self.arrive(uid)
        await self._over.wait()
        return self.failure
