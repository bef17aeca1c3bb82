"""Drives the real engine with a virtual clock, standing in for the API server and the daemon."""

from scheduler.dispatch.fake_cluster import FakeCluster
from scheduler.sandbox.builders import namespace, node, pod

__all__ = ["World", "configured", "namespace", "node", "pod"]


def configured(plugin, **args):
    """A configuration that gives one plugin these args."""
    return {"profiles": [{"schedulerName": "berth", "pluginConfig": [{"name": plugin, "args": args}]}]}


class World(FakeCluster):
    """Nothing is awaited: a Bind succeeds at once, without its PreBind."""

    async def prepare(self, binding):
        return None

    bind = prepare

    def steps(self):
        """Attempts every Unit that is ready, and returns the work that came of it without doing any."""
        while self.engine.step():
            pass
        work = list(self.engine.outbox)
        self.engine.outbox.clear()
        return work

    def succeed(self, bind):
        """Answers a Bind that `steps` has returned."""
        self.engine.bound(bind)
        self.land(bind.binding.pod)

    def reasons(self, obj):
        """By the name of each node that fails, why."""
        groups = self.decide(obj).diagnosis.groups()
        return {self.cluster.names[row]: status.message for _, status, rows in groups for row in rows}

    def details(self, obj):
        """By the name of each node that fails, what its plugin's `describe` says."""
        groups = list(self.decide(obj).diagnosis.groups())
        plugins = self.engine.profiles[self.asked.scheduler_name].plugins
        return {
            self.cluster.names[row]: "; ".join(
                plugins[plugin].describe(self.state, self.asked, int(row), reason) for reason in status.reasons
            )
            for plugin, status, rows in groups
            for row in rows
        }
