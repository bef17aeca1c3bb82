import asyncio
import base64
import json
import time

import pytest
import yaml
from aiohttp import web

from scheduler.formats.yaml_text import read_file
from scheduler.kube import saved_tokens
from scheduler.kube.credentials import Credentials
from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import find_target
from scheduler.sandbox.certificates import Authority
from tests.kube.proxy import serving
from tests.kube.test_credentials import Clock, kubeconfig, saved

DISCOVERY = "/.well-known/openid-configuration"


def jwt(seconds_left):
    claims = json.dumps({"exp": time.time() + seconds_left}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


class Issuer:
    """Each of its refresh tokens is good once."""

    def __init__(self, folder):
        self.authority, self.path = Authority(folder), folder / "config"
        self.calls, self.id_tokens, self.answers = [], [], {}
        self.wants_form, self.lifetime = False, 3600

    @property
    def refresh_token(self):
        return f"refresh-{len(self.id_tokens)}"

    async def handle(self, request):
        self.calls.append(request.path)
        if request.path in self.answers:
            return self.answers[request.path]()
        if request.path.endswith(DISCOVERY):
            return web.json_response({"token_endpoint": f"{self.url}/token"})
        form, header = await request.post(), request.headers.get("Authorization")
        in_form = (form.get("client_id"), form.get("client_secret"), header) == ("berth", "s:t", None)
        if not (in_form if self.wants_form else header == "Basic " + base64.b64encode(b"berth:s%3At").decode()):
            return web.json_response({"error": "invalid_client"}, status=401)
        if (form["grant_type"], form["refresh_token"]) != ("refresh_token", self.refresh_token):
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.id_tokens.append(jwt(self.lifetime))
        return web.json_response({"id_token": self.id_tokens[-1], "refresh_token": self.refresh_token})

    def kubeconfig(self, **changes):
        config = {
            "idp-issuer-url": f"{self.url}/",
            "idp-certificate-authority": str(self.authority.path),
            "client-id": "berth",
            "client-secret": "s:t",
            "id-token": jwt(-60),
            "refresh-token": self.refresh_token,
        } | {name.replace("_", "-"): value for name, value in changes.items()}
        return saved(self.path, kubeconfig(**{"auth-provider": {"name": "oidc", "config": config}}))

    def in_file(self):
        config = find_target(self.path).user.auth_provider["config"]
        return config["id-token"], config["refresh-token"]


@pytest.fixture
async def issuer(tmp_path):
    issuer = Issuer(tmp_path)
    runner = web.ServerRunner(web.Server(issuer.handle), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=serving(issuer.authority)).start()
    issuer.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
    yield issuer
    await runner.cleanup()


async def token_of(source):
    source = source if isinstance(source, Credentials) else Credentials(find_target(source))
    return (await source.identity()).headers.decode().removeprefix("Authorization: Bearer ").strip()


async def test_a_valid_token_is_used_as_it_is(issuer):
    before = issuer.kubeconfig(id_token=(token := jwt(3600))).read_bytes()
    assert await token_of(issuer.path) == token
    assert (issuer.calls, issuer.path.read_bytes()) == ([], before)


@pytest.mark.parametrize("wants_form", [False, True])
@pytest.mark.parametrize("token", [None, "no token", jwt(5)], ids=["absent", "garbled", "about to expire"])
async def test_new_tokens_are_saved_for_the_next_process(issuer, wants_form, token):
    issuer.wants_form = wants_form
    assert [await token_of(issuer.kubeconfig(id_token=token)), await token_of(issuer.path)] == issuer.id_tokens * 2
    assert issuer.in_file() == (issuer.id_tokens[0], "refresh-1")


async def test_only_the_tokens_change_and_only_in_the_file_that_has_the_user(issuer, tmp_path):
    document = yaml.safe_load(issuer.kubeconfig().read_text())
    first = saved(tmp_path / "first", {**document, "users": []})
    document["extensions"] = [{"name": "kept", "extension": {"flag": True, "count": 3, "none": None, "text": "é\n"}}]
    document["contexts"] += [{"name": name, "context": {"user": "a"}} for name in ("y", "1e3", "on")]
    issuer.path.write_text(json.dumps(document))
    issuer.path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(issuer.path)
    files, before = set(tmp_path.iterdir()), first.read_bytes()
    token = await token_of(Credentials(find_target(environ={"KUBECONFIG": f"{first}:{link}"})))
    document["users"][0]["user"]["auth-provider"]["config"] |= {"id-token": token, "refresh-token": "refresh-1"}
    assert read_file(issuer.path, 1 << 20).documents[0].value == document
    assert (link.is_symlink(), issuer.path.stat().st_mode & 0o777) == (True, 0o640)
    assert (set(tmp_path.iterdir()), first.read_bytes()) == (files, before)


async def test_tokens_that_another_program_has_saved_are_taken_up(issuer):
    early = Credentials(find_target(issuer.kubeconfig()))
    assert await token_of(issuer.path) == await token_of(early)
    assert len(issuer.id_tokens) == 1


async def test_two_clients_of_one_user_refresh_once(issuer):
    target = find_target(issuer.kubeconfig())
    assert await asyncio.gather(*(token_of(Credentials(target)) for _ in range(2))) == issuer.id_tokens * 2


@pytest.mark.parametrize("obstacle", ["read-only", "config.lock exists"])
async def test_a_file_that_cannot_be_written_leaves_the_tokens_in_memory(issuer, caplog, monkeypatch, obstacle):
    monkeypatch.setattr(saved_tokens, "_LOCK_SECONDS", 0.1)
    clock, issuer.lifetime, before = Clock(), 5, issuer.kubeconfig().read_bytes()
    if obstacle == "read-only":
        issuer.path.chmod(0o400)
    else:
        issuer.path.with_name("config.lock").touch()
    source = Credentials(find_target(issuer.path), clock)
    assert [await token_of(source) for clock.now in (0, 60)] == issuer.id_tokens
    assert issuer.path.read_bytes() == before
    assert "kept in memory only" in caplog.text and obstacle in caplog.text


async def test_with_no_authority_of_its_own_the_issuer_must_be_one_that_the_system_trusts(issuer, monkeypatch):
    with pytest.raises(CredentialsError, match=r"certificate of https.* is not trusted.*idp-certificate-authority"):
        await token_of(issuer.kubeconfig(idp_certificate_authority=None))
    assert issuer.calls == []
    monkeypatch.setenv("SSL_CERT_FILE", str(issuer.authority.path))
    assert [await token_of(issuer.path)] == issuer.id_tokens


async def test_the_authority_may_be_in_the_kubeconfig_and_discovery_may_have_moved(issuer):
    issuer.answers[DISCOVERY] = lambda: web.Response(status=301, headers={"Location": f"/new{DISCOVERY}"})
    data = base64.b64encode(issuer.authority.path.read_bytes()).decode()
    path = issuer.kubeconfig(idp_certificate_authority=None, idp_certificate_authority_data=data)
    assert [await token_of(path)] == issuer.id_tokens


def plain(url):
    return url.replace("https", "http")


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        (DISCOVERY, lambda url: web.Response(status=503), "answered 503"),
        (DISCOVERY, lambda url: web.Response(text="<html>"), "names no token_endpoint"),
        (DISCOVERY, lambda url: web.json_response({"token_endpoint": plain(url)}), "is not an https URL"),
        (DISCOVERY, lambda url: web.Response(status=302, headers={"Location": plain(url)}), "is not an https URL"),
        ("/token", lambda url: web.Response(status=302, headers={"Location": f"{url}/other"}), "answered 302"),
        ("/token", lambda url: web.json_response({"error": "invalid_grant"}, status=400), "400 .*invalid_grant"),
        ("/token", lambda url: web.json_response({"access_token": "a"}), "gave no id_token"),
    ],
)
async def test_a_failed_refresh_names_its_cause_and_leaves_the_file(issuer, path, answer, message):
    issuer.answers[path], before = lambda: answer(issuer.url), issuer.kubeconfig().read_bytes()
    with pytest.raises(CredentialsError, match=message):
        await token_of(issuer.path)
    assert set(issuer.calls) == {DISCOVERY, path}
    assert issuer.path.read_bytes() == before


async def test_an_expired_token_with_nothing_to_refresh_it_says_so(issuer):
    with pytest.raises(CredentialsError, match="no refresh-token to get one with: log in again"):
        await token_of(issuer.kubeconfig(refresh_token=None))
