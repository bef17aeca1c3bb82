"""What the manual shows a command to print, it prints. The files of a page's examples are in scenes/PAGE."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from scheduler.cli.main import main
from tests.manual.pages import ROOT, blocks

_MOMENT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?Z?"
_AGE = r"\b\d+[smhd]\b"


def steady(line):
    """Without what depends on the time of the run, or on the width of such a column."""
    return " ".join(re.sub(f"{_MOMENT}|{_AGE}", "TIME", line).split())


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize(("page", "text"), blocks("console"))
def test_a_transcript_is_true(page, text, monkeypatch):
    folder = Path(__file__).with_name("scenes") / page.stem
    monkeypatch.chdir(folder if folder.exists() else ROOT)
    before, *calls = re.split(r"^\$ berth ", text, flags=re.M)
    assert calls and not before
    for call in calls:
        command, *shown = call.splitlines()
        words = shlex.split(command)
        if Path("cluster.yaml").exists() and words[0] != "audit" and "--snapshot" not in words:
            words += ["--snapshot", "cluster.yaml"]
        output = CliRunner().invoke(main, words, catch_exceptions=False).output
        printed = iter(map(steady, output.splitlines()))
        assert [line for line in shown if line.strip() not in ("", "...") and steady(line) not in printed] == [], output
