"""How far a Pod has come, where that can be told without deciding it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.formats.nearest import did_you_mean
from scheduler.framework.status import PluginError
from scheduler.objects.meta import seconds_of
from scheduler.objects.pod import Pod
from scheduler.objects.volumes import CLAIM
from scheduler.scene.scene import Scene
from scheduler.volumes.claims import claims_of

GATED_MESSAGE = "Scheduling is blocked due to non-empty scheduling gates"


class Stage(NamedTuple):
    name: str
    text: str
    fix: str = ""


class Lease(NamedTuple):
    key: str
    holder: str
    renewed: float
    seconds: float


def leases_of(scene: Scene, scheduler: str) -> Iterator[Lease]:
    names = {"kube-scheduler" if scheduler == "default-scheduler" else scheduler}
    if scene.setup.config is not None and scheduler in scene.engine.profiles:
        names.add(scene.config.leader_election.resource_name)
    for lease in scene.objects["Lease"]:
        meta, spec = lease["metadata"], lease.get("spec", {})
        if meta["name"] in names:
            renewed, seconds = seconds_of(spec.get("renewTime")), spec.get("leaseDurationSeconds", 15)
            yield Lease(f"{meta['namespace']}/{meta['name']}", spec.get("holderIdentity", ""), renewed, seconds)


class Progress:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        answered = (pod for pod in scene.pending.values() if pod.condition and not pod.gates)
        self._served = {pod.scheduler_name for pod in (*scene.cluster.pods.values(), *answered)}
        self._served |= {"default-scheduler", *(scene.engine.profiles if scene.setup.config else ())}

    def is_served(self, scheduler: str) -> bool:
        """Whether there is any sign of a scheduler of that name."""
        return scheduler in self._served or any(leases_of(self._scene, scheduler))

    def of(self, pod: Pod) -> Stage | None:
        """None for a Pod that is up to the filters."""
        if pod.uid in self._scene.finished:
            return Stage("finished", f"has finished on {pod.node_name or 'no node'}")
        if pod.node_name and pod.phase in ("", "Pending"):
            fix = "Scheduling is over; `kubectl describe pod` shows what the kubelet waits for, such as an image."
            return Stage("bound", f"is bound to {pod.node_name}, and has not started", fix)
        if pod.node_name:
            return Stage("running", f"runs on {pod.node_name}")
        if pod.terminating:
            return Stage("terminating", "is being deleted, so it is not scheduled")
        return self._lack_of_a_scheduler(pod) or self._gate(pod) or self._volume_wait(pod)

    def _lack_of_a_scheduler(self, pod: Pod) -> Stage | None:
        name, profiles = pod.scheduler_name, self._scene.engine.profiles
        # No scheduler answers for a Pod with gates, so its silence shows nothing.
        if not pod.resource_version or self.is_served(name) or (pod.gates and name in profiles):
            return None
        text = f"names the scheduler {name}, which nobody seems to serve"
        if name in profiles:
            return Stage("no-scheduler", text, "Install Berth, or look at its Pods and their logs.")
        guess = did_you_mean(name, sorted(self._served | profiles.keys()))
        return Stage("no-scheduler", text + guess, "Install that scheduler, or correct spec.schedulerName.")

    def _gate(self, pod: Pod) -> Stage | None:
        for hook in self._scene.profile_of(pod).pre_enqueue:
            try:
                status = hook(pod)
            except PluginError as error:
                return Stage("error", f"cannot be queued: {error}")
            if status is not None and status.rejects:
                fix = "Whoever set spec.schedulingGates must remove them." if pod.gates else ""
                return Stage("gated", f"is kept out of the queue by {hook.name}: {status.message}", fix)
        return None

    def _volume_wait(self, pod: Pod) -> Stage | None:
        claims = self._scene.cluster.stores.get(CLAIM)
        if claims is None or not pod.resource_version:
            return None
        for claim in map(claims.get, claims_of(pod)):
            if claim is not None and claim.selected_node and not claim.is_bound:
                text = f"waits for the volume of claim {claim.key} to be provisioned on {claim.selected_node}"
                return Stage("waiting", text, f"Check the provisioner of the StorageClass {claim.class_name}.")
        return None
