"""A script that outlives its parent just long enough to clean up after it.

It leads the process group that all of the parent's children join. Its stdin is a pipe that only the parent holds open,
so the read ends however the parent ends, SIGKILL included.
"""

import contextlib
import os
import shutil
import signal
import sys
import time


def main(folder: str) -> None:
    # The kernel sends SIGHUP to an orphaned group that has a stopped member, which is when this is needed most.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpgrp()
    if os.fork():
        signal.pause()
    os.setsid()  # A leader cannot leave its group, but its child can, and so survives to remove the folder.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
    for _ in range(20):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
