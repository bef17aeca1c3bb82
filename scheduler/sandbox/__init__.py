"""Private: a real control plane on loopback, for the demo and the tests."""

from scheduler.sandbox.api import Api, ApiError, Obj
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.errors import SandboxError
from scheduler.sandbox.processes import Process, free_port, wait_for
from scheduler.sandbox.programs import KUBERNETES_VERSION, program

__all__ = [
    "KUBERNETES_VERSION",
    "Api",
    "ApiError",
    "ControlPlane",
    "Obj",
    "Process",
    "SandboxError",
    "free_port",
    "program",
    "wait_for",
]
