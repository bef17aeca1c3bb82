import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from scheduler.insight.replay import objects
from scheduler.insight.replay.history import read_history
from scheduler.sandbox.builders import custom_resource_definition
from tests.integration.support import node, pending_message, priority_class, wait_for

ROOT = Path(__file__).parents[2]
GPU, BACKOFF_SECONDS = "nvidia.com/gpu", 1
# The limits are hours apart, so that no policy's answer turns on how long the live run takes between two events.
JOBS = f"""\
name,submit,duration,limit,pods,priority,{GPU}
first,0,40,20h,1,,4
second,2,18,30h,1,,4
gang,4,10,9h,2,,4
half,6,31,1h,1,,2
whole,8,7,4h,1,,4
urgent,10,5,2h,1,ahead,4
"""


@pytest.mark.parametrize("profile", ["batch.yaml", "gpu-cluster.yaml"])
def test_the_replay_and_the_daemon_start_jobs_in_the_same_order(private_plane, profile):
    plane = private_plane()
    api, config = plane.api, yaml.safe_load((ROOT / "examples/profiles" / profile).read_text())
    config |= {"podInitialBackoffSeconds": BACKOFF_SECONDS, "podMaxBackoffSeconds": BACKOFF_SECONDS}
    cluster = [node("a", {GPU: "4"}), node("b", {GPU: "4"}), priority_class("ahead", 5, preemptionPolicy="Never")]
    history, snapshot = plane.write("jobs.csv", JOBS), plane.write("nodes.json", {"kind": "List", "items": cluster})
    argv = ["replay", history, "--snapshot", snapshot, "--config", plane.write("replay.json", config), "-o", "json"]
    answer = json.loads(subprocess.check_output([sys.executable, "-m", "scheduler", *argv], cwd=ROOT))
    replayed = {job["name"]: round(job["runs"][0]["start"]) for job in answer["jobs"]}

    api.create_all([*cluster, *map(custom_resource_definition, ("podgroups", "elasticquotas"))])
    plane.start_berth(config).wait_for_log("caches are synced")
    jobs = {job.name: job for job in read_history(history, [GPU], print)}
    events = {job.submit / 1000: [job] for job in jobs.values()}
    present, started = {}, {}

    def bound_once_decided():
        """The jobs whose Pods all have nodes, once every Pod has an answer and as many run as in the replay."""
        pods = {name: [api.get(each) for each in made if each["kind"] == "Pod"] for name, made in present.items()}
        bound = {name: own for name, own in pods.items() if all("nodeName" in each["spec"] for each in own)}
        answered = all(pending_message(each) for name in pods.keys() - bound.keys() for each in pods[name])
        enough = len(started.keys() | bound.keys()) >= sum(start <= now for start in replayed.values())
        return [bound] if answered and enough else None

    while events:
        (job,) = events.pop(now := min(events))
        if job.name in started:
            # In the replay, the backoffs are over by the time that a job ends.
            time.sleep(BACKOFF_SECONDS * 1.5 if present.keys() - started.keys() else 0)
            for each in present.pop(job.name)[::-1]:
                api.delete(each)
        else:
            meta = {"name": job.name, "namespace": "default"}
            made = [objects.pod_group(job, meta)] * (job.pods > 1) + objects.pods(job, meta, "berth")
            present[job.name] = list(map(api.create, made))
        for name, pods in wait_for(bound_once_decided, f"the starts at {now}")[0].items():
            if name not in started:
                started[name] = now
                events.setdefault(now + jobs[name].duration / 1000, []).append(jobs[name])
                running = {"phase": "Running", "startTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
                for each in pods:
                    api.patch(each, {"status": running}, "status")
    assert started == replayed
    assert sorted(started, key=started.get) != list(jobs)
