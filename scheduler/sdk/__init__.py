"""All that a plugin needs. docs/plugins.md is the tutorial, and docs/sdk.md lists what is public of these names."""

from scheduler.batch.claimed import is_of_devices
from scheduler.batch.limits import began
from scheduler.cache.tally import Tally as Ledger
from scheduler.formats.durations import parse_duration
from scheduler.framework.context import ApiFailure
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.nodes import Nodes
from scheduler.framework.plugin import Action, Hint, Plan
from scheduler.framework.state import CycleState
from scheduler.framework.status import Rejections, Status
from scheduler.framework.unit import Unit
from scheduler.framework.waiting import WaitingPod
from scheduler.objects.node import NODE
from scheduler.objects.pod import CRITICAL_PRIORITY, Pod, share
from scheduler.objects.pod_schema import POD
from scheduler.objects.quantity import amount, format_amount
from scheduler.sdk._each_node import Node
from scheduler.sdk._gpus import Gpus, GpuView
from scheduler.sdk._plugin import Args, Plugin, Resource
from scheduler.sdk._preemptor import Preemptor

__all__ = [
    "CRITICAL_PRIORITY",
    "NODE",
    "POD",
    "Action",
    "ApiFailure",
    "Args",
    "CycleState",
    "Diagnosis",
    "GpuView",
    "Gpus",
    "Hint",
    "Ledger",
    "Node",
    "Nodes",
    "Plan",
    "Plugin",
    "Pod",
    "Preemptor",
    "Rejections",
    "Resource",
    "Status",
    "Unit",
    "WaitingPod",
    "amount",
    "began",
    "format_amount",
    "is_of_devices",
    "parse_duration",
    "share",
]
