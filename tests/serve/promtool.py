"""Finds promtool, which conda-forge's build of Prometheus leaves out."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from scheduler.sandbox.programs import cache_folder


def promtool():
    """The one on PATH, or else the one in Debian's or Ubuntu's package, unpacked into the cache and not installed."""
    kept = cache_folder() / "promtool"
    if found := shutil.which("promtool") or shutil.which(kept):
        return found
    assert shutil.which("apt-get"), "put promtool on PATH; it comes with Prometheus"
    with tempfile.TemporaryDirectory() as folder:
        # Package lists of its own need no root and leave the system's alone.
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True)
        # Newer releases have split promtool from the prometheus package.
        if subprocess.run([*apt, "download", "promtool"], cwd=folder).returncode:
            subprocess.run([*apt, "download", "prometheus"], cwd=folder, check=True)
        subprocess.run(["dpkg", "--extract", next(Path(folder).glob("*.deb")), folder], check=True)
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(Path(folder, "usr/bin/promtool"), f"{kept}.partial")
        Path(f"{kept}.partial").rename(kept)
    return str(kept)
