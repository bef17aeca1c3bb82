"""`berth explain`."""

from __future__ import annotations

import functools
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from scheduler.cli._insight import PATH, Source, files_option, in_utf8, output_option, source_options
from scheduler.formats.nearest import did_you_mean
from scheduler.scene.manifests import InsightError

if TYPE_CHECKING:
    from scheduler.formats.records import DecisionRecord
    from scheduler.insight.explain import Explanation
    from scheduler.insight.jobs import JobExplanation
    from scheduler.kube.client import Client
    from scheduler.objects.pod import Pod
    from scheduler.scene.scene import Scene
    from scheduler.scene.workloads import Workload

_POD = ("", "pod", "pods", "po")
_MOST_WORKLOADS, _MOST_REPLICAS = 10, 1000
"""For an answer about all Pods of workloads that are no gangs, each of which tries those before it again."""


@click.command("explain")
@click.argument("name", metavar="[POD | KIND/NAME]", required=False, callback=in_utf8)
@files_option
@source_options()
@output_option
@click.option("--audit-log", help="Show the decision as it was made, from this log.", **PATH)
@click.option("--daemon", metavar="URL", help="Likewise, from the leader's secure port.")
@click.option("--token-file", help="The token for --daemon, if not the kubeconfig's.", **PATH)
@click.option("--daemon-ca", help="The authority of its certificate.", **PATH)
@click.option("--daemon-insecure", is_flag=True, help="Do not verify its certificate.")
def command(source: Source, name: str | None, files: tuple[Path, ...], output: str, **records: Any) -> None:
    """Say why a Pod or a job is Pending, or why it goes where it goes.

    A job is named as podgroup/NAME, job/NAME, jobset/NAME, pytorchjob/NAME and the like.
    With -f it explains each workload in the file and one of its Pods, or only the one that is named.
    """
    if not name and not files:
        raise click.UsageError("name a Pod or a job, or give a file with -f")
    from scheduler.insight.explain import explain
    from scheduler.insight.explain_text import explanation_lines, job_and_record_lines, workload_lines

    scene = source.scene()
    if files:
        answers = _of_new_pods(source, scene, files, name)
        lines = list(workload_lines(answers))[1:]
    elif found := _job(source, scene, name or ""):
        job, pods = found
        job.records = _records(source, pods, **records) if pods else []
        job.source = "record" if job.records else "evaluation"
        source.show(output, job, job_and_record_lines(job))
        return
    else:
        pod = _existing(source, scene, name or "")
        answer = explain(scene, pod, source.live.long_wait(pod) if source.live and not pod.node_name else "")
        answer.record = next(iter(_records(source, [pod], **records)), None)
        answer.source = "record" if answer.record else "evaluation"
        answers, lines = [answer], list(explanation_lines(answer))
    first = msgspec.to_builtins(answers[0]) if output == "json" else {}
    source.show(output, first | {"others": answers[1:]}, lines)


def _of_new_pods(source: Source, scene: Scene, files: tuple[Path, ...], name: str | None) -> list[Explanation]:
    """The members of a gang, and the roles of an operator's job, share the answer for their job."""
    from scheduler.insight.explain import explain
    from scheduler.insight.jobs import explain_job

    workloads = source.workloads(scene, files)
    if not (examples := _named_examples(scene, workloads, name)):
        raise InsightError(f"there is no Pod or workload{f' {name}' if name else ''} to explain")
    several = {each for each in examples if each.replicas > 1 and each.kind != "DaemonSet"}
    is_a_job = any(pod.group or each.source for each, pod in examples.items())
    are_many = len(several) > _MOST_WORKLOADS or sum(each.replicas for each in workloads) > _MOST_REPLICAS
    if several and are_many and not is_a_job:
        source.note("of so many Pods, only one of each workload is explained; `berth simulate` tries all")
        several = set()
    pods = _by_job(scene, workloads) if is_a_job or several else {}
    scene.enqueue()

    @functools.cache
    def of_job(namespace: str, job: str) -> JobExplanation | None:
        return explain_job(scene, own, job) if (own := pods.get((namespace, job))) else None

    # A gang may span plain workloads, so its members are left to get the answer for their PodGroup.
    whole = {
        each
        for each, pod in examples.items()
        if each.source or ((pod.group or each in several) and not scene.gang_of(pod))
    }
    return [
        explain(scene, pod, job=of_job(each.namespace, each.job) if each in whole else None)
        for each, pod in examples.items()
    ]


def _named_examples(scene: Scene, workloads: list[Workload], name: str | None) -> dict[Workload, Pod]:
    from scheduler.insight.jobs.finding import known_kind

    word, _, own = (name or "").rpartition("/")
    if (kind := known_kind(word)) == "PodGroup":
        examples = ((each, _example(scene, each)) for each in workloads)
        return {each: pod for each, pod in examples if pod.group.partition("/")[2] == own}
    named = {name, f"{kind.removeprefix('Volcano')}/{own}"}
    chosen = (each for each in workloads if named & {None, each.name, each.job, each.job.partition("/")[2]})
    return {each: _example(scene, each) for each in chosen}


def _by_job(scene: Scene, workloads: list[Workload]) -> dict[tuple[str, str], list[Pod]]:
    """Adds their Pods to the scene."""
    from scheduler.insight.simulate import add_workloads
    from scheduler.scene.workloads import MOST_PODS

    if sum(each.replicas for each in workloads) > MOST_PODS:
        raise InsightError(f"the workloads have more Pods than the limit of {MOST_PODS:,}")
    pods: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
    for each in workloads:
        pods[each.namespace, each.job] += _already_there(scene, each)
        for pod in add_workloads(scene, [each]) if each.kind != "DaemonSet" else ():
            pods[each.namespace, each.job].append(pod)
            scene.pending[pod.uid] = scene.pending.pop(pod.uid)  # The example was made early, and takes its turn.
    return pods


def _job(source: Source, scene: Scene, text: str) -> tuple[JobExplanation, list[Pod]] | None:
    """With its Pods. None if the text names a Pod: a namespace may have the name of a kind, and its Pod goes first."""
    from scheduler.insight.jobs.explanation import NO_PODS_ADVICE, explain_empty_gang, explain_job
    from scheduler.insight.jobs.finding import known_kind, names_of_jobs, pods_of_job

    word, _, name = text.rpartition("/")
    if word in _POD or scene.find(word, name) is not None:
        return None
    namespace, kind = source.namespace, known_kind(word)
    if pods := pods_of_job(scene, word, namespace, name):
        return explain_job(scene, pods, text), pods
    if not kind:
        return None
    if source.live and (finished := source.live.pod(word, name)):
        scene.load(finished)
        return None
    if kind == "PodGroup" and (empty := explain_empty_gang(scene, f"{namespace}/{name}", text)):
        return empty, []
    known = names_of_jobs(scene, kind)
    if (elsewhere := next((other for other, own in known if own == name), None)) is not None:
        raise InsightError(f"there is no {kind} {name} in {namespace}, but there is with -n {elsewhere}")
    guess = did_you_mean(name, [own for other, own in known if other == namespace][:2000])
    advice = guess or f". If it exists and has not finished, {NO_PODS_ADVICE}"
    raise InsightError(f"there is no Pod of a {kind} {name} in {namespace}{advice}")


def _example(scene: Scene, workload: Workload) -> Pod:
    """The next to be made; of a DaemonSet, one that does not fit if there is any; of a whole role, one of it."""
    from scheduler.actions.place import place
    from scheduler.insight.simulate import add_workloads

    if workload.kind == "DaemonSet" and (pods := add_workloads(scene, [workload])):
        scene.enqueue()
        return next((pod for pod in pods if not scene.propose(pod, [place])[1].placements), pods[0])
    existing = scene.existing(workload) if workload.kind == "StatefulSet" or workload.source else set()
    if len(existing) == workload.replicas and (there := _already_there(scene, workload)):
        return min(there, key=lambda pod: pod.uid not in scene.pending)
    return scene.replica(workload, min(set(range(len(existing) + 1)) - existing))


def _already_there(scene: Scene, workload: Workload) -> list[Pod]:
    """Of a role of an operator's job."""
    names = {workload.pod_name(index) for index in scene.existing(workload)} if workload.source else set()
    everyone = (*scene.pending.values(), *scene.cluster.pods.values(), *scene.finished.values()) if names else ()
    return [pod for pod in everyone if pod.namespace == workload.namespace and pod.name in names]


def _existing(source: Source, scene: Scene, text: str) -> Pod:
    from scheduler.insight.jobs.finding import owners_of

    first, _, name = text.rpartition("/")
    namespace = source.namespace if first in _POD else first
    if source.live and scene.find(namespace, name) is None:
        scene.load(source.live.pod(namespace, name))
    if (pod := scene.find(namespace, name)) is not None:
        return pod
    everyone = (*scene.pending.values(), *scene.cluster.pods.values())
    if (elsewhere := next((pod.namespace for pod in everyone if pod.name == name), None)) is not None:
        raise InsightError(f"there is no Pod {name} in {namespace}, but there is with -n {elsewhere}")
    owners = (owner for pod in everyone if pod.namespace == namespace for owner in owners_of(pod))
    if (kind := next((kind for kind, own in owners if own == name), None)) is not None:
        raise InsightError(f"there is no Pod {name} in {namespace}; did you mean {kind.lower()}/{name}?")
    guess = did_you_mean(name, [pod.name for pod in everyone if pod.namespace == namespace][:2000])
    raise InsightError(f"there is no Pod {name} in {namespace}, or it has finished{guess}")


def _records(
    source: Source,
    pods: list[Pod],
    audit_log: Path | None,
    daemon: str | None,
    token_file: Path | None,
    daemon_ca: Path | None,
    daemon_insecure: bool,
) -> list[DecisionRecord]:
    """The latest of each Pod that has any."""
    from scheduler.insight.records import from_audit_log, from_daemon

    found = from_daemon(daemon, pods, _headers(source, token_file), daemon_ca, not daemon_insecure) if daemon else []
    known = {record.uid for record in found}
    if audit_log is not None and (rest := [pod for pod in pods if pod.uid not in known]):
        found += from_audit_log(audit_log, rest, source.note)
    if not found and (daemon or audit_log):
        subject = "these Pods" if pods[1:] else "this Pod"
        source.note(f"there is no record of {subject}; a daemon keeps only its own latest decisions")
    return found


def _headers(source: Source, token_file: Path | None) -> dict[str, str]:
    async def of_kubeconfig(client: Client) -> list[str]:
        return (await client.credentials.identity()).headers.decode().splitlines()

    if token_file is not None:
        try:
            return {"Authorization": f"Bearer {token_file.read_text('utf-8-sig').strip()}"}
        except (OSError, ValueError) as error:
            raise InsightError(f"cannot read --token-file {token_file}: {error}") from None
    lines = source.live.ask(of_kubeconfig) if source.live else []
    return dict(line.split(": ", 1) for line in lines if line.startswith("Authorization: Bearer "))
