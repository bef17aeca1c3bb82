import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from scheduler.serve import observe_options


@click.command()
@observe_options
def command(observe):
    click.echo(f"{observe.secure_port} {observe.metrics_port}")


def run(flags):
    return CliRunner().invoke(command, flags.split())


def test_by_default_only_the_secure_port_is_open():
    assert run("").output == "10259 0\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--secure-port=0 --cert-dir=x", "--cert-dir has no effect with --secure-port=0"),
        ("--secure-port=0 --bind-address=::1", "--bind-address has no effect with both ports off"),
        ("--audit-log-maxage=3", "--audit-log-maxage has no effect without --audit-log-path"),
        ("--audit-log-path=- --audit-log-maxsize=3", "--audit-log-maxsize has no effect on standard output"),
    ],
)
def test_a_flag_without_effect_is_warned_of(flags, message):
    result = run(flags)
    assert (result.exit_code, result.stderr) == (0, f"warning: {message}\n")


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--metrics-port=10259", 1, "are both 10259"),
        ("--bind-address=localhost", 2, "not an IP address"),
        (f"--tls-cert-file={__file__}", 1, "must be given together"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, code, message):
    result = run(flags)
    assert result.exit_code == code
    assert message in result.stderr


def test_with_everything_off_no_heavy_library_is_loaded():
    script = """
import asyncio, sys
from scheduler.serve import ObserveOptions, serve
async def main():
    task = asyncio.create_task(serve(ObserveOptions(), None))
    await asyncio.sleep(0)
    print(task.done(), {"aiohttp", "cryptography", "prometheus_client", "yaml"} & set(sys.modules))
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False set()\n"
