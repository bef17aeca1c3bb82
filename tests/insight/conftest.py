import json

import pytest
import structlog
from click.testing import CliRunner

from scheduler.cli.main import main


class Commands:
    """Runs `berth` in this process. A list among the arguments stands for a file of those objects."""

    def __init__(self, folder):
        self.folder, self._files = folder, 0

    def file(self, content):
        self._files += 1
        path = self.folder / f"{self._files}.json"
        path.write_text(json.dumps({"kind": "List", "items": content} if isinstance(content, list) else content))
        return path

    def config(self, **fields):
        return self.file(
            {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", **fields}
        )

    def run(self, *arguments, code=0, stdin=None):
        arguments = [str(self.file(each) if isinstance(each, list) else each) for each in arguments]
        result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "-o", "json", **options).stdout)


@pytest.fixture
def cli(tmp_path):
    before = structlog.get_config()
    yield Commands(tmp_path)
    structlog.configure(**before)
