"""What plugins share during one attempt at one Pod."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from typing import Any, Protocol, TypeVar

from scheduler.cache.arrays import Ints, Rows
from scheduler.cache.counts import Counts
from scheduler.cache.queries import PodQuery, Queries
from scheduler.framework.patience import Patience
from scheduler.framework.status import Status
from scheduler.framework.unit import Unit
from scheduler.objects.pod import Pod

_T = TypeVar("_T")


class Question(BaseException):
    """Ends a decision that needs an answer from outside, which is fetched with the Pod set aside.

    The decision is then made afresh, on the cluster as it is by then. Not an Exception, so that it passes through
    the handlers that turn a plugin's errors into messages.
    """

    def __init__(self, key: Hashable, fetch: Callable[[], Awaitable[Any]]) -> None:
        self.key, self.fetch = key, fetch


class Neighbours(Protocol):
    """The other members of a Pod's gang, which prefers a topology."""

    def narrow(self, pod: Pod, feasible: Rows) -> Rows:
        """Those that keep it nearest to them."""

    def closeness(self) -> Ints:
        """For each row. Greater is nearer."""


class CycleState(dict[Hashable, Any]):
    """Lives from PreFilter to PostBind. A plugin keeps what it works out under a key of its own, such as itself.

    NumPy arrays put here are best put under `scratch`, which is dropped once a node is chosen, so that thousands of
    Pods waiting to be bound do not each hold columns of the cluster.
    """

    # What the attempt tells the decision. Few Pods have any of it, hence the shared defaults.
    unit: Unit | None = None
    refusal: tuple[str, Status] | None = None
    """The plugin that did not admit the Pod, and why."""
    guaranteed = False
    looks_ahead = False
    """The decision is about a later time, for a reservation."""
    home = ""
    """The node on which the Pod holds room."""
    makes_way_for: Unit | None = None
    """The decision is about a place for a Pod that would be moved for this Unit."""
    neighbours: Neighbours | None = None
    victims: Sequence[Pod] = ()
    """Those of its gang's other members, who are gone from the cache."""
    unasked: Collection[str] = ()
    """Nodes about which no extender is asked: it could not know that their victims are to leave."""
    patience: Patience | None = None

    def __init__(self, answers: dict[Hashable, Any] | None = None) -> None:
        self.answers = answers
        """What has been fetched for this attempt. None where nothing outside may be asked, as in `explain`."""
        self.left_out: frozenset[str] = frozenset()
        """Plugins that have no say about this Pod, for want of what they fetch."""
        self.scratch: dict[Hashable, Any] = {}
        self.skipped_filters: set[str] = set()

    def counts(self, queries: Queries, query: PodQuery) -> Counts:
        """It may end the decision for a pause."""
        return queries[query] if self.patience is None else self.patience.counts(queries, query)

    def ask(self, key: Hashable, fetch: Callable[[], Awaitable[_T]]) -> _T:
        """The result of `fetch`, or its exception raised again. Only call this if `answers` is not None."""
        assert self.answers is not None
        if key not in self.answers:
            raise Question(key, fetch)
        answer: _T = self.answers[key]
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def answer(self, question: Question) -> None:
        assert self.answers is not None
        try:
            self.answers[question.key] = await question.fetch()
        except Exception as error:
            self.answers[question.key] = error
