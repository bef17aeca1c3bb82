import pytest
from click.testing import CliRunner

from scheduler.cli.main import main

RULE = """\
from scheduler import sdk

class Rule(sdk.Plugin):
    class Args(sdk.Args):
        most_pods: int = 3

    def filter_node(self, state, pod, node):
        return None
"""
CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins: {multiPoint: {enabled: [{name: %s}]}}
    pluginConfig: [{name: Rule, args: {%s}}]
"""


@pytest.fixture
def check(tmp_path):
    def run(source=RULE, args="", name="Rule", encoding="utf-8"):
        (tmp_path / "queue.py").write_text(source, encoding)
        (tmp_path / "config.yaml").write_text(CONFIG % (name, args))
        command = ["config", "check", f"{tmp_path}/config.yaml", "--plugin", f"{tmp_path}/queue.py"]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    return run


CAFE = RULE.replace("most_pods: int = 3", 'place: str = "café"')


@pytest.mark.parametrize(("start", "encoding"), [("", "utf-8"), ("", "utf-8-sig"), ("# coding: cp1252\n", "cp1252")])
def test_a_file_is_read_as_python_reads_it(check, start, encoding):
    result = check((start + CAFE).replace("\n", "\r\n"), encoding=encoding)
    assert result.exit_code == 0 and '"place": "café"' in result.stdout


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_file_that_python_cannot_decode_is_named(check, encoding):
    result = check(CAFE, encoding=encoding)
    assert result.exit_code == 1 and "queue.py: ValueError: save it as UTF-8" in result.stderr


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"args": "mostPod: 1"}, "did you mean mostPods"),
        ({"args": "mostPods: many"}, "must be"),
        ({"args": "timeout: 0s"}, "timeout must be more than 0s"),
        ({"args": "failurePolicy: ignore"}, "must be one of Fail, Ignore"),
        ({"source": RULE + "import nothing_like_it\n"}, "queue.py:9: ModuleNotFoundError"),
        ({"source": "x = 1"}, "no subclass of scheduler.sdk.Plugin that overrides"),
        ({"source": RULE + "    def setup(self):\n        self.watch('v1', 'Pod')\n"}, "queue.py:10: ValueError"),
        ({"source": RULE + "    def hints(self):\n        return sdk.Hint(sdk.POD)\n"}, "a list of Hint"),
        ({"source": RULE + "def broken(:\n"}, "queue.py:9: SyntaxError"),
        ({"source": RULE.replace("    def filter", "    async def filter")}, "queue.py:3: TypeError"),
        ({"source": RULE.replace("filter_node", "filter_nodes")}, "did you mean filter_node"),
    ],
)
def test_what_is_wrong_is_named(check, given, complaint):
    result = check(**given)
    assert result.exit_code == 1 and complaint in result.stderr.replace('"', "")


def test_replacing_a_built_in_is_said(check):
    result = check(RULE.replace("class Rule", "class NodePorts"), name="NodePorts")
    assert result.exit_code == 0 and "replaces the built-in one" in result.stderr
