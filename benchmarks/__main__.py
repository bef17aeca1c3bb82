"""Runs benchmarks by name, each in a process of its own. With no name, those that end soon."""

import subprocess
import sys

QUICK = (
    "engine",
    "growth",
    "plugins",
    "gangs",
    "large_gang",
    "start",
    "packing",
    "placement",
    "insight",
    "backlog",
    "replay",
)
OTHERS = ("reclaim", "soak", "race", "latency")

if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [""]
    if name and name not in QUICK + OTHERS:
        sys.exit(f"usage: python -m benchmarks [{'|'.join(QUICK + OTHERS)}] [its arguments]")
    commands = [[sys.executable, "-m", f"benchmarks.{each}", *arguments] for each in ([name] if name else QUICK)]
    sys.exit(max(subprocess.run(command).returncode for command in commands))
