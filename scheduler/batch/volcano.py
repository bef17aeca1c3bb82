"""What Volcano's Queues and a PodGroup's PriorityClass mean for its Pods."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from scheduler.batch.claimed import is_of_devices
from scheduler.batch.gangs import Gangs
from scheduler.batch.quotas import quotas_of
from scheduler.batch.teams import teams_of
from scheduler.batch.tree import team_of_queue
from scheduler.cache.cluster import Cluster
from scheduler.framework.plugin import Hint
from scheduler.objects.groups.gang import HIGHEST_USER_PRIORITY, Gang
from scheduler.objects.groups.volcano import (
    DEFAULT_QUEUE,
    PRIORITY_CLASS,
    ROOT_QUEUE,
    VOLCANO_GROUP,
    VOLCANO_QUEUE,
    PriorityClass,
    Queue,
)
from scheduler.objects.pod import Pod
from scheduler.objects.quantity import format_amount


class Volcano:
    """One for the cluster, in `cluster.shared`, if any profile replaces Volcano."""

    def __init__(self, cluster: Cluster, gangs: Gangs) -> None:
        self._cluster, self._gangs = cluster, gangs
        self.queues, self._classes = cluster.store(VOLCANO_QUEUE), cluster.store(PRIORITY_CLASS)
        gangs.groups.serve(VOLCANO_GROUP)
        gangs.counts_volcanos_pods = True
        if (quotas := quotas_of(cluster)) is not None:
            quotas.follow_queues()

    @property
    def version(self) -> tuple[int, int]:
        """Changes with all that `team` and `priority_class` depend on."""
        quotas = quotas_of(self._cluster)
        return quotas.teams_version if quotas else 0, self._classes.version

    def team(self, namespace: str, queue: str) -> str:
        """Anyone may name any Queue, so that must be no way round the namespace's own quota."""
        quotas, team = quotas_of(self._cluster), team_of_queue(queue)
        return team if quotas and quotas.of(team) and not quotas.of(namespace) else namespace

    def priority_class(self, gang: Gang) -> PriorityClass | None:
        """No admission plugin checks who names a system class in a PodGroup."""
        found = self._classes.get(gang.priority_class)
        return found if found is not None and found.value <= HIGHEST_USER_PRIORITY else None

    def refusal(self, pod: Pod) -> str:
        """Why its Queue does not let it start. A job that has begun may finish in one that is closed."""
        if (gang := self._gangs.of(pod)) is not None:
            return self._refusal(gang.queue, has_begun=self._gangs.missing(gang) < gang.min_member)
        return self._refusal(pod.membership.queue) if pod.membership else ""

    def _refusal(self, name: str, has_begun: bool = False) -> str:
        if (queue := self.queues.get(name)) is None:  # Volcano's scheduler makes these two when it starts.
            return "" if name in ("", DEFAULT_QUEUE, ROOT_QUEUE) else f"the Queue {name} does not exist"
        return f"the Queue {name} is closed" if queue.is_closed and not has_begun else ""

    def hints(self) -> Iterator[Hint]:
        yield Hint(VOLCANO_QUEUE, test=lambda pod, old, new: not (old and new) or old.is_closed != new.is_closed)

    def obstacle(self, gang: Gang) -> str:
        """Why no Pods need be made for it. Any other job is let in at once, since only Pods wait in the queue."""
        if refusal := self._refusal(gang.queue):
            return refusal
        quotas = quotas_of(self._cluster)
        for quota, _ in quotas.caps(self.team(gang.key.partition("/")[0], gang.queue)) if quotas else ():
            for resource, least in gang.min_resources.items():
                if least > quota.max.get(resource, least):
                    wanted, most = format_amount(resource, least), format_amount(resource, quota.max[resource])
                    return f"its minResources have {wanted} {resource}, and {quota.title} has a max of {most}"
        return ""

    def problems_of_gang(self, gang: Gang) -> Iterator[str]:
        quotas, name = quotas_of(self._cluster), gang.priority_class
        if name and self.priority_class(gang) is None:
            why = "is for the system" if self._classes.get(name) else "does not exist"
            yield f"spec.priorityClassName is ignored: the PriorityClass {name} {why}"
        if gang.queue not in ("", DEFAULT_QUEUE) and quotas and quotas.of(gang.key.partition("/")[0]):
            yield f"it counts in its namespace's ElasticQuota, and not in the Queue {gang.queue}"

    def problems_of_queue(self, queue: Queue) -> Iterator[str]:
        yield from queue.ignored()
        terms = queue.terms()
        if terms.capability or terms.deserved or terms.guarantee.resource:
            if queue.key == ROOT_QUEUE:
                yield "its amounts are ignored: root stands for the whole cluster"
            elif quotas_of(self._cluster) is None:
                yield "its amounts are ignored without the plugin CapacityScheduling"
        if (quotas := quotas_of(self._cluster)) and (quota := quotas.of(team := team_of_queue(queue.key))):
            children = [quotas.by_team[child].min for child in quotas.tree.children.get(team, ())]
            if children and Counter(quota.min) - sum(map(Counter, children), Counter[str]()):
                yield "what it deserves beyond its children is not taken back for them, and counts only in fair shares"
            if any(map(is_of_devices, quota.set_aside)):
                yield "DRA devices in spec.guarantee are not set aside"
        if terms.weight != 1 and teams_of(self._cluster) is None:
            yield "spec.weight is ignored without the plugin FairShare"


def volcano_of(cluster: Cluster) -> Volcano | None:
    return cluster.shared.get(Volcano)
