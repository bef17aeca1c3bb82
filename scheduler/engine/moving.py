"""Keeps the place of each moved Pod until its replacement has a node."""

from __future__ import annotations

from collections.abc import Sequence

from scheduler.batch.moves import Moves
from scheduler.cache.cluster import Cluster
from scheduler.engine.nominations import Nominations
from scheduler.framework.context import Context
from scheduler.framework.move import Move
from scheduler.objects.pod import Pod

PATIENCE_SECONDS = 300
"""For the replacement, after the moved Pod's grace period. Its controller may have been scaled down meanwhile."""
_DAY = 86_400


class Mover:
    def __init__(self, moves: Moves, cluster: Cluster, nominations: Nominations, context: Context) -> None:
        self._moves, self._cluster, self._nominations = moves, cluster, nominations
        self._wall, self._call_at = context.clock.wall, context.host.call_at

    def begin(self, planned: Sequence[Move]) -> None:
        moves, now = self._moves, self._wall()
        moves.made_at[:] = [*(at for at in moves.made_at if at > now - _DAY), *[now] * len(planned)]
        for move in planned:
            self._keep_place(move, now + move.pod.grace_seconds + PATIENCE_SECONDS)

    def take_over_from(self, last: Mover) -> None:
        self._moves.made_at, self._moves.refused_at = last._moves.made_at, last._moves.refused_at
        for move, until in last._moves.under_way.items():
            self._keep_place(move, until)

    def _keep_place(self, move: Move, until: float) -> None:
        self._moves.under_way[move] = until
        self._call_at(until, self._end_the_lapsed)
        self._cluster.hold(move.held)
        self._nominations.changes += 1

    def arrived(self, placed: Pod) -> None:
        if (move := self._moves.awaiting(placed)) is not None:
            self._end(move, is_used=move.target == placed.node_name)

    def refused(self, unmade: Sequence[Move], culprit: Pod) -> None:
        moves, now = self._moves, self._wall()
        moves.refused_at = {uid: at for uid, at in moves.refused_at.items() if at > now - _DAY} | {culprit.uid: now}
        del moves.made_at[-len(unmade) :]
        for move in unmade:
            self._cluster.set_doomed(move.pod.uid, False)
            self._end(move)

    def _end_the_lapsed(self) -> None:
        for move, until in list(self._moves.under_way.items()):
            if until <= self._wall():
                self._end(move)
            else:
                self._call_at(until, self._end_the_lapsed)

    def _end(self, move: Move, is_used: bool = False) -> None:
        self._moves.under_way.pop(move, None)
        if (held := self._nominations.release(move.held.uid)) is not None and not is_used:
            self._nominations.freed(held)
