"""Every check on every node. A decision stops at the first that a node fails; an explanation wants them all."""

from __future__ import annotations

from collections import defaultdict

import msgspec
import numpy as np

from scheduler.cache.arrays import Rows
from scheduler.framework.decide import Decision
from scheduler.framework.diagnosis import Rejected
from scheduler.framework.filtering import run_filters_around_rivals, take_fetched
from scheduler.framework.profile import Profile
from scheduler.framework.state import CycleState
from scheduler.framework.status import Code, PluginError, Rejections, Status
from scheduler.objects.pod import Pod


class Reason(msgspec.Struct):
    plugin: str
    reason: str
    detail: str
    resolvable: bool
    """Evicting Pods might mend it."""


def failing_checks(profile: Profile, decided: CycleState, pod: Pod, decision: Decision) -> dict[int, list[Reason]]:
    """By row. `decided` is the decision's state."""
    cluster, found = profile.cluster, defaultdict[int, list[Reason]](list)
    everywhere, state = cluster.all_rows, CycleState(decided.answers)
    failed = everywhere.where(~np.isin(everywhere.numbers, decision.feasible.numbers))
    if pod.refusal or not len(failed):
        return {row: [Reason("", pod.refusal, "", False)] for row in failed.numbers.tolist()}
    take_fetched(profile, state, pod)
    rejected: list[Rejected] = []
    unfiltered = set(state.skipped_filters)
    if decided.refusal is not None:
        rejected.append(Rejected.all(decided.refusal[0], failed, decided.refusal[1]))
        unfiltered.add(decided.refusal[0])
    for hook in profile.pre_filter:
        try:
            status: Status | None = hook(state, pod)
        except PluginError as error:
            status = Status.unresolvable(str(error))
        if status is not None and status.rejects:
            rejected.append(Rejected.all(hook.name, failed, status))
        if status is not None and status.code is not Code.SUCCESS:
            unfiltered.add(hook.name)
    names = {hook.name for hook in profile.filter}
    for name in (hook.name for hook in profile.filter if hook.name not in unfiltered):
        state.skipped_filters = names - {name}
        try:
            run_filters_around_rivals(profile, state, pod, failed, cluster.holds.delta(pod), rejected)
        except PluginError as error:  # On nodes that the decision never showed it.
            rejected.append(Rejected.all(name, failed, Status.unresolvable(str(error))))
    for each in rejected:
        _add(found, profile, state, pod, each)
    # What only the decision knows of: extenders, and a PreFilter that narrowed the nodes.
    for plugin, rows, answer in decision.diagnosis.rejected:
        unexplained = np.array([row not in found for row in rows.numbers.tolist()], dtype=np.bool_)
        rest = Rejections(answer.codes[unexplained], answer.table)
        _add(found, profile, state, pod, Rejected(plugin, Rows(rows.numbers[unexplained]), rest))
    return found


def _add(found: dict[int, list[Reason]], profile: Profile, state: CycleState, pod: Pod, rejected: Rejected) -> None:
    plugin = profile.plugins.get(rejected.plugin)
    for status, rows in rejected.groups():
        for row in rows.tolist():
            for reason in status.reasons or ("the extender left it out",):
                try:
                    detail = str(plugin.describe(state, pod, row, reason) or "") if plugin else ""
                except Exception:  # Its PreFilter may have stopped before it worked out what `describe` reads.
                    detail = ""
                found[row].append(Reason(rejected.plugin, reason, detail, status.code is Code.UNSCHEDULABLE))
