import asyncio

import pytest
import uvloop

from scheduler.kube.errors import CredentialsError, Unreachable
from scheduler.sandbox.certificates import Authority
from tests.kube.fake_server import FakeServer
from tests.kube.proxy import Proxy, serving
from tests.kube.test_client import PATH, client_of, scripted

SCHEMES = ["http", "https", "socks5"]


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize(("secure", "host", "login"), [(True, "localhost", "me:p@ss"), (False, "127.0.0.1", "")])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_requests_go_through_the_kubeconfigs_proxy(authority, scheme, secure, host, login, run):
    async def check():
        async with (
            FakeServer(serving(authority) if secure else None) as server,
            Proxy(scheme, server.url, authority, login) as proxy,
        ):
            url = server.url.replace("127.0.0.1", host)
            proxy_url = proxy.url.replace("//", "//me:p%40ss@" if login else "//")
            async with client_of(url, proxy_url=proxy_url, certificate_authority=str(authority.path)) as client:
                await client.request("POST", PATH, {"metadata": {"name": "a"}, "data": "x" * 500_000})
                assert len((await client.get(PATH))["items"][0]["data"]) == 500_000
            assert proxy.asked == [url.partition("//")[2]]
            assert "Proxy-Authorization" not in server.calls[0].headers

    run(check())


@pytest.mark.parametrize(
    ("scheme", "login", "message"),
    [
        ("http", "me:hunter2@", "answered '407 Who Are You'"),
        ("socks5", "me:hunter2@", "rejected the name or password"),
        ("socks5", "", "wants a login"),
    ],
)
async def test_a_proxys_refusal_is_named_without_the_password(server, scheme, login, message):
    async with Proxy(scheme, server.url, login="me:right") as proxy:
        with pytest.raises(Unreachable, match=f"through the proxy 127.0.0.1: the proxy {message}") as caught:
            await client_of(server.url, proxy_url=proxy.url.replace("//", f"//{login}")).get(PATH)
    assert "hunter2" not in str(caught.value)


async def test_a_proxy_may_have_a_certificate_from_the_systems_roots_and_no_other(server, authority, monkeypatch):
    async with Proxy("https", server.url, authority) as proxy:
        with pytest.raises(Unreachable, match="the proxy's certificate is not trusted"):
            await client_of(server.url, proxy_url=proxy.url).get(PATH)
        assert proxy.asked == []
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.path))
        async with client_of(server.url, proxy_url=proxy.url) as client:
            assert (await client.get(PATH))["items"] == []


@pytest.mark.parametrize("scheme", SCHEMES)
async def test_the_server_behind_a_proxy_must_have_its_name(authority, scheme):
    async with FakeServer(serving(authority)) as server, Proxy(scheme, server.url, authority) as proxy:
        cluster = {"proxy_url": proxy.url, "certificate_authority": str(authority.path), "tls_server_name": "other"}
        with pytest.raises(CredentialsError, match=r"the certificate of the API server .* is not trusted"):
            await client_of(server.url, **cluster).get(PATH)
    assert server.calls == []


async def test_what_is_no_proxy_is_named_as_such(server):
    listener, url = await scripted([b"hello"])
    async with listener:
        with pytest.raises(Unreachable, match="does not answer as a proxy for http"):
            await client_of(server.url, proxy_url=url).get(PATH)
    with pytest.raises(CredentialsError, match="uses socks4, and must use http or https or socks5"):
        client_of(server.url, proxy_url=url.replace("http", "socks4"))
