"""Attempts that are never committed. What they would take, they take in a Transaction that ends with them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from scheduler.actions.attempt import ACTIONS, Action, attempt
from scheduler.actions.trial import Steps, Trial
from scheduler.batch.reservations import reservations_of
from scheduler.cache.transaction import Transaction
from scheduler.engine.engine import Engine
from scheduler.engine.queued import Place, Queued
from scheduler.framework.proposal import Outlook, Proposal
from scheduler.framework.status import PluginError
from scheduler.objects.pod import Pod

_LONGEST_SECONDS = 10.0
"""For going through the Units that wait, during which no Binding is compared."""


def alone(pod: Pod) -> Queued:
    return Queued({pod.uid: pod})


def nodes_of(proposal: Proposal) -> dict[str, str]:
    """By UID, where the members would start: now, or once the Proposal's own victims have left."""
    if proposal.victims or proposal.moves:
        return proposal.holds or {}
    return {each.pod.uid: each.pod.node_name for each in proposal.placements}


def leaving_for(proposal: Proposal) -> list[Pod]:
    return [*proposal.victims, *(move.pod for move in proposal.moves)]


class WhatIf:
    """No change is taken into the cache while one is under way, so a pause outdates nothing."""

    trial: Trial
    """The latest."""
    undecided = ""
    """Why the latest `in_turn` has no answer for some Unit, if so."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._taken = engine, Transaction(engine.cluster)
        self._transactions, self._reservations = [self._taken], reservations_of(engine.cluster)

    def pause(self) -> None:
        for transaction in reversed(self._transactions):
            transaction.pause()

    def resume(self) -> None:
        for transaction in self._transactions:
            transaction.resume()

    def propose(self, unit: Queued, actions: Sequence[Action] = ACTIONS, scores: bool = False) -> Steps[Proposal]:
        """Raises PluginError."""
        self.trial = Trial(unit, self._engine.profiles, scores=scores)
        self._transactions[1:] = [self.trial.transaction]
        return attempt(self.trial, actions)

    def in_turn(self, units: Iterable[Queued], given: Iterable[Pod] = ()) -> Steps[dict[Queued, Proposal]]:
        """Those that would start, each on what the ones before it have left. `given` are taken to be on their nodes."""
        self.undecided = ""
        now, found, hopeless = self._engine.clock.now, dict[Queued, Proposal](), set[Hashable]()
        deadline = now() + _LONGEST_SECONDS
        with self._taken, self._reserving():
            self._put(given)
            for unit in units:
                if now() > deadline:
                    self.undecided = "too many jobs wait"
                    break
                shape = unit if unit.gang else unit.lead.shape()
                if unit.place is Place.GATED or unit.trouble or unit.lead.terminating or shape in hopeless:
                    continue
                if (proposal := (yield from self._start(unit))) is not None:
                    found[unit] = proposal
                    hopeless.clear()
                    for pod in [pod for uid, pod in unit.members.items() if uid not in self._engine.cluster.pods]:
                        yield from self._start(alone(pod))  # Those above a gang's minimum follow singly.
                elif not unit.lead.nominated_node:
                    hopeless.add(shape)
        return found

    def _start(self, unit: Queued) -> Steps[Proposal | None]:
        yield ()
        try:
            if nodes := nodes_of(proposal := (yield from self.propose(unit))):
                self._take(proposal, [unit.members[uid].on(name) for uid, name in nodes.items()])
                return proposal
            self._reserve(proposal.outlook)
        except PluginError as error:  # Berth would have left the Unit pending.
            self.undecided = str(error)
        return None

    @contextmanager
    def _reserving(self) -> Iterator[None]:
        """The followed scheduler keeps no reservation of Berth's, so none lasts."""
        try:
            yield
        finally:
            while self._reservations is not None and self._reservations.by_key:
                self._reservations.remove(next(iter(self._reservations.by_key.values())))

    def _reserve(self, outlook: Outlook) -> None:
        if self._reservations is not None and outlook.reservation is not None:
            for other in outlook.displaced:
                self._reservations.remove(other)
            self._reservations.put(outlook.reservation)

    def _take(self, proposal: Proposal, holding: list[Pod]) -> None:
        for pod in leaving_for(proposal):
            self._taken.evict(pod.uid)
        placed = [each.pod for each in proposal.placements] or holding
        self._put([*placed, *(move.held for move in proposal.moves)])

    def _put(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self._taken.evict(pod.uid)
            self._taken.release(pod.uid)
            self._taken.place(pod)
