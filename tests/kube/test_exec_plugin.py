import asyncio
import base64
import json
import os
import pty
import sys

import pytest

from scheduler.kube import exec_plugin
from scheduler.kube.credentials import Credentials
from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import Cluster, Target, User
from scheduler.sandbox.certificates import Authority
from tests.kube.test_credentials import Clock, credentials

VERSION = "client.authentication.k8s.io/v1"


def plugin(code, **settings):
    return {"apiVersion": VERSION, "command": sys.executable, "args": ["-Sc", code], **settings}


def answering(version=VERSION, **status):
    return f"print({json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status})!r})"


def counting(tally):
    return f"open({str(tally)!r}, 'a').write('x'); "


@pytest.fixture
def terminal():
    """Standard input is a terminal, at which a password has been typed."""
    (keyboard, screen), before = pty.openpty(), os.dup(0)
    os.write(keyboard, b"hunter2\n")
    os.dup2(screen, 0)
    yield
    os.dup2(before, 0)
    for descriptor in (keyboard, screen, before):
        os.close(descriptor)


@pytest.mark.parametrize(("expiry", "runs"), [(None, 1), ("2999-01-01T00:00:00Z", 1), ("2001-01-01T00:00:00Z", 2)])
async def test_it_runs_again_only_when_its_token_expires(tmp_path, expiry, runs):
    clock, tally = Clock(), tmp_path / "runs"
    source = credentials(clock, exec=plugin(counting(tally) + answering(token="t", expirationTimestamp=expiry)))
    await source.identity()
    clock.now += 3600
    assert (await source.identity()).headers == b"Authorization: Bearer t\r\n"
    assert len(tally.read_text()) == runs


async def test_all_who_wait_share_one_failure_and_it_is_tried_less_and_less(tmp_path, capfd):
    clock, tally = Clock(), tmp_path / "runs"
    source = credentials(clock, exec=plugin(counting(tally) + "raise SystemExit('please log in')"))
    for clock.now, runs in ((0, 1), (1, 2), (2, 2), (3, 3)):
        errors = await asyncio.gather(*(source.identity() for _ in range(26)), return_exceptions=True)
        assert {str(each).rpartition("failed: ")[2] for each in errors} == {"it ended with the exit code 1"}
        assert len(tally.read_text()) == runs
    assert capfd.readouterr() == ("", "please log in\n" * 3)
    source.target.user.exec = plugin(answering(token="t"))
    clock.now += 10
    assert (await source.identity()).headers == b"Authorization: Bearer t\r\n"


async def test_all_who_were_rejected_share_one_slow_run(tmp_path):
    tally = tmp_path / "runs"
    tally.touch()
    passed = Clock()
    source = credentials(
        lambda: passed() + 5 * len(tally.read_text()), exec=plugin(counting(tally) + answering(token="t"))
    )
    rejected = await source.identity()
    passed.now += 5
    assert not any(await asyncio.gather(*(source.renew(rejected) for _ in range(5))))
    assert len(tally.read_text()) == 2


ECHO = f"""
import json, os, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
token = json.dumps([asked["spec"], sys.stdin.readline().strip(), os.environ.get("TEAM")])
print(json.dumps({{"apiVersion": {VERSION!r}, "kind": "ExecCredential", "status": {{"token": token}}}}))
"""


async def echoed(source):
    return json.loads((await source.identity()).headers.removeprefix(b"Authorization: Bearer "))


@pytest.mark.parametrize(("mode", "typed"), [("Never", ""), ("IfAvailable", "hunter2"), ("Always", "hunter2")])
async def test_at_a_terminal_its_mode_says_whether_it_may_ask(terminal, mode, typed):
    source = credentials(exec=plugin(ECHO, interactiveMode=mode))
    assert await echoed(source) == [{"interactive": bool(typed)}, typed, None]


async def test_it_is_given_its_variables_and_the_cluster(tmp_path):
    authority = Authority(tmp_path).path
    extensions = [{"name": "other"}, {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    cluster = Cluster(server="https://a.example", certificate_authority=str(authority), extensions=extensions)
    user = User(exec=plugin(ECHO, provideClusterInfo=True, env=[{"name": "TEAM", "value": "blue"}]))
    info = {
        "server": "https://a.example",
        "certificate-authority-data": base64.b64encode(authority.read_bytes()).decode(),
        "config": {"audience": "a"},
    }
    assert await echoed(Credentials(Target(cluster, user))) == [{"interactive": False, "cluster": info}, "", "blue"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (plugin("", command="/no/such/login", installHint="Get it from us."), "not installed\nGet it from us.$"),
        (plugin("", interactiveMode="Always"), "standard input is not a terminal"),
        (plugin("", interactiveMode="Sometimes"), "interactiveMode"),
        (plugin("print('hello')"), "what it printed is not an ExecCredential"),
        (plugin(answering("v2", token="t")), "it answered in 'v2'"),
        (plugin(answering()), "neither a token nor a certificate"),
        (plugin(answering(token="t", clientKeyData="k")), "only one of a certificate and its key"),
    ],
)
async def test_a_failure_is_an_error_with_its_cause_and_not_the_anonymous_user(settings, message):
    with pytest.raises(CredentialsError, match=f"credential plugin .* failed: .*{message}"):
        await credentials(exec=settings).identity()


async def test_one_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(exec_plugin, "_SECONDS_ALONE", 1.0)
    with pytest.raises(CredentialsError, match="it took over 1 s"):
        await credentials(exec=plugin("import time; time.sleep(3600)")).identity()
