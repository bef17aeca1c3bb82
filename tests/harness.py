"""Drives the real engine with a virtual clock, standing in for the API server and the daemon."""

from scheduler.dispatch.fake_cluster import FakeCluster
from scheduler.sandbox.builders import namespace, node, pod

__all__ = ["World", "configured", "namespace", "node", "pod"]


def configured(plugin, **args):
    """A configuration that gives one plugin these args."""
    return {"profiles": [{"schedulerName": "berth", "pluginConfig": [{"name": plugin, "args": args}]}]}


class World(FakeCluster):
    """Nothing is awaited: a Bind succeeds at once, without its PreBind."""

    def run(self):
        """Until nothing is left to do. Victims are left terminating."""
        while work := self.steps():
            for item in work:
                self.do(item)
        self.engine.validate()
        return self

    def reasons(self, obj):
        """By the name of each node that fails, why."""
        groups = self.decide(obj, post_filter=False).diagnosis.groups()
        return {self.cluster.names[row]: status.message for _, status, rows in groups for row in rows}

    def details(self, obj):
        """By the name of each node that fails, what its plugin's `describe` says."""
        groups = list(self.decide(obj, post_filter=False).diagnosis.groups())
        plugins = self.engine.profiles[self.asked.scheduler_name].plugins
        return {
            self.cluster.names[row]: "; ".join(
                plugins[plugin].describe(self.state, self.asked, int(row), reason) for reason in status.reasons
            )
            for plugin, status, rows in groups
            for row in rows
        }
