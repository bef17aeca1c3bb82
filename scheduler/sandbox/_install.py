"""A script that installs conda-forge packages: `_install.py PREFIX PACKAGE_CACHE SPEC...`.

It runs apart from its caller so that an interrupt ends the download at once. rattler draws its progress on
standard error, and the cause of a failure goes to standard output.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def _install(prefix: Path, cache: Path, specs: list[str]) -> None:
    gateway = rattler.Gateway(cache_dir=cache / "repodata")
    records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=cache / "packages")


if __name__ == "__main__":
    code = 0
    try:
        asyncio.run(_install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:
        print(" ".join(str(error).split()), flush=True)
        code = 1
    os._exit(code)  # rattler's threads may still call into Python while the interpreter shuts down.
