"""A busy GPU cluster whose clock follows the CPU, in a child process with caps on its time and memory."""

import functools
import multiprocessing
import resource
import time
import traceback
from pathlib import Path
from unittest import mock

from scheduler.engine.work import Bind, SetStatus
from scheduler.framework.clock import VirtualClock
from tests.sharing.cluster import POLICIES, GpuCluster, config, job, nodes

NODES = 500
MOST_SECONDS, MOST_BYTES = 60, 512 << 20
LONGEST_TURN = 2
"""In seconds of CPU time, and many times what a turn takes."""


class _CpuClock(VirtualClock):
    def now(self):
        return super().now() + time.process_time()


class Busy(GpuCluster):
    """Each node has 2 of its 8 GPUs free."""

    longest_turn = 0

    def __init__(self, count=NODES, own=(), **args):
        with mock.patch("scheduler.dispatch.fake_cluster.VirtualClock", _CpuClock):
            super().__init__(
                config=config((*POLICIES, "GpuPacking", *(each.name for each in own)), **args), plugins=own
            )

        self.add(*nodes(count, labels=lambda i: {"rack": str(i // 20), "number": str(i)}))
        self.add(*(job(f"old{i}", 2, on=f"n{i % count}", cpu=1, labels={"app": "old"}) for i in range(3 * count)))

    def _timed(self, call, *args):
        started = time.process_time()
        result = call(*args)
        self.longest_turn = max(self.longest_turn, time.process_time() - started)
        return result

    def add(self, *objects):
        for obj in objects:
            self._timed(super().add, obj)
        return self

    def delete(self, name, kind="Pod"):
        return self._timed(super().delete, name, kind)

    def work(self, until=lambda: False):
        """Without `validate`, which would take longer than all that is measured."""
        engine = self.engine
        while not until():
            if not self._timed(engine.step):
                if not any(member.unit and member.unit.run for member in engine.queue.members.values()):
                    break
                self.clock.elapsed += max(0, engine.next_due() - self.clock.now())
            while engine.outbox:
                match each := engine.outbox.popleft():
                    case Bind():
                        self.succeed(each)
                    case SetStatus():
                        self.set_status(each)
        return self

    def churn(self, count=50, gpus=0, **more):
        """The seconds of CPU time for each plain Pod that comes, is placed and goes."""
        started = time.process_time()
        for i in range(count):
            assert self.add(job("plain", gpus, cpu=1, labels={"run": str(i)}, **more)).work().node_of("plain")
            self.delete("plain").work()
        return (time.process_time() - started) / count

    def hints_run(self):
        return sum(sum(each.counts) for each in self.engine.stats.hint_seconds.values())

    def all_attempts(self):
        return sum(sum(each.counts) for each in self.engine.stats.algorithm_seconds.values())


def _run_capped(test, arguments, failures):
    most = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize() + MOST_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    try:
        test(**arguments)
    except BaseException:
        failures.put(traceback.format_exc()[-8000:])


def capped(test):
    @functools.wraps(test)
    def in_a_child(**arguments):
        forks = multiprocessing.get_context("fork")
        child = forks.Process(target=_run_capped, args=(test, arguments, failures := forks.SimpleQueue()))
        child.start()
        child.join()
        assert failures.empty(), failures.get()
        assert child.exitcode == 0, "it has passed its cap on time or memory"

    return in_a_child
