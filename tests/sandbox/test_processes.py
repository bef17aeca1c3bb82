import contextlib
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.sandbox.processes import Nursery, SandboxError, free_port, wait_for

LISTEN = "import socket, sys, time; s = socket.create_server(('127.0.0.1', int(sys.argv[1]))); time.sleep(600)"

PARENT = """
import signal, sys, time
from scheduler.sandbox.processes import Nursery
nursery = Nursery()
# The listener is a grandchild, and its parent is frozen: neither may escape.
child = nursery.spawn("shell", ["sh", "-c", '"$@" & echo forked; wait', "-", sys.executable, "-c", *sys.argv[1:]])
child.wait_until(lambda: "forked" in child.log())
child.popen.send_signal(signal.SIGSTOP)
print(nursery.dir, flush=True)
time.sleep(600)
"""


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_children_and_their_folder_go_when_the_parent_is_killed(number):
    port = free_port()
    with subprocess.Popen([sys.executable, "-c", PARENT, LISTEN, str(port)], stdout=subprocess.PIPE) as parent:
        try:
            folder = Path(parent.stdout.readline().decode().strip())
            wait_for(lambda: listening(port), "the grandchild to listen")
            assert folder.is_dir()
            parent.send_signal(number)
            wait_for(lambda: not folder.exists() and not listening(port), "everything to go")
        finally:
            parent.kill()


def test_closing_ends_the_children_and_removes_the_folder():
    with contextlib.closing(Nursery()) as nursery:
        child = nursery.spawn("sleep", ["sleep", "600"])
    assert not child.alive()
    assert not nursery.dir.exists()


def test_waiting_on_a_process_that_has_exited_fails_at_once_with_its_log():
    with contextlib.closing(Nursery()) as nursery:
        child = nursery.spawn("broken", ["sh", "-c", "echo no such flag; exit 3"])
        with pytest.raises(SandboxError, match="broken exited with code 3:\nno such flag"):
            child.wait_until(lambda: "ready" in child.log(), timeout=600)
