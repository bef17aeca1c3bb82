"""`berth explain`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from scheduler.cli._insight import PATH, Source, files_option, in_utf8, output_option, source_options
from scheduler.formats.nearest import did_you_mean
from scheduler.scene.manifests import InsightError

if TYPE_CHECKING:
    from scheduler.formats.records import DecisionRecord
    from scheduler.kube.client import Client
    from scheduler.objects.pod import Pod
    from scheduler.scene.scene import Scene
    from scheduler.scene.workloads import Workload


@click.command("explain")
@click.argument("name", metavar="[POD]", required=False, callback=in_utf8)
@files_option
@source_options()
@output_option
@click.option("--audit-log", help="Show the decision as it was made, from this log.", **PATH)
@click.option("--daemon", metavar="URL", help="Likewise, from the leader's secure port.")
@click.option("--token-file", help="The token for --daemon, if not the kubeconfig's.", **PATH)
@click.option("--daemon-ca", help="The authority of its certificate.", **PATH)
@click.option("--daemon-insecure", is_flag=True, help="Do not verify its certificate.")
def command(source: Source, name: str | None, files: tuple[Path, ...], output: str, **records: Any) -> None:
    """Say why a Pod is Pending, or why it goes where it goes.

    With -f it explains a Pod of each workload in the file, or of the one that POD names.
    """
    if not name and not files:
        raise click.UsageError("name a Pod, or give a file with -f")
    from scheduler.insight.explain import explain
    from scheduler.insight.explain_text import explanation_lines

    scene = source.scene()
    if files:
        answers = [explain(scene, pod) for pod in _new_pods(source, scene, files, name)]
    else:
        pod = _existing(source, scene, name or "")
        answer = explain(scene, pod, source.live.long_wait(pod) if source.live and not pod.node_name else "")
        answer.record = _record(source, pod, **records)
        answer.source = "record" if answer.record else "evaluation"
        answers = [answer]
    lines = [line for answer in answers for line in ("", *explanation_lines(answer))][1:]
    first = msgspec.to_builtins(answers[0]) if output == "json" else {}
    source.show(output, first | {"others": answers[1:]}, lines)


def _new_pods(source: Source, scene: Scene, files: tuple[Path, ...], name: str | None) -> list[Pod]:
    from scheduler.insight.simulate import add_workloads

    workloads = source.workloads(scene, files)
    chosen = [each for each in workloads if name in (None, each.name)]
    if not chosen:
        raise InsightError(f"there is no Pod or workload{f' {name}' if name else ''} to explain")
    pods = [_example(scene, workload) for workload in chosen]
    if any(pod.group for pod in pods):
        add_workloads(scene, [each for each in workloads if each.kind != "DaemonSet"])
    return pods


def _example(scene: Scene, workload: Workload) -> Pod:
    """The next to be made; of a DaemonSet, one that does not fit if there is any."""
    from scheduler.actions.place import place
    from scheduler.insight.simulate import add_workloads

    if workload.kind == "DaemonSet" and (pods := add_workloads(scene, [workload])):
        scene.enqueue()
        return next((pod for pod in pods if not scene.propose(pod, [place])[1].placements), pods[0])
    existing = scene.existing(workload) if workload.kind == "StatefulSet" else set()
    return scene.replica(workload, min(set(range(len(existing) + 1)) - existing))


def _existing(source: Source, scene: Scene, text: str) -> Pod:
    first, _, name = text.rpartition("/")
    namespace = source.namespace if first in ("", "pod", "pods", "po") else first
    if source.live and scene.find(namespace, name) is None:
        scene.load(source.live.pod(namespace, name))
    if (pod := scene.find(namespace, name)) is not None:
        return pod
    everyone = (*scene.pending.values(), *scene.cluster.pods.values())
    if (elsewhere := next((pod.namespace for pod in everyone if pod.name == name), None)) is not None:
        raise InsightError(f"there is no Pod {name} in {namespace}, but there is with -n {elsewhere}")
    guess = did_you_mean(name, [pod.name for pod in everyone if pod.namespace == namespace][:2000])
    raise InsightError(f"there is no Pod {name} in {namespace}, or it has finished{guess}")


def _record(
    source: Source,
    pod: Pod,
    audit_log: Path | None,
    daemon: str | None,
    token_file: Path | None,
    daemon_ca: Path | None,
    daemon_insecure: bool,
) -> DecisionRecord | None:
    from scheduler.insight.records import from_audit_log, from_daemon

    record = from_daemon(daemon, pod, _headers(source, token_file), daemon_ca, not daemon_insecure) if daemon else None
    if record is None and audit_log is not None:
        record = from_audit_log(audit_log, pod, source.note)
    if record is None and (daemon or audit_log):
        source.note("there is no record of this Pod; a daemon keeps only its own latest decisions")
    return record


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
