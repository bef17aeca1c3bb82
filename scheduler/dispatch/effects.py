"""What the engine's work does to the world. This base runs the plugins' part of it, and writes nothing of its own."""

from __future__ import annotations

from scheduler.engine.work import MOVED, Evict, Expel, Note, Relocate, SetStatus
from scheduler.framework.binding import Binding
from scheduler.framework.failure import Failure


class Effects:
    in_step = False
    """Whether all the work of one attempt ends before the next begins."""

    def crowded(self) -> bool:
        """Whether deciding should pause. Call the engine's `on_wake` when that ends."""
        return False

    async def prepare(self, binding: Binding) -> Failure | None:
        return await binding.prepare()

    async def bind(self, binding: Binding) -> Failure | None:
        return await binding.bind()

    async def bound(self, binding: Binding) -> None:
        await binding.post_bind()

    async def evict(self, work: Evict) -> None:
        for write in work.writes:
            await write()

    async def expel(self, work: Expel) -> None:
        pass

    async def relocate(self, work: Relocate) -> None:
        for move in work.moves:
            work.current = move
            await self.expel(Expel([move.pod], MOVED, work.message(move)))
            work.made += 1

    def set_status(self, work: SetStatus) -> None:
        pass

    def note(self, work: Note) -> None:
        pass

    def settled(self, uid: str) -> None:
        """The Pod is bound or gone, so what has not been written about it need not be."""
