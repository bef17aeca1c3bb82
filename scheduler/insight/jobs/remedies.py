"""The dials that may give a job room or quota, each with a guess at how far it must be turned."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from math import gcd
from typing import NamedTuple, TypeVar

import numpy as np

from scheduler.actions.room import Domain, Role, Room, Split, dominant_resource, size
from scheduler.actions.search import Search
from scheduler.actions.trial import Trial
from scheduler.batch.claimed import is_of_devices
from scheduler.batch.gangs import gangs_of
from scheduler.batch.promises import Promises
from scheduler.batch.quota import Quota
from scheduler.batch.quotas import quotas_of
from scheduler.insight.jobs import changes
from scheduler.insight.jobs.answer import Change
from scheduler.insight.jobs.freeing import Clearing, Ending, Endings, covering
from scheduler.insight.jobs.holding import best_fit, missing_members
from scheduler.insight.jobs.least import Dial
from scheduler.insight.jobs.what_if import WhatIf
from scheduler.insight.simulate_copies import slices_by_node
from scheduler.objects.node import Node
from scheduler.objects.pod import share
from scheduler.objects.taints import untolerated
from scheduler.rules.node_masks import HARD_EFFECTS

_T = TypeVar("_T")
_DOMAINS_CLEARED, _DOMAINS_GROWN, _MOST_ROLES = 256, 2, 16
_MOST_NEW_NODES = 5000
_NEW_DOMAIN = "a"


class Excess(NamedTuple):
    """Over the max of one quota, if the job started."""

    quota: Quota
    teams: list[str]
    resource: str
    amount: int


def choice(items: Sequence[_T], change: Callable[[WhatIf, list[_T]], Change], guess: int) -> Dial:
    return Dial(lambda case, steps: change(case, [items[step] for step in steps]), len(items), guess, True)


class Remedies:
    """Its methods read the what-if that it is made in. The dials that they give outlive that."""

    def __init__(self, case: WhatIf, index: int, own: set[str]) -> None:
        """`index` is that of the Unit that does not start, and `own` has the UIDs of all the job's Pods."""
        self._cluster = cluster = case.cluster
        self._units, self._own, self._lead = case.units, own, case.units[index].lead
        self._pods = [pod for unit in case.units for pod in unit.pods]
        self._ahead = [pod for unit in case.rivals for pod in unit.pods]
        self._needed, self._quotas = sum(unit.minimum for unit in case.units), quotas_of(cluster)
        search = Search(Trial(case.units[index], case.scene.engine.profiles))
        self.lacks_members = any(map(missing_members, case.units))
        self.has_topology_key = bool(search.topology.required)
        self._may_fit = best_fit(search, when_empty=True) >= case.units[index].minimum
        self._keys, self._home = search.topology.required, search.home
        self.room = Room(self._pods, case.scene.engine.profiles)
        self._roles = sorted(self.room.roles, key=lambda role: (not role.has_devices, -size(cluster, role.pods[0])))
        self.resource = dominant_resource(cluster, self._roles[0].pods[0])
        self._claims = any(pod.resource_claims for pod in self._pods)
        """DRA devices are no amount of a node, so the guesses know nothing of them."""
        self._emptied = np.ones(cluster.size, dtype=np.bool_)

    # Quota

    def _wanted(self, largest: bool) -> Counter[str]:
        quotas, promises, total = self._quotas, self._cluster.shared.get(Promises), Counter[str]()
        for unit in self._units if quotas else ():
            own = quotas.unplaced(unit, largest) if quotas else Counter()
            total += own | promises.outstanding(unit.gang) if promises and unit.gang else own
        return total

    def _excesses(self, wanted: Mapping[str, int]) -> Iterator[Excess]:
        if (quotas := self._quotas) is None:
            return
        promises = self._cluster.shared.get(Promises)
        promised = [each for each in promises.before(self._lead) if each.has_begun] if promises else []
        for quota, teams in quotas.caps(self._lead.team):
            for resource, most in quota.max.items():
                used = sum(quotas.used(team, resource) + quotas.held(team, resource, self._lead) for team in teams)
                used += sum(each.amounts.get(resource, 0) for each in promised if each.member.team in teams)
                if wanted.get(resource):
                    yield Excess(quota, teams, resource, used + wanted[resource] - most)

    @cached_property
    def excesses(self) -> list[Excess]:
        return [each for each in self._excesses(self._wanted(largest=False)) if each.amount > 0]

    def raising_max(self) -> list[Dial]:
        """In steps of which every sum of the team's requests is a multiple."""
        quotas, gangs, dials = self._quotas, gangs_of(self._cluster), list[Dial]()
        if quotas is None:
            return []
        later = [gangs.by_key[key].min_resources for key in gangs.with_min_resources] if gangs else []
        least, most = self._wanted(largest=False), self._wanted(largest=True)
        for quota, teams, resource, excess in self._excesses(most):
            ahead = [quotas.share(pod, resource) for pod in self._ahead if pod.team in teams]
            ahead += [each.get(resource, 0) for each in later]
            if excess + sum(ahead) > 0:
                pods = (*self._pods, *(pod for team in teams for pod in quotas.pods(team)))
                step = gcd(excess + quota.max[resource], *ahead, *(quotas.share(pod, resource) for pod in pods))
                guess = excess - most[resource] + least[resource]
                dials.append(_raising(quota, "max", resource, step, guess, excess + sum(ahead)))
        return dials

    def raising_min(self, lacking: Sequence[str]) -> list[Dial]:
        """So far that it may take back what other teams have borrowed."""
        quotas, team, wanted, dials = self._quotas, self._lead.team, self._wanted(largest=True), list[Dial]()
        if quotas is None or (quota := quotas.of(team)) is None or not self._may_fit:
            return []
        for resource in lacking:
            more = quotas.used(team, resource) + quotas.held(team, resource) + wanted[resource]
            more -= quota.min.get(resource, 0)
            if more > 0 and any(quotas.borrowed(other)[resource] > 0 for other in quotas.by_team if other != team):
                step = gcd(*(quotas.share(pod, resource) for pod in (*self._pods, *quotas.pods(team))))
                dials.append(_raising(quota, "min", resource, step or 1, more, more))
        return dials

    # Pods to end

    @cached_property
    def endings(self) -> Endings:
        return Endings(self._cluster, self._own, self._roles[0].pods[0], self.resource)

    def ending(self, for_quota: bool) -> list[Dial]:
        """With `for_quota`, so many of its own team's Pods too that no max need be raised."""
        if not self._may_fit:
            return []
        quotas, first = self._quotas, list[Ending]()
        for _, teams, resource, amount in self.excesses if for_quota and quotas else ():
            own = self.endings.of(pod for team in teams for pod in quotas.pods(team)) if quotas else []
            lack = amount - sum(self._freed(each)[resource] for each in first)
            if (more := covering(((e, self._freed(e)) for e in own if e not in first), {resource: lack})) is None:
                return []
            first += more
        cleared = [found for domain in self._domains(self._emptied) if (found := self._clear(domain, first))]
        if not cleared:
            return []
        clearing, domain = min(cleared, key=lambda each: sum(ending.cost for ending in each[0].ended))
        guess, rows = len(clearing.ended), self._rows(self._roles[0], domain)
        clearing.seat(self._roles[0].needs, rows, len(self._ahead))
        ranked = sorted(self._cluster.all_rows.numbers.tolist(), key=lambda row: row not in rows)
        endings = list(dict.fromkeys([*clearing.ended, *(each for row in ranked for each in self.endings.on(row))]))
        resource = self.excesses[0].resource if for_quota else self.resource
        if self._claims:
            endings[guess:] = sorted(endings[guess:], key=lambda each: not any(p.resource_claims for p in each.pods))
        if self._claims and not for_quota:
            resource = next(filter(is_of_devices, self._wanted(largest=True)), "pods")

        def end(case: WhatIf, chosen: list[Ending]) -> Change:
            return changes.end_pods(case, [pod for each in chosen for pod in each.pods], resource)

        return [choice(endings, end, max(guess, 1))] if endings else []

    def _freed(self, ending: Ending) -> Counter[str]:
        """Of quota, which counts DRA devices too."""
        return ending.total() | self._quotas.requested(ending.pods) if self._quotas else ending.total()

    def _clear(self, domain: Domain, first: list[Ending]) -> tuple[Clearing, Domain] | None:
        """If not all members need start, the smallest do."""
        clearing, left = Clearing(self._cluster, self.endings, first), self._needed
        for role in (self._roles if left == len(self._pods) else self._roles[::-1])[:_MOST_ROLES]:
            left -= clearing.seat(role.needs, self._rows(role, domain), min(left, len(role.pods)))
        return None if left == self._needed else (clearing, domain)

    def _rows(self, role: Role, domain: Domain) -> set[int]:
        return set(np.flatnonzero(self.room.slots(role, domain, self._emptied)).tolist())

    def _domains(self, emptied: np.ndarray | None) -> list[Domain]:
        """Those that hold the most first."""
        if self._home or not self._keys:
            return [self._home]
        found = list(islice(self.room.split((), Split(self._keys), emptied), _DOMAINS_CLEARED))
        return [domain for fit, domain in found if emptied is None or fit == found[0][0]]

    # Nodes

    def adding_nodes(self) -> Iterator[list[Dial]]:
        """For each of the nearest domains: one kind of node for all members, or more where they need others."""
        found = (self._growing(domain) for domain in self._domains(None))
        return islice(filter(None, found), _DOMAINS_GROWN)

    def _growing(self, domain: Domain) -> list[Dial]:
        cluster, models, dials = self._cluster, list[int](), list[Dial]()
        spare = len(self._pods) - self._needed
        outranked = cluster.lowest_priority < self._lead.priority if self._lead.may_preempt else None
        devices = np.zeros(cluster.size, dtype=np.int64)
        for name, slices in slices_by_node(cluster).items() if self._claims else ():
            if name in cluster.row_of:
                devices[cluster.row_of[name]] = sum(len(each.spec.devices) for each in slices)
        for role in self._roles[:_MOST_ROLES]:
            slots = self.room.slots(role, domain, self._emptied)
            usable = np.flatnonzero(self.room.allowed(role) & self.room.inside(role, domain))
            if not len(usable) or any(slots[row] for row in models):
                continue
            offered = cluster.resources[dominant_resource(cluster, role.pods[0])].allocatable
            merits = offered, slots, devices * (slots > 0) * bool(role.pods[0].resource_claims)
            models.append(row := int(usable[np.lexsort([-merit[usable] for merit in merits])[0]]))
            daemons = [pod for pod in cluster.pods_on[row].values() if pod.stays_put]
            taken = {resource: sum(share(pod, resource) for pod in daemons) for resource, _ in role.needs}
            like = cluster.node_at(row)
            larger = {r: n + taken[r] for r, n in role.needs if n + taken[r] > like.allocatable.get(r, 0)}
            each = min([1] if larger else ((like.allocatable[r] - taken[r]) // n for r, n in role.needs), default=1)
            missing = len(role.pods) - spare - int(self.room.slots(role, domain, outranked).sum())
            guess = max(-(-missing // each), 0 if dials else 1)
            dials.append(Dial(partial(_add_nodes, like, larger), self._most_new_nodes(like), guess))
        return dials

    def _most_new_nodes(self, like: Node) -> int:
        gangs = (unit.gang for unit in self._units if unit.gang)
        later = (
            least // n + 1 for g in gangs for r, least in g.min_resources.items() if (n := like.allocatable.get(r))
        )
        return min(len(self._pods) + len(self._ahead) + max(later, default=0), _MOST_NEW_NODES)

    def _by_room(self, wanted: Callable[[Node], bool]) -> list[Node]:
        free = self._cluster.resources[self.resource].free
        rows = sorted(self._cluster.all_rows.numbers.tolist(), key=lambda row: -free.item(row))
        return list(filter(wanted, map(self._cluster.node_at, rows)))

    def uncordoning(self) -> list[Dial]:
        nodes = self._by_room(lambda node: node.unschedulable)
        return [choice(nodes, changes.uncordon, 1)] if nodes else []

    def repairing(self) -> list[Dial]:
        nodes = self._by_room(lambda node: bool(changes.faults_of(node)))
        return [choice(nodes, changes.repair, 1)] if nodes else []

    def labelling(self) -> list[Dial]:
        """Only nodes that are in no domain."""
        if not self._keys:
            return []
        key, domains, row_of = self._keys[-1], self._domains(None), self._cluster.row_of
        value = (domains[0][-1].value if domains else None) or _NEW_DOMAIN
        allowed = np.logical_or.reduce([self.room.allowed(role) for role in self._roles])
        nodes = self._by_room(lambda node: key not in node.labels and allowed[row_of[node.name]])
        held = np.cumsum(self.room.slots(self._roles[0], ())[[row_of[node.name] for node in nodes]])
        guess = int(np.searchsorted(held, min(len(self._roles[0].pods), self._needed))) + 1
        return [choice(nodes, lambda case, chosen: changes.label_nodes(case, chosen, key, value), guess)] * bool(nodes)

    # Its Pods' wishes

    def relaxing(self) -> list[Dial]:
        """Only where the nodes that it may use are too few. Taints that say that a node is out of order stay."""
        if self._may_fit and all(self.room.slots(role, (), self._emptied).any() for role in self._roles):
            return []
        wishes, nodes = dict.fromkeys(pod.constraints for pod in self._pods), self._by_room(lambda node: True)
        found = (t for node in nodes for own in wishes for t in untolerated(node.taints, own.tolerations, HARD_EFFECTS))
        taints = [each for each in dict.fromkeys(found) if not each.key.startswith("node.kubernetes.io/")]
        labels = sorted({(each.key, each.values[0]) for own in wishes for each in own.node_selector.expressions})
        dials = (
            choice(labels, lambda case, chosen: changes.drop_node_selector(case, dict(chosen)), 0),
            choice(taints, changes.tolerate, 0),
        )
        return [dial for dial in dials if dial.steps]


def _add_nodes(like: Node, larger: Mapping[str, int], case: WhatIf, steps: Sequence[int]) -> Change:
    return changes.add_nodes(case, like, larger, len(steps))


def _raising(quota: Quota, bound: str, resource: str, step: int, guess: int, most: int) -> Dial:
    """`guess` and `most` are above what it is now."""
    now = getattr(quota, bound).get(resource, 0)
    base = now // step

    def turn(case: WhatIf, steps: Sequence[int]) -> Change:
        return changes.raise_quota(case, quota, bound, resource, (base + len(steps)) * step)

    def steps_to(more: int) -> int:
        return min(-(-(now + more) // step) - base, 2**62) if more > 0 else 0

    return Dial(turn, steps_to(most), steps_to(guess))
