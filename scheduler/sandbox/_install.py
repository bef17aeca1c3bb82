"""A script that installs conda-forge packages: `_install.py PREFIX PACKAGE_CACHE SPEC...`.

It runs apart from its caller so that an interrupt ends the download at once. Each line that it prints is
`progress DONE TOTAL` in bytes, or `error TEXT`.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


class _Reporter(rattler.InstallerReporter):
    def __init__(self, sizes: dict[str, int]) -> None:
        self._names = list(sizes)
        self._sizes = list(sizes.values())
        self._done = [0] * len(sizes)
        self._percent = -1

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return self._names.index(package_name)

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._done[download_idx] = progress
        done, size = sum(self._done), max(sum(self._sizes), 1)
        if (percent := done * 100 // size) != self._percent:
            self._percent = percent
            os.write(1, f"progress {done} {size}\n".encode())

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self.on_download_progress(cache_entry, self._sizes[cache_entry], None)


async def _install(prefix: Path, cache: Path, specs: list[str]) -> None:
    gateway = rattler.Gateway(cache_dir=cache / "repodata")
    records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    sizes = {record.name.normalized: record.size or 0 for record in records}
    reporter = _Reporter(sizes)  # type: ignore[abstract]  # The callbacks left out are meant to do nothing.
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False, reporter=reporter)


if __name__ == "__main__":
    code = 0
    try:
        asyncio.run(_install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:
        print("error", " ".join(str(error).split()), flush=True)
        code = 1
    os._exit(code)  # rattler's threads may still call into Python while the interpreter shuts down.
