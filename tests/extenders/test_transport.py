import base64
import ssl

import pytest

from scheduler.extenders import transport
from scheduler.extenders.errors import ExtenderError
from scheduler.sandbox.builders import node, pod
from scheduler.sandbox.certificates import Authority
from tests.extenders.server import HANG_UP


def passing(call):
    return call.passing("a")


async def outcome(drive, section):
    driver = drive(section)
    driver.put(node("a"), pod("p"))
    return await driver.outcome("p")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (HANG_UP, '/ext/filter": EOF'),
        (b"", "cannot be read"),
        (b"<html>", "cannot be read: JSON is malformed"),
        (b"[" * 100_000, "cannot be read"),
        ({"NodeNames": "a"}, "cannot be read: NodeNames: Expected `array | null`, got `str`"),
        (b'{"Error": "\xff"}', "cannot be read"),
        ({"Error": "x" * 300_000}, "is larger than"),
    ],
    ids=range(7),
)
async def test_a_bad_reply_fails_the_pod_unless_the_extender_is_ignorable(drive, serve, monkeypatch, answer, words):
    monkeypatch.setattr(transport, "LARGEST_REPLY", 200_000)
    server = serve(lambda call: answer)
    assert words in await outcome(drive, server.section("filter"))
    assert await outcome(drive, server.section("filter", ignorable=True)) == "a"


async def test_a_call_ends_at_its_timeout(drive, serve):
    server = serve(lambda call: server.released.wait() and {})
    message = await outcome(drive, server.section("filter", httpTimeout="50ms"))
    assert message.startswith(f'Post "{server.url}/filter": context deadline exceeded')


async def test_an_absurd_score_wins_and_does_not_wrap(drive, serve):
    driver = drive(serve(lambda call: [{"Host": "b", "Score": 2**63 - 1}]).section("prioritize", weight=1000))
    driver.put(node("a"), node("b"), pod("p"))
    assert await driver.outcome("p") == "b"


async def test_a_password_in_the_url_is_sent_but_not_shown(drive, serve):
    server = serve(lambda call: 403)
    message = await outcome(drive, server.section("filter", urlPrefix=server.url.replace("//", "//me:hunter2@")))
    assert message == f"failed filter with extender at URL {server.url}/filter, code 403"
    assert server.last_headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert server.last_headers["Content-Type"] == "application/json"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def server_side(authority, *, wants_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue("extender"))
    if wants_certificate:
        context.load_verify_locations(authority.path)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


async def test_the_extenders_certificate_is_verified_as_the_config_says(drive, serve, authority):
    server, trusted = serve(passing, server_side(authority)), {"caFile": str(authority.path)}
    for more in (
        {"tlsConfig": trusted},
        {"tlsConfig": trusted | {"serverName": "localhost"}, "enableHTTPS": True},
        {"tlsConfig": {"insecure": True}},
        {"enableHTTPS": True},
    ):
        assert await outcome(drive, server.section("filter", **more)) == "a"
    for more in ({}, {"tlsConfig": trusted | {"serverName": "another"}, "enableHTTPS": True}):
        assert "its certificate is not trusted" in await outcome(drive, server.section("filter", **more))


async def test_a_client_certificate_comes_from_files_or_data(drive, serve, authority):
    server = serve(passing, server_side(authority, wants_certificate=True))
    paths = dict(zip(("ca", "cert", "key"), (authority.path, *authority.issue("berth")), strict=True))
    files = {f"{part}File": str(path) for part, path in paths.items()}
    data = {f"{part}Data": base64.b64encode(path.read_bytes()).decode() for part, path in paths.items()}
    assert await outcome(drive, server.section("filter", tlsConfig=files)) == "a"
    assert await outcome(drive, server.section("filter", tlsConfig=data)) == "a"
    assert (await outcome(drive, server.section("filter", tlsConfig={"caFile": files["caFile"]}))).startswith("Post")


async def test_rotated_files_are_read_again(drive, serve, authority, tmp_path):
    server = serve(passing, server_side(authority))
    (tmp_path / "old").mkdir()
    mounted = Authority(tmp_path / "old").path
    driver = drive(server.section("filter", tlsConfig={"caFile": str(mounted)}))
    driver.put(node("a"), pod("p"))
    assert "not trusted" in await driver.outcome("p")
    mounted.write_bytes(authority.path.read_bytes())
    driver.put(pod("q"))
    assert await driver.outcome("q") == "a"


@pytest.mark.parametrize(("content", "words"), [("", "is empty"), ("words", "no PEM certificate")])
async def test_an_unusable_authority_is_refused_at_the_start(drive, serve, authority, content, words):
    server = serve(passing, server_side(authority))
    authority.path.write_text(content)
    with pytest.raises(ExtenderError, match=words):
        drive(server.section("filter", enableHTTPS=True, tlsConfig={"caFile": str(authority.path)}))
