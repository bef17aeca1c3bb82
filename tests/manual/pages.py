"""The README and the manual, and the examples in them."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)


def prose(page):
    return _FENCE.sub("", page.read_text())


def blocks(*languages):
    """Each as the parameters `page` and `text`, named by its page and line."""
    found = []
    for page in PAGES:
        whole = page.read_text()
        for fence in _FENCE.finditer(whole):
            if fence[1] in languages:
                line = whole.count("\n", 0, fence.start()) + 1
                found.append(pytest.param(page, fence[2], id=f"{page.name}:{line}"))
    return found


def commands(program):
    """The arguments of each call of it in a shell example, without pipes and redirections."""
    found = []
    for block in blocks("sh", "console"):
        for line in block.values[1].replace("\\\n", " ").splitlines():
            if call := re.search(rf"(?:^\s*|^\$ |\| )(?:\.venv/bin/)?{program} (.*)", line):
                words = shlex.split(call[1], comments=True)
                ends = [i for i, word in enumerate(words) if word in ("|", ">", "&", "&&")]
                found.append(pytest.param(words[: min(ends, default=None)], id=f"{block.id} {words[0]}"))
    return found
