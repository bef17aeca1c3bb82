import json
import textwrap

import pytest
import yaml
from click.testing import CliRunner

from scheduler.cli.main import main

CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: batch
    plugins:
      score:
        disabled:
          - name: "*"
        enabled:
          - name: NodeAffinity
            weight: 7
"""


def in_config_map(text):
    return "apiVersion: v1\nkind: ConfigMap\ndata:\n  config.yaml: |\n" + textwrap.indent(text, "    ")


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *flags):
        if content is not None:
            (tmp_path / "f.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(main, ["config", "check", "f.yaml", *flags], catch_exceptions=False)

    return run


def test_it_prints_the_resolved_plugins_and_weights(check):
    result = check(CONFIG)
    assert (result.exit_code, result.stderr) == (0, "")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert {"profile batch", "score NodeAffinity x7", "bind DefaultBinder", "Lease kube-system/batch"} <= set(lines)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (CONFIG.replace("\n", "\r\n").encode("utf-16"), ""),
        (json.dumps(yaml.safe_load(CONFIG), indent="\t"), ""),
        (f"---\n---\n{CONFIG}...\n", ""),
        (CONFIG.replace(" ", "\xa0"), "f.yaml:1: no-break spaces"),
        (f"{CONFIG}---\nparallelism: 0\n", "f.yaml:13: this document is ignored"),
        (in_config_map(CONFIG), "f.yaml:4: this is a ConfigMap"),
        (f"kind: ServiceAccount\n---\n{in_config_map(CONFIG)}", "f.yaml:1: this document is ignored"),
        (json.dumps({"kind": "ConfigMap", "data": {"a": CONFIG, "b": "other"}}), "from its entry 'a'"),
    ],
)
def test_other_forms_of_a_file_give_the_same_result(check, content, warning):
    result = check(content)
    assert (result.exit_code, result.stdout) == (0, check(CONFIG).stdout)
    assert warning in result.stderr if warning else not result.stderr


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (None, "f.yaml: cannot be read: No such file"),
        ("", "f.yaml: the file is empty"),
        ("# soon\n", "f.yaml: the file is empty"),
        pytest.param(CONFIG + "#" * 2**20, "f.yaml: the file is larger than the limit of 1 MiB", id="large"),
        (f"```yaml\n{CONFIG}```\n", "f.yaml:1: this is a Markdown code fence"),
        ("- a\n", "f.yaml:1: the file must be a mapping"),
        (b"\x1f\x8b\x08\0\xff", "f.yaml:1: the file is not text in UTF-8"),
        ("kind: ConfigMap\n", "f.yaml:1: one entry in this ConfigMap's data must hold"),
        ("apiVersion: v1\nkind: Config\nusers: []\n", "f.yaml:2: kind: must be KubeSchedulerConfiguration"),
        (CONFIG.replace("/v1", "/v1beta2"), "f.yaml:1: apiVersion: must be kubescheduler.config.k8s.io/v1, not"),
        (CONFIG.replace('"*"', "*"), "f.yaml:8: a * must be in quotes"),
        (CONFIG.replace("weight", "wieght"), "f.yaml:11: profiles[0].plugins.score.enabled[0].wieght: unknown field;"),
        (in_config_map(CONFIG.replace("NodeAffinity", "NodeAfinity")), "f.yaml:14: profiles[0].plugins.score.enabled"),
        (CONFIG + "leaderElection:\n  retryPeriod: 9s\n", "f.yaml:13: leaderElection.retryPeriod: 1.2 times 9s"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_field(check, content, error):
    result = check(content)
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"error: {error}" in result.stderr


def test_an_unknown_gate_is_refused_with_the_nearest_name(check):
    result = check(CONFIG, "--feature-gates=DRADeviceTaint=true")
    assert result.exit_code == 1
    assert "did you mean DRADeviceTaints?" in result.stderr
