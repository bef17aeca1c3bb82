"""What a long queue costs while Pods come and go, with the GPU cluster's profile.

1,000 nodes of 8 GPUs are full. 200 teams each have an ElasticQuota with a min of 16 GPUs and a max of 160, and 10,000
jobs have come over the last hour and wait. Four in five are one Pod of 1 to 8 GPUs, and the rest are gangs of 2 to 16
whole nodes, half of them with minResources. Nine in ten have a time limit, from an hour to two days. None has waited
for the 8 hours after which FairShare looks for victims on its behalf. In each second, at random moments, 3 running jobs
end and 3 new ones come, and so do 20 small Pods with no GPU. A job that is evicted comes again.

The clock runs while the engine works and skips what it would sleep, so backoffs, timers, chores and the retry of all
that has been parked for five minutes take place as in the daemon. Bindings and messages come back as watch events.
"""

import asyncio
import gc
import heapq
import itertools
import statistics
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random

import msgspec
import yaml

from benchmarks._rig import GPU_PROFILE, Rig, report
from scheduler.daemon.garbage import GC_THRESHOLDS, collect_when_due
from scheduler.formats.moments import seconds_stamp
from scheduler.framework.clock import Clock
from scheduler.objects.groups.scheduler_plugins import POD_GROUP
from scheduler.objects.membership import GROUP_LABEL
from scheduler.objects.pod_schema import POD
from scheduler.sandbox.builders import elastic_quota, node, pod, pod_group

GPU, HOUR = "nvidia.com/gpu", 3600
NODES, TEAMS, WAITING = 1000, 200, 10_000
JOBS_PER_SECOND, SMALL_PODS_PER_SECOND, SMALL_PODS = 3, 20, 1000
SIZES = {(1, 1): 35, (1, 2): 15, (1, 4): 15, (1, 8): 15, (2, 8): 10, (4, 8): 6, (8, 8): 3, (16, 8): 1}
"""Pods and the GPUs of each, with the percentage of jobs."""
LIMIT_HOURS = (0, 1, 2, 4, 4, 8, 12, 24, 24, 48)
PARKED_SECONDS, CHORE_SECONDS, WARM_UP_SECONDS, SECONDS = 300, 2, 10, 60


class SkippingClock(Clock):
    """By processor time, so that what else runs on the machine counts for less."""

    def __init__(self):
        self.skipped = 1000 - time.thread_time()

    def now(self):
        return time.thread_time() + self.skipped

    def wall(self):
        return 1_767_225_600 + self.now()

    def skip_to(self, when):
        self.skipped += max(0, when - self.now())

    @contextmanager
    def stopped(self):
        started = time.thread_time()
        yield
        self.skipped -= time.thread_time() - started


@dataclass(eq=False)
class Job:
    team: str
    pods: int
    gpus: int
    limit: int
    came: float = 0
    objects: list = field(default_factory=list)
    nodes: list = field(default_factory=list)


class Backlog(Rig):
    """Plays the API server and the jobs' owners, with the clock stopped."""

    def __init__(self):
        self.clock, self.random, self.serial = SkippingClock(), Random(0), itertools.count(1)
        super().__init__(0, 0, yaml.safe_load(GPU_PROFILE.read_text()), clock=self.clock)
        gc.set_threshold(*GC_THRESHOLDS)
        self.watch, self.pods, self.running, self.small = deque(), {}, [], deque()
        self.freed_at, self.kept, self.delays, self.evictions = {}, {}, [], 0
        for i in range(NODES):
            self.send(node(f"node-{i}", {"cpu": "128", "memory": "1024Gi", GPU: "8"}))
        for i in range(TEAMS):
            self.send(elastic_quota(f"team-{i}", {GPU: "16"}, {GPU: "160"}))

    # The API server

    def send(self, obj):
        meta, version = obj["metadata"], str(next(self.serial))
        meta.setdefault("uid", f"uid-{version}")
        meta["resourceVersion"] = version
        self.watch.append((self._kinds[obj["apiVersion"], obj["kind"]], msgspec.json.encode(obj)))

    def deliver(self):
        while self.watch:
            kind, news = self.watch.popleft()
            if isinstance(news, bytes):
                self.engine.apply(kind, kind.decode(news), news)
            else:
                self.engine.delete(kind, news)

    async def bind(self, binding):
        with self.clock.stopped():
            if (known := self.pods.get(binding.pod.uid)) is None:
                return
            job, obj = known
            obj["metadata"]["annotations"] |= binding.pod.binding_annotations
            self.start(job, obj, binding.pod.node_name, self.clock.wall())
            self.send(obj)
        if job.gpus and len(job.nodes) == job.pods:
            freed = max(self.freed_at.get(name, 0) for name in job.nodes)
            kept = (self.kept[name] for name in job.nodes if name in self.kept)
            freed = max([freed, *(until for until, owner in kept if owner is not job)])
            self.delays += [self.clock.now() - freed] if freed > job.came else []

    def set_status(self, work):
        with self.clock.stopped():
            if work.reason and (known := self.pods.get(work.pod.uid)) and not known[0].nodes:
                condition = {"type": "PodScheduled", "status": "False", "reason": work.reason, "message": work.message}
                if known[1].get("status") != (status := {"phase": "Pending", "conditions": [condition]}):
                    known[1]["status"] = status
                    self.send(known[1])

    async def evict(self, work):
        with self.clock.stopped():
            for victim in work.victims:
                if (known := self.pods.get(victim.uid)) is not None:
                    self.end(job := known[0], self.clock.now())
                    self.submit(Job(job.team, job.pods, job.gpus, job.limit))
                    self.evictions += 1

    expel = evict

    # The jobs' owners

    def new_job(self, team=None):
        (size,) = self.random.choices(list(SIZES), SIZES.values())
        team = self.random.randrange(TEAMS) if team is None else team
        return Job(f"team-{team}", *size, self.random.choice(LIMIT_HOURS) * HOUR)

    def submit(self, job, age=0, nodes=()):
        name, job.came = f"job-{next(self.serial)}", self.clock.now()
        requests = {"cpu": str(12 * job.gpus), "memory": f"{96 * job.gpus}Gi", GPU: str(job.gpus)}
        requests = requests if job.gpus else {"cpu": "250m", "memory": "512Mi"}
        labels = {"job-name": name} | ({GROUP_LABEL: name} if job.pods > 1 else {})
        spec = {"activeDeadlineSeconds": job.limit} if job.limit else {}
        pods = [pod(f"{name}-{i}", requests, labels, namespace=job.team, **spec) for i in range(job.pods)]
        least = {"minResources": {GPU: str(job.pods * job.gpus)}} if self.random.random() < 0.5 else {}
        job.objects = [pod_group(name, job.pods, namespace=job.team, **least), *pods] if job.pods > 1 else pods
        for obj, node_name in zip(pods, nodes, strict=False):
            self.start(job, obj, node_name, self.clock.wall() - age)
        for obj in job.objects:
            obj["metadata"]["creationTimestamp"] = seconds_stamp(self.clock.wall() - age)
            self.send(obj)
        self.pods |= {obj["metadata"]["uid"]: (job, obj) for obj in pods}

    def start(self, job, obj, node_name, when):
        obj["spec"]["nodeName"], obj["status"] = node_name, {"phase": "Running", "startTime": seconds_stamp(when)}
        job.nodes.append(node_name)
        if len(job.nodes) == job.pods:
            (self.running if job.gpus else self.small).append(job)

    def end(self, job, when):
        if job in (jobs := self.running if job.gpus else self.small):
            jobs.remove(job)
        self.freed_at |= dict.fromkeys(job.nodes if job.gpus else (), when)
        for obj in reversed(job.objects):
            self.pods.pop(obj["metadata"]["uid"], None)
            self.watch.append((POD if obj["kind"] == "Pod" else POD_GROUP, obj["metadata"]["uid"]))

    def small_job(self):
        return Job(f"team-{self.random.randrange(TEAMS)}", 1, 0, 0)

    def fill(self):
        """Each job goes to the team that has the least."""
        free, teams = {f"node-{i}": 8 for i in range(NODES)}, [(0, i) for i in range(TEAMS)]
        while free:
            used, team = teams[0]
            job = self.new_job(team)
            if len(nodes := list(itertools.islice((n for n in free if free[n] >= job.gpus), job.pods))) == job.pods:
                self.submit(job, self.random.uniform(0, 0.8) * (job.limit or 24 * HOUR), nodes)
                heapq.heapreplace(teams, (used + job.pods * job.gpus, team))
                for name in nodes:
                    free[name] -= job.gpus
                    if not free[name]:
                        del free[name]
        for i in range(SMALL_PODS):
            self.submit(self.small_job(), nodes=[f"node-{i % NODES}"])

    def queue_up(self, hours=1):
        """Over five minutes, so that their retries are spread as they are in a queue that has grown."""
        began, batches = self.clock.now(), 100
        for batch in range(batches):
            self.clock.skip_to(began + PARKED_SECONDS * batch / batches)
            with self.clock.stopped():
                for i in range(batch * WAITING // batches, (batch + 1) * WAITING // batches):
                    self.submit(self.new_job(), age=hours * HOUR * (1 - i / WAITING))
            while self.watch:
                self.deliver()
                self.drain()

    def happenings(self, seconds):
        def job_ends(when):
            self.end(self.random.choice(self.running), when)

        def job_comes(when):
            self.submit(self.new_job())

        def small_pod_comes(when):
            self.submit(self.small_job())

        def small_pod_ends(when):
            self.end(self.small[0], when)

        rates = dict.fromkeys([job_ends, job_comes], JOBS_PER_SECOND)
        rates |= dict.fromkeys([small_pod_comes, small_pod_ends], SMALL_PODS_PER_SECOND)
        now, found = self.clock.now(), [what for what, rate in rates.items() for _ in range(rate * seconds)]
        return deque(sorted(((now + self.random.uniform(0, seconds), what) for what in found), key=lambda e: e[0]))

    # The daemon

    def note_reservations(self):
        """Reserved room is free for its owner, and for others once the reservation has left it."""
        for reservation in self.engine.queue.reserving:
            owner, _ = self.pods.get(reservation.pods[0].uid, (None, None))
            self.kept |= {each.node_name: (self.clock.now(), owner) for each in reservation.pods}

    def churn(self, seconds):
        """Returns the share of the time for which the engine has worked."""
        self.delays, self.evictions = [], 0
        return self._runner.run(self._churn(self.happenings(seconds)))

    async def _churn(self, coming):
        clock, engine = self.clock, self.engine
        began, slept, next_chore = clock.now(), 0, clock.now() + CHORE_SECONDS
        while coming:
            with clock.stopped():
                self.note_reservations()
                while coming and coming[0][0] <= clock.now():
                    when, what = coming.popleft()
                    what(when)
            self.deliver()
            if clock.now() >= next_chore:
                next_chore += CHORE_SECONDS
                engine.tidy()
                collect_when_due()
                assert not engine.self_check()
            self._dispatcher._turn(may_decide=True)
            due = engine.next_due()
            await asyncio.sleep(0)
            if coming and not (self.watch or self._dispatcher._tasks or self._dispatcher._news.is_set()):
                pause = max(0, min(coming[0][0], next_chore, due or next_chore) - clock.now())
                clock.skipped, slept = clock.skipped + pause, slept + pause
        return 1 - slept / (clock.now() - began)


if __name__ == "__main__":
    backlog = Backlog()
    backlog.fill()
    backlog.queue_up()
    gc.freeze()
    backlog.churn(WARM_UP_SECONDS)
    share = backlog.churn(SECONDS)
    report("Beside 10,000 waiting jobs of 200 teams, the engine takes", share, "cores", at_most=0.1)
    report("  freed room is given out in a median of", statistics.median(backlog.delays), "s", at_most=0.1)
    report("  and at worst in", max(backlog.delays), "s", at_most=0.1)
