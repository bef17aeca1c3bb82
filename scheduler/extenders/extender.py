"""An extender's part in a decision.

The cluster moves on while a call is out, and the decision is made afresh after each. So a reply is applied only to
what it was about, and what is new is asked about again, at most MOST_ROUNDS times for each verb in one attempt.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from scheduler.actions.victims import importance
from scheduler.cache.arrays import Ints, Rows
from scheduler.extenders import wire
from scheduler.extenders.errors import ExtenderError
from scheduler.extenders.service import Service
from scheduler.extenders.turns import Turns
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState, Question
from scheduler.framework.status import Code, Rejections, Status
from scheduler.framework.victims import Candidate
from scheduler.objects.pod import Pod

MOST_ROUNDS = 3
_SCALE = 10
"""An extender scores from 0 to 10, and a plugin from 0 to 100."""
_LARGEST_SCORE = 2**56
_NOT_ASKED = Status.unresolvable("node(s) became feasible only after the extender was asked")
_LEFT_OUT = Status(Code.UNRESOLVABLE)


class Round(NamedTuple):
    pod: Pod
    about: dict[str, Any]
    """By node name, what the question rested on: the Node's UID, or the UIDs of the victims."""
    reply: Any
    """An ExtenderError if the call failed."""

    def covers(self, about: dict[str, Any]) -> bool:
        return about.items() <= self.about.items()


class HttpExtender:
    """One Service in one profile."""

    def __init__(self, service: Service, profile: Profile, turns: Turns, all_services: Sequence[Service]) -> None:
        self.name, self._service, self._section = service.name, service, service.section
        self._profile, self._cluster, self._turns, self._all_services = profile, profile.cluster, turns, all_services

    # Filter

    def filter(self, state: CycleState, pod: Pod, rows: Rows) -> Rejections | None:
        if (rounds := self._rounds(state, pod, "filter", self._section.filter_verb)) is None:
            return None
        nodes = self._nodes(rows)
        if rounds and isinstance(rounds[-1].reply, ExtenderError):
            self._fail_unless_ignorable(rounds[-1].reply)
            return None
        if not rounds or self._is_outdated(rounds[-1], pod, nodes, state.home):
            if len(rounds) < MOST_ROUNDS:
                self._ask_about_nodes(rounds, self._section.filter_verb, pod, nodes, self._verdict_reader(nodes))
            refused_all = rounds[-1].covers(nodes) and None not in rounds[-1].reply.values()
            if not refused_all and not _any_passed(rounds[-1], nodes):
                raise ExtenderError(f"the nodes kept changing while the extender {self.name} was asked about them")
        return _rejections(rounds[-1], nodes)

    def _is_outdated(self, last: Round, pod: Pod, nodes: dict[str, str], home: str) -> bool:
        if not last.covers(nodes):
            return True
        if _any_passed(last, nodes):
            return False
        if nodes.keys() == {home} and len(last.about) > 1:
            return False  # The nominated node is tried alone first, and the others follow.
        # An extender that passes only its favourite deserves another question once that node is full.
        return None in last.reply.values() or not pod.schedules_like(last.pod)

    def _verdict_reader(self, nodes: dict[str, str]) -> Callable[[bytes], dict[str, Status | None]]:
        def read(body: bytes) -> dict[str, Status | None]:
            verdicts = wire.read_verdicts(body, by_name=self._section.node_cache_capable)
            if verdicts.error:
                raise ExtenderError(verdicts.error)
            strangers = [name for name in verdicts.passed if name not in nodes]
            if strangers and self._section.node_cache_capable:
                claim = f'extender "{self.name}" claims a filtered node "{strangers[0]}"'
                raise ExtenderError(f"{claim} which is not found in the input node list")
            statuses: dict[str, Status | None] = {
                name: Status.unschedulable(why) for name, why in verdicts.failed.items()
            }
            statuses |= {name: Status.unresolvable(why) for name, why in verdicts.unresolvable.items()}
            statuses |= dict.fromkeys(verdicts.passed)
            return {name: statuses.get(name, _LEFT_OUT) for name in nodes}

        return read

    # Prioritize

    def score(self, state: CycleState, pod: Pod, rows: Rows) -> Ints | None:
        if (rounds := self._rounds(state, pod, "prioritize", self._section.prioritize_verb)) is None:
            return None
        nodes = self._nodes(rows)
        if rounds and isinstance(rounds[-1].reply, ExtenderError):
            self._service.ignore(rounds[-1].reply)  # Scores are advice, whether or not the extender is ignorable.
            return None
        if not rounds or (not rounds[-1].covers(nodes) and len(rounds) < MOST_ROUNDS):
            self._ask_about_nodes(rounds, self._section.prioritize_verb, pod, nodes, wire.read_scores)
        scores, factor = rounds[-1].reply, self._section.weight * _SCALE
        return np.array([max(-_LARGEST_SCORE, min(scores[name] * factor, _LARGEST_SCORE)) for name in nodes], np.int64)

    # Preempt

    def preempt(self, state: CycleState, pod: Pod, candidates: list[Candidate]) -> list[Candidate]:
        if not candidates or (rounds := self._rounds(state, pod, "preempt", self._section.preempt_verb)) is None:
            return candidates
        names = self._cluster.names
        proposed = {names[each.row]: [victim.uid for victim in each.victims] for each in candidates}
        if not rounds or (
            not isinstance(rounds[-1].reply, ExtenderError)
            and not rounds[-1].covers(proposed)
            and len(rounds) < MOST_ROUNDS
        ):
            victims = [(names[each.row], each.victims, each.violations) for each in candidates]
            request = wire.preempt_request(pod, victims, whole=not self._section.node_cache_capable)
            self._ask(rounds, self._section.preempt_verb, Round(pod, proposed, None), request, wire.read_victims)
        try:
            return self._approved(rounds[-1], proposed)
        except ExtenderError as error:
            self._fail_unless_ignorable(error)
            return candidates

    def _approved(self, last: Round, proposed: dict[str, list[str]]) -> list[Candidate]:
        if isinstance(last.reply, ExtenderError):
            raise last.reply
        cluster, approved = self._cluster, []
        for name, (uids, violations) in last.reply.items():
            if last.about.get(name) != proposed.get(name):
                continue  # Other victims are needed there by now.
            if cluster.node(name) is None:
                raise ExtenderError(f'nodeinfo not found for node name "{name}"')
            row = cluster.row_of[name]
            if missing := [uid for uid in uids if uid not in cluster.pods_on[row]]:
                claim = f"extender: {self.name} claims to preempt pod (UID: &{{{missing[0]}}}) on node: {name}"
                raise ExtenderError(f"{claim}, but the pod is not found on that node")
            if uids:
                victims = sorted((cluster.pods[uid] for uid in dict.fromkeys(uids)), key=importance)
                approved.append(Candidate(row, tuple(victims), violations))
            elif not self._section.ignorable:
                raise ExtenderError(f'expected at least one victim pod on node "{name}"')
        return approved

    # Bind

    def binds(self, pod: Pod) -> bool:
        return bool(self._section.bind_verb) and self._service.manages(pod)

    async def bind(self, pod: Pod, node_name: str) -> Status | None:
        return await self._service.binder.bind(self._profile.context, pod, node_name)

    # Asking

    def end_attempt(self, uid: str) -> None:
        self._turns.end(uid)

    def _rounds(self, state: CycleState, pod: Pod, step: str, verb: str) -> list[Round] | None:
        """This attempt's calls so far, once it is the Pod's turn. None if the extender has no say."""
        if not verb or state.answers is None or not self._service.manages(pod):
            return None
        if (turn := self._turns.of(pod.uid)) is None:
            # Extenders that keep no accounts get no lane of their own. If they did, a Pod that waits for a slow one
            # would hold up, in theirs, the Pods that the slow one does not manage.
            lanes = frozenset(each for each in self._all_services if each.counts and each.manages(pod))
            key = self._profile.order(state.unit) if state.unit else ()
            turn = self._turns.join(pod.uid, lanes or frozenset([None]), key)
        if not turn.granted:
            _set_aside(turn.over_waiting.wait)
        return turn.replies.setdefault((self._service, step), [])

    def _nodes(self, rows: Rows) -> dict[str, str]:
        return {node.name: node.uid for node in map(self._cluster.node_at, rows.numbers.tolist())}

    def _ask_about_nodes(
        self, rounds: list[Round], verb: str, pod: Pod, nodes: dict[str, str], read: Callable[[bytes], Any]
    ) -> NoReturn:
        whole_nodes = None if self._section.node_cache_capable else self._cluster.raw_nodes
        self._ask(rounds, verb, Round(pod, nodes, None), wire.nodes_request(pod, list(nodes), whole_nodes), read)

    def _ask(
        self, rounds: list[Round], verb: str, asked: Round, request: bytes, read: Callable[[bytes], Any]
    ) -> NoReturn:
        async def fetch() -> None:
            try:
                reply = await self._service.call(verb, request, read)
            except Exception as error:  # Every call must leave a Round, or it would be made for ever.
                reply = error if isinstance(error, ExtenderError) else ExtenderError(f"{self.name}: {error!r}")
            rounds.append(asked._replace(reply=reply))

        _set_aside(fetch)

    def _fail_unless_ignorable(self, error: ExtenderError) -> None:
        if not self._section.ignorable:
            raise error from None
        self._service.ignore(error)


def _set_aside(until: Callable[[], Awaitable[object]]) -> NoReturn:
    raise Question(object(), until)


def _any_passed(last: Round, nodes: dict[str, str]) -> bool:
    return any(last.about.get(name) == uid and last.reply[name] is None for name, uid in nodes.items())


def _rejections(last: Round, nodes: dict[str, str]) -> Rejections:
    codes: dict[Status | None, int] = {None: 0}
    statuses = (last.reply[name] if last.about.get(name) == uid else _NOT_ASKED for name, uid in nodes.items())
    by_row = np.array([codes.setdefault(status, len(codes)) for status in statuses], dtype=np.int64)
    return Rejections(by_row, {code: status for status, code in codes.items() if status is not None})
