"""Every reader of YAML, in a process of its own with a cap on memory and on processor time."""

import json
import os
import resource
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.formats.yaml_text import read_bytes
from tests.harness import node

MOST_BYTES, MOST_SECONDS = 2**30, 20


def wide(value, times=200):
    return f"kind: Pod\na: &a {value}\nb: &b [{'*a,' * times}]\nc: [{'*b,' * times}]\n"


BOMBS = {
    "nested": "kind: Pod\na0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
    "long text": wide("x" * 20_000),
    "long key": wide(f"{{? {'x' * 20_000}: 1}}"),
}
READERS = {
    "config": "config check in.yaml",
    "manifest": "simulate --snapshot nodes.json -f in.yaml",
    "snapshot": "simulate --snapshot in.yaml",
    "history": "replay in.yaml --snapshot nodes.json",
    "kubeconfig": "snapshot --kubeconfig in.yaml",
}


def refusal(folder, arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))

    (folder / "nodes.json").write_text(json.dumps(node("n")))
    argv, env = [sys.executable, "-m", "scheduler", *arguments.split()], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(argv, cwd=folder, env=env, preexec_fn=cap, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("bomb", BOMBS)
def test_aliases_that_stand_for_too_much_are_refused(tmp_path, reader, bomb):
    (tmp_path / "in.yaml").write_text(BOMBS[bomb])
    message = refusal(tmp_path, READERS[reader])
    assert "in.yaml" in message and "aliases stand for more than the limit" in message


def test_the_files_of_a_folder_share_a_limit(tmp_path):
    (tmp_path / "in").mkdir()
    for i in range(200):
        (tmp_path / f"in/{i}.yaml").write_text(wide("x" * 20_000, 25))
    assert "the aliases of all the files stand for more" in refusal(tmp_path, "simulate --snapshot in")


@pytest.mark.parametrize("form", ["list", "keys"])
def test_a_merge_of_very_many_mappings_is_quick(tmp_path, form):
    mappings = [f"{{k{i}: 1}}" for i in range(100_000)]
    merges = [f"[{','.join(mappings)}]"] if form == "list" else mappings
    (tmp_path / "in.yaml").write_text("".join(f"<<: {each}\n" for each in merges))
    assert "sets no current-context" in refusal(tmp_path, READERS["kubeconfig"])


@pytest.mark.parametrize(
    ("text", "words"),
    [("{}" + "\n" * 2**20 + "]", "not valid YAML"), ('{"a": ' + "1" * 5000 + "}\n{}", "too many digits")],
    ids=["empty lines", "long number"],
)
def test_the_search_for_joined_json_is_quick_and_safe(tmp_path, text, words):
    (tmp_path / "in.yaml").write_text(text)
    assert words in refusal(tmp_path, READERS["snapshot"])


MAPPINGS = st.dictionaries(st.sampled_from("abcd"), st.integers(0, 9))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(MAPPINGS, max_size=4), MAPPINGS)
def test_a_merge_gives_what_pyyaml_gives(sources, own):
    text = f"<<: {json.dumps(sources)}\n" + "".join(f"{key}: {value}\n" for key, value in own.items())
    assert read_bytes(text.encode()).documents[0].value == yaml.safe_load(text)
