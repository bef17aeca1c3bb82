"""The ports' own behaviour, around a daemon that does nothing. tests/integration/test_observe.py has the real one."""

import asyncio
import shutil
import socket
import ssl
import time
from contextlib import AsyncExitStack, ExitStack, nullcontext, suppress
from types import SimpleNamespace

import pytest

from scheduler.sandbox.certificates import Authority
from scheduler.sandbox.processes import free_port, wait_for
from scheduler.serve import DaemonStatus, ObserveError, ObserveOptions, health, listener, routes, serve
from tests.serve.web import call, profile_strings, unverified


class NobodyMay:
    async def create(self, path, body):
        return {"status": {}}


def idle_daemon(profiling=True):
    return SimpleNamespace(
        engine=SimpleNamespace(debug=dict),
        profiling=profiling,
        status=DaemonStatus,
        connect=lambda kubeconfig: nullcontext(NobodyMay()),
    )


@pytest.fixture
async def start():
    """Returns the secure port, on which every path is open unless the options say otherwise."""

    async def stop(task):
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    async with AsyncExitStack() as stack:

        async def start(profiling=True, **fields):
            port = free_port()
            fields = {"bind_address": "127.0.0.1", "authorization_always_allow_paths": ("/*",)} | fields
            task = asyncio.create_task(serve(ObserveOptions(secure_port=port, **fields), idle_daemon(profiling)))
            stack.push_async_callback(stop, task)
            await asyncio.to_thread(wait_for, lambda: call(port, "/livez").code or task.done())
            return port

        yield start


async def ask(*arguments, **keywords):
    return await asyncio.to_thread(call, *arguments, **keywords)


async def test_while_the_loop_is_stuck_liveness_fails_and_the_stacks_show_where(start, monkeypatch):
    port = await start()
    monkeypatch.setattr(health, "STUCK_SECONDS", 0.5)
    monkeypatch.setattr(routes, "LOOP_SECONDS", 0.1)
    # These calls block the loop, since they are not awaited.
    wait_for(lambda: "[-]scheduling-loop failed" in call(port, "/livez").text)
    assert "test_while_the_loop_is_stuck" in call(port, "/debug/pprof/goroutine?debug=1").text
    assert call(port, "/debug/cache").code == 503
    await asyncio.to_thread(wait_for, lambda: call(port, "/livez").text == "ok")


async def test_silent_clients_keep_nobody_out_and_are_dropped(start, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 4)
    monkeypatch.setattr(listener, "FIRST_REQUEST_SECONDS", 1.5)
    port = await start()
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)) for _ in range(8)]
        assert (await ask(port, "/livez")).text == "ok"
        assert [await asyncio.to_thread(each.recv, 1) for each in silent] == [b""] * 8


@pytest.mark.parametrize(
    ("path", "request_", "code", "mentions"),
    [
        ("/livez", {"tls": False}, 400, "speaks HTTPS"),
        ("/livez", {"token": "x" * 20_000}, 400, ""),
        ("/flagz", {}, 404, "no such path"),
        ("/debug/flags/v", {}, 405, "takes only PUT"),
        ("/debug/flags/v", {"method": "PUT", "body": "4" * 2000}, 413, "at most 1024 bytes"),
        ("/debug/flags/v", {"method": "PUT", "body": "loud"}, 400, "whole number"),
        ("/debug/pprof/profile?seconds=9999", {}, 400, "from 1 to 300"),
        ("/debug/decisions?pod=web", {}, 400, "there are namespace, name, uid and limit"),
    ],
)
async def test_a_bad_request_is_told_what_is_wrong(start, path, request_, code, mentions):
    answer = await ask(await start(), path, **request_)
    assert answer.code == code
    assert mentions in answer.text


async def test_profiles_name_the_code_that_works_and_allocates_while_the_loop_goes_on(start):
    port, kept = await start(), []

    def busy_work():
        kept.append(bytearray(10_000))
        until = time.thread_time() + 0.02
        while time.thread_time() < until:
            pass

    answers = asyncio.gather(*(ask(port, f"/debug/pprof/{kind}?seconds=1") for kind in ("profile", "heap")))
    while not answers.done():
        busy_work()
        await asyncio.sleep(0.005)
    cpu, heap = (profile_strings(answer.body) for answer in answers.result())
    assert cpu[:5] == ["", "samples", "count", "cpu", "nanoseconds"]
    assert any(name.endswith("busy_work") for name in cpu)
    assert __file__ in heap


async def test_profiling_can_be_turned_off(start):
    assert (await ask(await start(profiling=False), "/debug/pprof/goroutine")).code == 404


async def test_a_replaced_certificate_is_served_and_half_of_one_is_not(start, tmp_path):
    trusted, pairs = [], []
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        authority = Authority(tmp_path / name)
        trusted.append(ssl.create_default_context(cafile=authority.path))
        pairs.append(authority.issue("berth"))
    (certificate, key), (new_certificate, new_key) = pairs
    port = await start(tls_cert_file=str(certificate), tls_private_key_file=str(key))
    shutil.copy(new_certificate, certificate)
    assert [(await ask(port, "/livez", tls=each)).code for each in trusted] == [200, 0]
    shutil.copy(new_key, key)
    assert [(await ask(port, "/livez", tls=each)).code for each in trusted] == [0, 200]


async def test_a_kept_self_signed_certificate_can_be_verified(start, tmp_path):
    port = await start(cert_dir=str(tmp_path))
    assert (await ask(port, "/livez", tls=ssl.create_default_context(cafile=tmp_path / "berth.crt"))).code == 200
    assert (tmp_path / "berth.key").stat().st_mode & 0o777 == 0o600


async def test_a_client_certificate_names_the_user(start, tmp_path):
    authority = Authority(tmp_path)
    port = await start(client_ca_file=str(authority.path), authorization_always_allow_paths=())
    answers = []
    for groups in (["system:masters"], ["staff"]):
        context = unverified()
        context.load_cert_chain(*authority.issue("ann", groups))
        answers.append(await ask(port, "/debug/cache", tls=context))
    assert [answer.code for answer in answers] == [200, 403]
    assert r"User \"ann\" cannot get path" in answers[1].text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "Address already in use. Choose another --secure-port"),
        ({"tls_cert_file": __file__, "tls_private_key_file": __file__}, "both must be PEM"),
        ({"tls_cipher_suites": ("TLS_AES_128_GCM_SHA265",)}, "did you mean TLS_AES_128_GCM_SHA256"),
        ({"audit_log_path": f"{__file__}/audit.log"}, "cannot write --audit-log-path"),
    ],
)
async def test_what_cannot_be_set_up_is_named(fields, message):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ObserveError, match=message):
        options = ObserveOptions(bind_address="127.0.0.1", secure_port=taken.getsockname()[1], **fields)
        await serve(options, idle_daemon())
