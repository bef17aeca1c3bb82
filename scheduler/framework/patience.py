"""How a decision that has much to work out lets other Pods, the Lease and the health checks have their turns."""

from __future__ import annotations

from scheduler.cache.counts import Counts
from scheduler.cache.queries import PodQuery, Queries
from scheduler.framework.clock import Clock

_STRETCH_SECONDS = 0.005


class Unfinished(BaseException):
    """Ends a decision, which is made afresh after a pause and then finds what it had worked out. As a Question does."""


class Patience:
    """Of one decision, over all its fresh starts."""

    _since: float | None = None
    spent = 0.0
    """The seconds of the stretches that have ended."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pinned: dict[PodQuery, Queries] = {}

    def before_more_work(self) -> None:
        """Only for work whose result is kept. The first piece is always done."""
        now = self._clock.now()
        if self._since is None:
            self._since = now
        elif now - self._since > _STRETCH_SECONDS:
            self.spent, self._since = self.spent + now - self._since, None
            raise Unfinished

    def counts(self, queries: Queries, query: PodQuery) -> Counts:
        """A new query may take a look at every Pod."""
        if query not in queries.counts:
            self.before_more_work()
            if query not in self._pinned:
                self._pinned[query] = queries
                queries.pins[query] += 1
        return queries[query]

    def end(self) -> None:
        for query, queries in self._pinned.items():
            queries.unpin(query)
        self._pinned.clear()
