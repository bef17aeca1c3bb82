"""The search for devices that serve all of a Pod's requests on one node.

It sees no names, only what tells devices apart for these requests, so nodes that are alike pose equal problems and
share one answer. Of all solutions it returns the first in the order of requests, alternatives and devices, which is
kube-scheduler's. Every shortcut below skips only what cannot hold a solution.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from operator import le
from typing import Any, NamedTuple

from scheduler.devices.errors import ClaimError, Refused
from scheduler.objects.devices import MAX_DEVICES_PER_CLAIM

STEP_BUDGET = 300_000
"""How often the search on one node may consider a device."""
STEPS_PER_SECOND = 1_000_000
"""A round figure, by which a `filterTimeout` becomes a smaller budget."""
TIMED_OUT = "timed out trying to allocate devices"


class Option(NamedTuple):
    """One way to serve a request: its `exactly`, or an entry of its `firstAvailable`."""

    claim: int
    wanted: int | None
    """None asks for every device that it selects."""
    admin: bool = False
    constraints: tuple[int, ...] = ()


class Demand(NamedTuple):
    options: tuple[Option, ...]
    requests: tuple[tuple[int, ...], ...]
    """The options of each request, best first."""
    distinct: tuple[bool, ...] = ()
    """For each constraint, whether values must differ. Otherwise they must be equal."""


Use = tuple[int, ...] | str | bool | None
"""What a device is to an option: the amounts that it would take of the device's room; the text of a selector's error;
False if it is selected and cannot be had, which spoils a request for all; or None if it is of no interest."""


class Offer(NamedTuple):
    uses: tuple[Use, ...]
    """One for each option."""
    values: tuple[Hashable, ...] = ()
    """The attribute that each constraint compares."""
    room: tuple[int, ...] | None = None
    """What is left of each capacity of a shared device. None for a device that serves one request."""
    counters: tuple[tuple[Hashable, int, int], ...] = ()
    """Each counter that its first user draws on, how much, and how much is left."""


Solution = list[tuple[int, int]]
"""Options and the offers that they get."""
_Moves = Iterator[Any]


def allocate(demand: Demand, offers: Sequence[Offer], steps: int = STEP_BUDGET) -> Solution | None:
    """None if there is no solution. Raises Refused past the budget, and ClaimError on reaching a selector's error."""
    wanted = sum(option.wanted or MAX_DEVICES_PER_CLAIM for option in demand.options)
    # Looking ahead costs more than nearly every real search does, so it is kept for those that prove hard.
    straight = 2 * (wanted + len(demand.options)) * (len(offers) + 1)
    try:
        return _Search(demand, offers, min(straight, 3 * steps), look_ahead=False).run()
    except Refused:
        return _Search(demand, offers, steps, look_ahead=True).run()


class _Search:
    def __init__(self, demand: Demand, offers: Sequence[Offer], steps: int, *, look_ahead: bool) -> None:
        self._demand, self._offers, self._steps = demand, offers, steps
        self._candidates = [
            [index for index, offer in enumerate(offers) if offer.uses[option] is not None]
            for option in range(len(demand.options))
        ]
        # With an error about, the answer depends on whether the search gets as far as that device.
        self._look_ahead = look_ahead and not any(isinstance(use, str) for offer in offers for use in offer.uses)
        self._taken: Solution = []
        self._users = [0] * len(offers)
        """How many ordinary requests hold each device. Admin access takes nothing from anyone."""
        self._claims = [0] * len(offers)
        """A bit for each claim that holds a device which is not shared."""
        self._room = [offer.room for offer in offers]
        self._drawn: dict[Hashable, int] = {}
        self._values: list[list[Hashable]] = [[] for _ in demand.distinct]
        self._sizes = [0] * (demand.options[-1].claim + 1 if demand.options else 0)

    def run(self) -> Solution | None:
        for index, option in enumerate(self._demand.options):
            if option.wanted is None:
                self._raise_any_error(index, self._candidates[index])
        # Each generator makes one move, yields the generator of the next, and undoes its move when it is resumed.
        stack = [self._serve(0)]
        while stack:
            move = next(stack[-1], None)
            if move is True:
                return self._taken
            if move is None:
                stack.pop()
            else:
                stack.append(move)
        return None

    def _serve(self, request: int) -> _Moves:
        if request == len(self._demand.requests):
            yield True
        elif not self._look_ahead or self._could_serve(request):
            for index in self._demand.requests[request]:
                count = self._count(index)
                if 0 < count <= MAX_DEVICES_PER_CLAIM - self._sizes[self._demand.options[index].claim]:
                    yield self._pick(request, index, self._candidates[index], count)

    def _pick(self, request: int, option: int, candidates: list[int], count: int) -> _Moves:
        """Takes `count` more devices. They are taken in order, so no set of them is tried twice."""
        usable = self._usable(option, candidates)
        if len(usable) < count or (count > 1 and self._too_few_values(option, usable, count)):
            self._raise_any_error(option, usable)
            return
        tried = set()
        for position, device in enumerate(usable[: len(usable) - count + 1]):
            # Where one device has failed, its twin would fail too.
            likeness = (self._offers[device], self._room[device], self._users[device] > 0, self._claims[device])
            if likeness in tried:
                continue
            tried.add(likeness)
            self._raise_any_error(option, (device,))
            self._move(option, device, 1)
            yield (
                self._pick(request, option, usable[position + 1 :], count - 1)
                if count > 1
                else self._serve(request + 1)
            )
            self._move(option, device, -1)

    def _count(self, option: int) -> int:
        wanted = self._demand.options[option].wanted
        return len(self._candidates[option]) if wanted is None else wanted

    def _raise_any_error(self, option: int, devices: Sequence[int]) -> None:
        for device in devices:
            if isinstance(use := self._offers[device].uses[option], str):
                raise ClaimError(use)

    def _spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise Refused(TIMED_OUT)

    def _usable(self, index: int, candidates: list[int]) -> list[int]:
        self._spend(len(candidates) + 1)
        option = self._demand.options[index]
        return [device for device in candidates if self._can_take(index, option, device)]

    def _can_take(self, index: int, option: Option, device: int) -> bool:
        offer, room = self._offers[device], self._room[device]
        use = offer.uses[index]
        if room is None and (self._claims[device] >> option.claim & 1 or (self._users[device] and not option.admin)):
            return False
        if not isinstance(use, tuple):
            return isinstance(use, str)
        for constraint in option.constraints:
            if seen := self._values[constraint]:
                value = offer.values[constraint]
                if value in seen if self._demand.distinct[constraint] else value != seen[0]:
                    return False
        if option.admin:
            return True
        if room is not None and not all(map(le, use, room)):
            return False
        if not self._users[device]:
            for counter, amount, left in offer.counters:
                if self._drawn.get(counter, 0) + amount > left:
                    return False
        return True

    def _move(self, index: int, device: int, sign: int) -> None:
        """Takes a device, or with a sign of -1 gives back the last one taken."""
        option, offer, room = self._demand.options[index], self._offers[device], self._room[device]
        if sign > 0:
            self._taken.append((index, device))
            for constraint in option.constraints:
                self._values[constraint].append(offer.values[constraint])
        else:
            self._taken.pop()
            for constraint in option.constraints:
                self._values[constraint].pop()
        self._sizes[option.claim] += sign
        if room is None:
            self._claims[device] ^= 1 << option.claim
        if option.admin:
            return
        self._users[device] += sign
        if self._users[device] == (1 if sign > 0 else 0):
            for counter, amount, _ in offer.counters:
                self._drawn[counter] = self._drawn.get(counter, 0) + sign * amount
        if room is not None and isinstance(use := offer.uses[index], tuple):
            self._room[device] = tuple(left - sign * amount for left, amount in zip(room, use, strict=True))

    def _too_few_values(self, option: int, usable: list[int], count: int) -> bool:
        for constraint in self._demand.options[option].constraints:
            groups = Counter(self._offers[device].values[constraint] for device in usable)
            if (len(groups) if self._demand.distinct[constraint] else max(groups.values())) < count:
                return True
        return False

    def _could_serve(self, first: int) -> bool:
        """False if the remaining requests cannot all be served, whatever is chosen for them."""
        rivals: list[_Rival] = []
        for request in self._demand.requests[first:]:
            possible = {}
            for option in request:
                usable, count = self._usable(option, self._candidates[option]), self._count(option)
                if 0 < count <= len(usable) and not self._too_few_values(option, usable, count):
                    possible[option] = usable
            if not possible:
                return False
            options = [self._demand.options[option] for option in possible]
            rivals.append(
                _Rival(
                    wanted=min(map(self._count, possible)),
                    devices=sorted({device for usable in possible.values() for device in usable}),
                    admin=any(option.admin for option in options),
                    constraints=set(options[0].constraints).intersection(*(option.constraints for option in options)),
                )
            )
        ordinary = [rival for rival in rivals if not rival.admin]
        alone = [rival for rival in ordinary if all(self._room[device] is None for device in rival.devices)]
        if not self._can_match([(rival.wanted, rival.devices) for rival in alone]) or self._overdraws(alone):
            return False
        return all(
            self._can_match(
                [
                    (rival.wanted, list({self._offers[device].values[constraint] for device in rival.devices}))
                    for rival in rivals
                    if constraint in rival.constraints
                ]
            )
            for constraint, distinct in enumerate(self._demand.distinct)
            if distinct
        )

    def _can_match(self, wants: Sequence[tuple[int, Sequence[Hashable]]]) -> bool:
        """Whether each can have its count of its things, with no thing given twice: a bipartite matching."""
        owners: dict[Hashable, int] = {}

        def give_one(to: int, asked: set[int]) -> bool:
            asked.add(to)
            things = wants[to][1]
            self._spend(len(things) // 4 + 1)
            for thing in things:
                if thing not in owners:
                    owners[thing] = to
                    return True
            for thing in things:
                if owners[thing] not in asked and give_one(owners[thing], asked):
                    owners[thing] = to
                    return True
            return False

        return all(give_one(index, set()) for index, (count, _) in enumerate(wants) for _ in range(count))

    def _overdraws(self, rivals: list[_Rival]) -> bool:
        """Whether the counters leave room for fewer devices than are wanted, even if the smallest are taken."""
        devices = {device for rival in rivals for device in rival.devices}
        draws: dict[Hashable, list[tuple[int, int, int]]] = {}
        for device in devices:
            for counter, amount, left in self._offers[device].counters:
                draws.setdefault(counter, []).append((amount, device, left))
        ruled_out = []
        for counter, drawers in draws.items():
            left, fitting = drawers[0][2] - self._drawn.get(counter, 0), 0
            for amount, _, _ in sorted(drawers):
                left -= amount
                fitting += left >= 0
            ruled_out.append((len(drawers) - fitting, sorted(device for _, device, _ in drawers)))
        # Losses add up only over counters that have no device in common.
        most, counted = len(devices), set[int]()
        for lost, members in sorted(ruled_out, reverse=True):
            if counted.isdisjoint(members):
                counted.update(members)
                most -= lost
        return most < sum(rival.wanted for rival in rivals)


class _Rival(NamedTuple):
    """The least that a request needs, whichever of its options serves it."""

    wanted: int
    devices: list[int]
    admin: bool
    constraints: set[int]
