"""What the demo's chapters act on and print with."""

from __future__ import annotations

import contextlib
import http.client
import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from scheduler.cli._terminal import unfiltered
from scheduler.config.schema import API_VERSION, KIND
from scheduler.sandbox.builders import Obj, pending_message
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.processes import SandboxError, free_port
from scheduler.sandbox.programs import program


class Demo:
    """A control plane with `berth run` beside it. All that it reports is read back from the API server."""

    def __init__(self, plane: ControlPlane, config: Obj) -> None:
        self.api = plane.api
        self.kubeconfig = plane.kubeconfig()
        self._console = Console(file=unfiltered(sys.stdout), markup=False, highlight=False)
        self._metrics_port = free_port()
        path = plane.write("config.json", {"apiVersion": API_VERSION, "kind": KIND, **config})
        argv = [sys.executable, "-P", "-m", "scheduler", "run", f"--config={path}", f"--kubeconfig={self.kubeconfig}"]
        ports = ["--secure-port=0", "--bind-address=127.0.0.1", f"--metrics-port={self._metrics_port}"]
        self.daemon = plane.nursery.spawn("berth", [*argv, "--leader-elect=false", *ports])
        self._apiserver = plane.apiserver

    def heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(*header, box=None, header_style="dim", pad_edge=False)
        for row in rows:
            table.add_row(*row)
        self._console.print(Padding.indent(table, 2))

    def node_of(self, pod: Obj) -> str:
        """Waits until the Pod is bound."""
        name = pod["metadata"]["name"]
        return str(self.daemon.wait_until(lambda: self.api.get(pod)["spec"].get("nodeName"), f"{name} to be bound"))

    def why_pending(self, pod: Obj, mentions: str = "") -> str:
        """Waits until the scheduler has refused the Pod."""
        name = pod["metadata"]["name"]

        def refusal() -> str:
            return message if mentions in (message := pending_message(self.api.get(pod))) else ""

        return self.daemon.wait_until(refusal, f"{name} to be refused")

    def metrics(self) -> list[str]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._metrics_port, timeout=30)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode().splitlines()

    def stay_up(self) -> None:
        """Returns at Ctrl-C."""
        kubectl = "kubectl" if shutil.which("kubectl") else shlex.quote(str(program("kubectl")))
        with contextlib.suppress(KeyboardInterrupt):
            self.heading("The cluster stays up until Ctrl-C. In another terminal:")
            self.say(f"  export KUBECONFIG={shlex.quote(str(self.kubeconfig))}")
            self.say(f"  {kubectl} get pods -o wide")
            self.say(f"  curl http://127.0.0.1:{self._metrics_port}/metrics")
            self.say(f"  tail -f {shlex.quote(str(self.daemon.log_path))}")
            self.say("Give your Pods `schedulerName: berth`. There are no kubelets, so they are bound but never start.")
            while not (ended := [process for process in (self.daemon, self._apiserver) if not process.alive()]):
                time.sleep(0.5)
            raise SandboxError(f"{ended[0].name} exited:\n{ended[0].tail()}")
