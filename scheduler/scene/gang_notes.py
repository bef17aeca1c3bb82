"""Says where Pods that are meant to be a gang would start one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from scheduler.framework.profile import Profile
from scheduler.objects.membership import GROUP_LABEL
from scheduler.objects.meta import Kind, Object
from scheduler.objects.pod import Pod

OUTDATED_GROUP = Kind("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "podgroups", Object, True, optional=True)
_OUTDATED_LABELS = ("pod-group.scheduling.sigs.k8s.io", "pod-group.scheduling.sigs.k8s.io/name")


class GangNotes:
    """One note for each cause, which names the first object that shows it."""

    def __init__(self, profiles: Mapping[str, Profile], note: Callable[[str], None]) -> None:
        self._profiles, self._note = profiles, note
        self._told: set[str] = set()

    def _once(self, cause: str, text: str) -> None:
        if cause not in self._told:
            self._told.add(cause)
            self._note(text)

    def outdated_group(self, name: str) -> None:
        self._once(
            OUTDATED_GROUP.api_version,
            f"the PodGroup {name} is ignored, as is any of the outdated API group scheduling.sigs.k8s.io; "
            "change its apiVersion to scheduling.x-k8s.io/v1alpha1",
        )

    def look_at(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            if pod.group or pod.membership:
                if not pod.node_name:
                    self._of_a_member(pod)
                continue
            for label in _OUTDATED_LABELS:
                if label in pod.labels:
                    self._once(
                        label,
                        f"the label {label} of {pod.key} is outdated, and makes no Pod a member of a gang; "
                        f"change it to {GROUP_LABEL}",
                    )

    def _of_a_member(self, pod: Pod) -> None:
        name, own = pod.scheduler_name, pod.membership
        if not (group := pod.group or (own.volcano_group if own else "")):
            return
        profile = self._profiles.get(name)
        # Of other schedulers, only kube-scheduler is known. It may serve Kubernetes' own PodGroup.
        is_stock = profile is None and name == "default-scheduler" and not (own and own.is_native)
        if is_stock or (profile is not None and profile.context.gathering is None):
            able = next((each.name for each in self._profiles.values() if each.context.gathering), "")
            advice = f"set schedulerName: {able}" if able else "enable the plugin Coscheduling"
            fate = "cannot start" if own and own.is_native else "would start one by one"
            self._once(
                f"scheduler {name}",
                f"the Pods of gang {group} {fate}, since their scheduler {name} knows no gangs; {advice}",
            )
        elif not pod.group:
            self._once(
                "Volcano",
                f"the Pods of Volcano's PodGroup {group} are taken one by one, since no profile has Coscheduling's "
                "replaceVolcano; give the scheduler's --config if it has",
            )
