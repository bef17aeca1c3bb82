"""Follows the Dockerfile with no container engine. Each stage is a folder, and the host's Python is the base image."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from tests.install.kubelet import Image
from tests.install.support import ROOT, attempt, run

_OWN_PATHS = re.compile(r"(?<![\w/])/(?=opt/|src\b)")
"""What the Dockerfile adds to its base."""


def instructions():
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    return [line.split(None, 1) for line in text.splitlines() if line and not line.startswith("#")]


def build(folder):
    """The image, whose files no one may write. Root runs it as the Dockerfile's USER; anyone else, as themselves."""
    (user,) = (text for word, text in instructions() if word == "USER")
    launcher, python = _base(*user.split(":"))
    base, root = folder / "base", folder / "root"
    base.mkdir()
    (base / "python").symlink_to(python)
    image = Image(env={"PATH": f"{base}:{os.defpath}"}, launcher=launcher)
    stages, stage, workdir = {}, None, root
    context = (ROOT / ".dockerignore").read_text().split()

    for word, text in instructions():
        text = _OWN_PATHS.sub(f"{root}/", text)
        match word, shlex.split(text):
            case "FROM", [*_, name]:
                # Every stage is built at the same path, as a virtual environment cannot move.
                if stage:
                    stages[stage] = root.rename(folder / f"stage-{len(stages)}")
                stage, workdir = name, root
                root.mkdir()
            case "WORKDIR", [path]:
                (workdir := Path(path)).mkdir()
            case "COPY", [option, source, target] if option.startswith("--from="):
                Path(target).parent.mkdir(parents=True, exist_ok=True)
                (stages[option.removeprefix("--from=")] / Path(source).relative_to(root)).rename(target)
            case "COPY", [*sources, target]:
                for source in sources:
                    assert f"!{source}" in context
                    _copy(ROOT / source, workdir / target)
            case "RUN", _ if str(root) in text:  # The others would change the base, which here is the host.
                run("sh", "-c", text, cwd=workdir, env={"PATH": image.env["PATH"]})
            case "ENV", pairs:
                image.env |= dict(pair.replace("$PATH", image.env["PATH"]).split("=", 1) for pair in pairs)
            case "ENTRYPOINT", _:
                image.entrypoint = json.loads(text)
            case _:
                assert word in ("ARG", "LABEL", "RUN", "USER", "EXPOSE", "CMD"), f"cannot follow {word} {text}"
    run("chmod", "-R", "a-w", root)
    return image


def _base(uid, gid):
    """How to become the user, and a Python which that user can run. One in root's home will not do."""
    own = os.path.realpath(sys.executable)
    if os.geteuid() == 0 and (setpriv := shutil.which("setpriv")):
        launcher = [setpriv, f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--no-new-privs"]
        for python in (own, "/usr/local/bin/python3", "/usr/bin/python3"):
            if attempt(*launcher, "env", python, "-I", "-c", "import ensurepip, tomllib").returncode == 0:
                return launcher, python
    return [], own


def _copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)
