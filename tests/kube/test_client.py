import asyncio
import gzip
import re
import socket

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.kube.client import Client
from scheduler.kube.connection import Silence
from scheduler.kube.credentials import Credentials
from scheduler.kube.errors import ApiError, CredentialsError, KubeError, NoAnswer, NotLeading, Unreachable
from scheduler.kube.kubeconfig import Cluster, Target, User
from scheduler.kube.pacing import RateLimit
from scheduler.kube.route import proxy_from_environment
from scheduler.objects.meta import Kind, Object
from tests.kube.fake_server import HANG, LOSE_REPLY, RESET, FakeServer, failure, too_many_requests
from tests.kube.proxy import Proxy

THINGS = Kind("example.com/v1", "Thing", "things", Object, optional=True)
PATH = THINGS.path()


def thing(name):
    return {"metadata": {"name": name}}


def in_turn(*fates):
    left = list(fates)
    return lambda call: left.pop(0) if left else None


def client_of(server, **cluster):
    return Client(Credentials(Target(Cluster(server=server, **cluster), User())))


async def scripted(pieces):
    """A server that answers any request with these writes, and then closes."""

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        writer.close()

    listener = await asyncio.start_server(serve, "127.0.0.1", 0)
    return listener, f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"


async def test_a_list_is_read_page_by_page(server):
    for i in range(5):
        server.put("things", thing(f"t{i}"))
    pages = [page async for page in server.client().pages(THINGS, size=2)]
    assert [[THINGS.decode(raw).key for raw in page.items] for page in pages] == [["t0", "t1"], ["t2", "t3"], ["t4"]]


@pytest.mark.parametrize("code", [403, 404])
async def test_an_optional_kind_that_the_server_lacks_lists_as_empty(server, code):
    server.fault = lambda call: failure(code) if call.verb == "list" else None
    assert await server.client().list(THINGS) == []


async def test_an_optional_kind_that_is_served_but_forbidden_is_an_error(server):
    server.custom.add("things")
    server.fault = lambda call: failure(403, "cannot list things") if call.verb == "list" else None
    with pytest.raises(ApiError, match=r"403 Forbidden.*cannot list things"):
        await server.client().list(THINGS)


async def test_a_429_is_waited_out_for_as_long_as_retry_after_says(server):
    server.fault = in_turn(too_many_requests(1))
    now = asyncio.get_running_loop().time
    began = now()
    await server.client().request("POST", PATH, thing("a"))
    assert now() - began >= 0.99
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    ("fate", "error", "definite"),
    [
        (lambda: failure(409), ApiError, True),
        (too_many_requests, ApiError, True),
        (lambda: failure(500), ApiError, False),
        (lambda: failure(504, **{"Retry-After": "1"}), ApiError, False),
        (lambda: RESET, NoAnswer, False),
        (lambda: LOSE_REPLY, NoAnswer, False),
        (lambda: HANG, Silence, False),
    ],
)
async def test_a_failed_write_is_sent_once_and_says_whether_it_may_have_landed(server, fate, error, definite):
    client = server.client()
    await client.get(PATH)
    server.fault = lambda call: fate()
    with pytest.raises(error) as caught:
        await client.request("POST", PATH, thing("a"), patience=0.2 if error is Silence else 30, retries=0)
    assert caught.value.definite is definite
    assert len(server.seen("post")) == 1


async def test_a_read_on_a_connection_that_the_server_closed_is_repeated(server):
    client = server.client()
    await client.get(PATH)
    server.fault = in_turn(RESET)
    assert (await client.get(PATH))["items"] == []


async def test_a_refused_connection_names_the_address_and_is_definite():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{unlistening.getsockname()[1]}"
        with pytest.raises(Unreachable, match=f"{url}: connection refused") as caught:
            await client_of(url).request("POST", PATH, {})
    assert caught.value.definite


async def test_a_fenced_client_asks_again_before_each_try_and_still_reads(server):
    answers = [True, False]
    client = server.client().fenced(lambda: answers.pop(0))
    server.fault = in_turn(too_many_requests())
    with pytest.raises(NotLeading):
        await client.request("POST", PATH, thing("a"))
    assert (await client.get(PATH))["items"] == []


async def test_a_path_cannot_smuggle_a_header(server):
    await server.client().request("GET", f"{PATH}?x=a HTTP/1.1\r\nEvil: é")
    assert "Evil" not in server.calls[0].headers
    assert server.calls[0].query["x"] == "a HTTP/1.1\r\nEvil: é"


async def test_every_attempt_is_reported(server):
    client, codes = server.client(), []
    client.on_response = lambda code, host, method: codes.append((method, code))
    server.fault = in_turn(too_many_requests(), RESET)
    with pytest.raises(NoAnswer):
        await client.request("POST", PATH, thing("a"))
    assert codes == [("POST", "429"), ("POST", "<error>")]


async def test_a_web_page_in_place_of_the_api_server_is_named_as_such(server):
    server.fault = lambda call: web.Response(text="<html>")
    with pytest.raises(KubeError, match="does not answer as a Kubernetes API server"):
        await server.client().list(THINGS)


async def test_the_rate_limit_spaces_out_what_exceeds_the_burst():
    limit, now = RateLimit(qps=100, burst=5), asyncio.get_running_loop().time
    began = now()
    await asyncio.gather(*(limit.wait() for _ in range(15)))
    assert now() - began >= 0.095


async def test_a_body_of_no_stated_length_ends_with_its_connection():
    listener, url = await scripted([b"HTTP/1.0 200 OK\r\n\r\n", b"[1]"])
    async with listener, client_of(url) as client:
        assert await client.get("/") == [1]


@pytest.mark.parametrize("answer", [b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[1]", b"SSH-2.0-OpenSSH\r\n"])
async def test_a_cut_or_garbled_answer_is_no_answer(answer):
    listener, url = await scripted([answer])
    async with listener, client_of(url) as client:
        with pytest.raises(NoAnswer):
            await client.get("/")


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.text("ab\r{", min_size=1).map(str.encode), max_size=6), st.integers(1, 9), st.integers(1, 40))
def test_a_watch_gives_the_same_lines_however_the_stream_is_cut(lines, chunk_size, write_size):
    def cut(data, size):
        return [data[i : i + size] for i in range(0, len(data), size)]

    async def watch():
        body = b"".join(line + b"\n" for line in lines)
        chunks = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*cut(body, chunk_size), b""])
        listener, url = await scripted(
            cut(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks, write_size)
        )
        seen = []
        async with listener, client_of(url) as client:
            await client.watch(THINGS, "1", seen.append, seconds=30, grace=1)
        return seen

    assert asyncio.run(watch()) == lines


def redirect(code, location):
    return web.Response(status=code, headers={"Location": location})


@pytest.mark.parametrize("code", [301, 302, 303, 307, 308])
async def test_a_read_follows_redirects_within_the_server(server, code):
    server.put("things", thing("a"))
    server.fault = in_turn(redirect(code, f"{server.url}/moved/here"), redirect(code, f"..{PATH}?limit=5"))
    assert len((await server.client(token="t").get("/old"))["items"]) == 1
    assert [(call.path, call.query) for call in server.calls[1:]] == [("/moved/here", {}), (PATH, {"limit": "5"})]
    assert server.calls[-1].headers["Authorization"] == "Bearer t"


async def test_a_watch_follows_a_redirect(server):
    server.put("things", thing("a"))
    server.fault = in_turn(redirect(307, f"{PATH}?watch=1&resourceVersion=1&timeoutSeconds=1"))
    await server.client().watch(THINGS, "2", (lines := []).append, seconds=1, grace=30)
    assert len(lines) == 1


async def test_a_redirected_write_keeps_its_body_and_is_fenced_again(server):
    answers = [True, True, True, False]
    client = server.client().fenced(lambda: answers.pop(0))
    server.fault = lambda call: redirect(307, PATH) if call.path == "/old" else None
    await client.request("POST", "/old", thing("a"))
    with pytest.raises(NotLeading):
        await client.request("POST", "/old", thing("b"))
    assert list(server.objects["things"]) == ["a"]


@pytest.mark.parametrize(("code", "definite"), [(301, True), (302, True), (303, False)])
async def test_a_write_does_not_become_a_read(server, code, definite):
    server.fault = in_turn(redirect(code, PATH))
    with pytest.raises(ApiError, match="not followed") as caught:
        await server.client().request("POST", PATH, thing("a"))
    assert (len(server.calls), caught.value.definite) == (1, definite)


@pytest.mark.parametrize(
    "place",
    [
        lambda own, other: other,
        lambda own, other: other.removeprefix("http:"),
        lambda own, other: other.replace("//", own.removeprefix("http:") + "@"),
        lambda own, other: own.replace("127.0.0.1", "localhost"),
        lambda own, other: own.replace("http", "https"),
        lambda own, other: "http://[",
    ],
)
async def test_a_redirect_away_from_the_server_is_named_and_not_followed(server, place):
    async with FakeServer() as other:
        location = place(server.url, other.url) + "/login"
        server.fault = in_turn(redirect(307, f"{location}?state=secret"))
        with pytest.raises(ApiError, match=re.escape(f"redirect to '{location}' is not followed")):
            await server.client(token="t").get(PATH)
        assert (len(server.calls), other.calls) == (1, [])


async def test_redirects_in_a_circle_come_to_an_end(server):
    server.fault = lambda call: redirect(302, PATH)
    with pytest.raises(ApiError, match="answered 302"):
        await server.client().get(PATH)
    assert len(server.calls) == 11


@pytest.mark.parametrize(
    ("proxied", "disabled", "asked"), [(True, False, "gzip"), (True, True, None), (False, False, None)]
)
async def test_gzip_is_asked_for_unless_it_is_disabled_or_the_server_is_on_loopback(server, proxied, disabled, asked):
    async with (
        Proxy("http", server.url) as proxy,
        client_of(server.url, proxy_url=proxy.url if proxied else "", disable_compression=disabled) as client,
    ):
        await client.get(PATH)
    assert server.calls[0].headers.get("Accept-Encoding") == asked


async def test_a_compressed_answer_is_unpacked_and_the_next_one_need_not_be(server):
    numbers, client = list(range(200_000)), server.client()
    server.fault = in_turn(
        web.Response(body=gzip.compress(str(numbers).encode()), headers={"Content-Encoding": "gzip"})
    )
    assert await client.get(PATH) == numbers
    assert (await client.get(PATH))["items"] == []


@pytest.mark.parametrize(
    ("body", "message"), [(gzip.compress(b"[1]", mtime=0)[:-4], "cut short"), (b"[1]", "decompress")]
)
async def test_a_broken_compressed_answer_is_no_answer(server, body, message):
    server.fault = lambda call: web.Response(body=body, headers={"Content-Encoding": "gzip"})
    with pytest.raises(NoAnswer, match=message):
        await server.client().get(PATH)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example.com", "", True),
        ("api.example.com", "other.com, .example.com", False),
        ("api.example.com", "example.com:443", False),
        ("api.example.com", "ample.com", True),
        ("10.96.0.1", "10.96.0.0/12", False),
        ("10.96.0.1", "*", False),
        ("127.0.0.1", "", False),
    ],
)
def test_the_environments_proxy_is_used_as_kubectl_uses_it(host, no_proxy, proxied):
    environ = {"HTTPS_PROXY": "proxy:3128", "no_proxy": no_proxy}
    assert bool(proxy_from_environment("https", host, environ)) is proxied


@pytest.mark.parametrize("url", ["https://", "https://host:port", "ftp://host", "https://a b"])
def test_a_server_that_is_no_https_url_is_refused(url):
    with pytest.raises(CredentialsError, match="the server"):
        client_of(url)
