"""Gives freed room to the team that is furthest below its share, and takes back what others have above theirs."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

from scheduler import sdk
from scheduler.plugins.stored_history import StoredHistory
from scheduler.sdk import NODE, Action, Hint, Plugin, Pod, Status, Unit

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?/[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


class FairShare(Plugin):
    _admits_by_amounts = True

    class Args(sdk.Args):
        half_life: str = "168h"
        min_runtime: str = "1h"
        reclaim: bool = True
        reclaim_after: str = "0s"
        history_config_map: str = "kube-system/berth-fair-share"
        write_status: bool = True

        def problems(self) -> Iterable[tuple[str, str]]:
            yield from self.duration_problems("half_life", "min_runtime", "reclaim_after")
            if not _NAME.fullmatch(self.history_config_map):
                yield "historyConfigMap", "must be NAMESPACE/NAME"

    background_informs = False

    def setup(self) -> None:
        self._half_life, self._min_runtime = map(sdk.parse_duration, (self.args.half_life, self.args.min_runtime))
        self._patience = sdk.parse_duration(self.args.reclaim_after)
        self._quotas, self._teams = self.quotas(), self.teams(self._half_life)
        self._quotas.writes_status &= self.args.write_status
        self._budgets = self.disruption_budgets()
        # Evening out shares is no emergency, and each look for victims is dear.
        self._pause, self._last_look = min(max(1, self._min_runtime / 10), 300), 0.0
        self._unripe_until: dict[str, float] = {}
        self._use_seen = 0
        self._changes = Counter[str]()
        """How often each team's use has changed since the last look."""
        if self.args.reclaim:
            self._quotas.before_change.append(self._note_change)
            self._quotas.on_add.append(self._note_age)
        if self._half_life:
            config_map, teams = self.args.history_config_map, self._quotas.by_team
            self._stored = StoredHistory(self, config_map, self._teams.history, teams)

    async def background(self) -> None:
        if self._half_life:
            await self._stored.keep_saving(self._half_life)

    # Who is next

    def next_unit(self, units: list[Unit]) -> Unit:
        """From the top of the tree down. A gang that is partly placed wastes what it holds, so it waits for nobody."""
        if units[0].has_begun:
            return units[0]
        teams, parent = self._teams, ""
        paths = [(teams.path(unit.team), unit) for unit in units]
        for depth in count():
            if len(paths) == 1:
                break
            known = teams.shares_under(parent, past=True)
            siblings = [path[depth] for path, _ in paths]
            shares = [known[each] if each in known else teams.share(each, past=True)[0] for each in siblings]
            lowest = siblings[shares.index(min(shares))]
            paths, parent = [each for each in paths if each[0][depth] == lowest], lowest.team
        return paths[0][1]

    # Taking back

    def admit(self, unit: Unit) -> Status | None:
        """What a min covers is CapacityScheduling's to take back, on easier terms."""
        if not self.args.reclaim or self._quotas.of(unit.team) is None or len(self._quotas.by_team) < 2:
            return None
        if unit.is_nominated and self.name in unit.guaranteed_by:  # Its victims have paid for that room.
            return Status.guaranteed()
        if self._patience and (over := unit.waiting_since + self._patience) > self.wall():
            return Status.until(over)
        wanted = self._wanted(unit)
        if self._quotas.is_owed(unit.team, wanted) or not any(self._richer(unit.team, wanted)):
            return None
        # Even against no team, it lets the job take free room that is promised to others.
        exposed = partial(Status.guaranteed_against, self._richer(unit.team, wanted, above_level=True))
        # After each look they are listed anew, since that sets the timer for the teams whose Pods are too young.
        return self._teams.memo((self, self._last_look, unit.team, *wanted.items()), exposed)

    def _wanted(self, unit: Unit) -> Mapping[str, int]:
        """By those of its minimum that the case being tried has not placed, if the largest start."""
        return self._teams.memo((unit, len(unit.members), unit.minimum), lambda: self._quotas.unplaced(unit))

    def _richer(self, team: str, wanted: Mapping[str, int], above_level: bool = False) -> Iterator[str]:
        """The teams under each sibling that would still have no less than this side, if they have a Pod old enough."""
        teams = self._teams
        for own in teams.path(team):
            least, level = teams.share(own, wanted)[0], teams.level(own) if above_level else -math.inf
            shares = teams.shares_under(teams.parent(own)).items()
            for other in [other for other, share in shares if share >= least and share > level]:
                yield from filter(self._has_ripe_pods, teams.below(other) if other != own else ())

    def _has_ripe_pods(self, team: str) -> bool:
        """Until the oldest is ripe none need be looked at again."""
        now = self.wall()
        if (ripe := self._unripe_until.get(team, 0)) <= now:
            self._unripe_until.pop(team, None)
            ripe = now + self._min_runtime
            for pod in self._quotas.pods(team):
                if not self._min_runtime or (ripe := min(ripe, sdk.began(pod, now) + self._min_runtime)) <= now:
                    return True
            self._unripe_until[team] = min(ripe, now + self._pause)
        if any(self._quotas.pods(team)):
            self._look_again(ripe)
        return False

    def _note_age(self, pod: Pod) -> None:
        """One that a what-if puts back may be older than all that were there."""
        if (ripe := self._unripe_until.get(pod.team)) is not None:
            self._unripe_until[pod.team] = min(ripe, sdk.began(pod, ripe) + self._min_runtime)

    def may_evict(self, unit: Unit, pods: list[Pod], lacking: Sequence[str] | None) -> list[Pod]:
        if self.name not in unit.guaranteed_by or lacking is None:
            return pods
        found, taken, wanted = [], list[Pod](), self._wanted(unit)
        for pod in pods:
            if pod.priority < unit.priority or self.is_leaving(pod):
                found.append(pod)
            elif any(sdk.share(pod, r) for r in lacking) and self._is_fair(unit.lead, wanted, [*taken, pod]):
                found.append(pod)
                taken.append(pod)
        return found

    def may_evict_all(self, unit: Unit, victims: list[Pod]) -> bool:
        """Their gangs have joined them by now, and a gang has gathered them from several nodes."""
        staying = [pod for pod in victims if not self.is_leaving(pod)]
        if self.name not in unit.guaranteed_by or all(pod.priority < unit.priority for pod in staying):
            return True
        return self._is_fair(unit.lead, self._wanted(unit), staying)

    def _is_fair(self, asker: Pod, wanted: Mapping[str, int], victims: list[Pod]) -> bool:
        """Those of a lower priority could be preempted anyway, but count towards what their teams lose."""
        equals = [pod for pod in victims if pod.priority >= asker.priority]
        if not all(self._is_exposed(asker, pod) for pod in equals):
            return False
        if self._budgets and self._budgets.violating(victims, self._unreported()):
            return False
        for own, other in dict.fromkeys(self._teams.fork(asker.team, pod.team) for pod in equals):
            theirs = set(self._teams.below(other))
            taken = self._quotas.requested([pod for pod in victims if pod.team in theirs])
            loss = {resource: -amount for resource, amount in taken.items()}
            key = self, own, *wanted.items(), other, *loss.items()
            if not self._teams.memo(key, partial(self._evens_out, own, wanted, other, loss)):
                return False
        return True

    def _unreported(self) -> Counter[str]:
        return self._teams.memo((self, self._budgets.objects.version), self._budgets.unreported)

    def _is_exposed(self, asker: Pod, pod: Pod) -> bool:
        if pod.priority > asker.priority or pod.team == asker.team or self._quotas.of(pod.team) is None:
            return False
        if not self._quotas.is_reclaimable(pod.team, asker.team):
            return False
        now = self.wall()
        if self._min_runtime and (ripe := sdk.began(pod, now) + self._min_runtime) > now:
            self._look_again(ripe)
            return False
        return True

    def _evens_out(self, own: Any, gain: Mapping[str, int], other: Any, loss: Mapping[str, int]) -> bool:
        """Both end above where the poorer began, so the shares only ever get more even, and nobody strikes back."""
        share = self._teams.share
        if share(other)[0] <= self._teams.level(own):  # It has more than the asker, but nothing above its share.
            return False
        if not (share(own, gain)[0] <= (left := share(other, loss))[0] and share(own) < left):
            return False
        # The past never causes an eviction. It does forbid one that would undo what the order of the queue has done.
        if share(own, gain, past=True)[0] > share(other, loss, past=True)[0]:
            self._look_again(self.wall() + self._half_life / 50)
            return False
        return True

    # Waking

    def hints(self) -> Iterable[Hint]:
        """For changes in use there is the timer."""
        if self.args.reclaim:
            yield from self._quotas.hints(lambda: self._look_again(0))
            for kind in self._budgets.objects.kind, NODE:
                yield Hint(kind, Action.ANY, lambda pod, old, new: self._look_again(0))

    def _look_again(self, when: float) -> bool:
        if len(self._quotas.by_team) > 1:
            self.call_at(max(when, self._last_look + self._pause), self._look)
        return False

    def _note_change(self, team: str) -> None:
        if len(self._quotas.by_team) > 1:
            self._changes[team] += 1
            self.call_at(self._last_look + self._pause, self._look_if_changed)

    def _look_if_changed(self) -> None:
        """A what-if is a change too, and one that has failed must not bring on its own repetition."""
        before, self._use_seen = self._use_seen, self._quotas.use_version
        if self._use_seen != before:
            self._look()
        else:
            self._last_look = self.wall()

    def _look(self) -> None:
        self._last_look = self.wall()
        self._changes.clear()
        self.wake(partial(self._may_reclaim, {}))

    def _may_reclaim(self, found: dict[Hashable, tuple[str, int]], pod: Pod) -> bool:
        """Whether any one Pod could be taken for it. A yes, kept in `found`, holds until either team's use changes."""
        key, changes, quotas = (self, pod.team, pod.priority, *pod.requests.items()), self._changes, self._quotas
        if not pod.may_preempt or quotas.of(pod.team) is None:
            return False
        if key in found and found[key][1] == changes[pod.team] + changes[found[key][0]]:
            return True

        def compute() -> bool:
            wanted = quotas.requested([pod])
            for team in self._richer(pod.team, wanted, above_level=True):
                equals = (other for other in quotas.pods(team) if other.priority == pod.priority)
                if any(not self.is_leaving(other) and self._is_fair(pod, wanted, [other]) for other in equals):
                    found[key] = team, changes[pod.team] + changes[team]
                    return True
            return False

        return self._teams.memo(key, compute)
