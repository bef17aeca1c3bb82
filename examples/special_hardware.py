"""Filter and Score with args: a Pod names an accelerator, and other Pods keep off the nodes that have one."""

from scheduler import sdk
from scheduler.sdk import Plugin, Status

WANTED = "example.com/accelerator"


class SpecialHardware(Plugin):
    class Args(sdk.Args):
        node_label: str = "example.com/accelerator"

    pod_annotations = (WANTED,)

    def filter_node(self, state, pod, node):
        wanted = pod.annotations.get(WANTED)
        if wanted and node.labels.get(self.args.node_label) != wanted:
            return Status.unresolvable(f"node(s) had no {wanted} accelerator")
        return None

    def score_node(self, state, pod, node):
        return 0 if self.args.node_label in node.labels else 100
