import json
import os

import pytest
import yaml

from scheduler.kube.client import Client
from scheduler.kube.credentials import REREAD_SECONDS, Credentials
from scheduler.kube.errors import ApiError, CredentialsError
from scheduler.kube.kubeconfig import Cluster, Target, User, find_target
from tests.kube.fake_server import failure


def kubeconfig(name="a", server="https://a.example", **user):
    return {
        "current-context": name,
        "preferences": None,
        "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority": "ca.crt"}}],
        "users": [{"name": name, "user": user or None}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"ns-{name}"}}],
    }


def saved(path, document):
    path.write_text(yaml.safe_dump(document))
    return path


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def credentials(clock=None, server="https://a.example", **user):
    return Credentials(Target(Cluster(server=server, insecure_skip_tls_verify=True), User(**user)), clock or Clock())


@pytest.mark.parametrize(
    "save",
    [
        lambda document: yaml.safe_dump(document).encode(),
        lambda document: yaml.safe_dump(document).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda document: yaml.safe_dump(document).encode("utf-16"),
        lambda document: json.dumps(document, indent="\t").encode(),
        lambda document: f"current-context: replaced below\n{yaml.safe_dump(document)}".encode(),
    ],
)
def test_a_kubeconfig_reads_the_same_however_it_was_saved(tmp_path, save):
    (tmp_path / "config").write_bytes(save(kubeconfig(token="t")))
    cluster = Cluster(server="https://a.example", certificate_authority=str(tmp_path / "ca.crt"))
    assert find_target(tmp_path / "config") == Target(cluster, User(token="t"), "ns-a")


def test_in_a_list_of_kubeconfigs_the_first_to_have_a_name_wins(tmp_path):
    files = [
        tmp_path / "missing",
        saved(tmp_path / "1", kubeconfig("a")),
        saved(tmp_path / "2", kubeconfig("a", "https://shadowed.example")),
        saved(tmp_path / "3", kubeconfig("b", "https://b.example")),
    ]
    environ = {"KUBECONFIG": os.pathsep.join(map(str, files))}
    assert find_target(environ=environ).cluster.server == "https://a.example"
    assert find_target(context="b", environ=environ).cluster.server == "https://b.example"


def test_in_a_pod_the_service_account_is_used(tmp_path):
    (tmp_path / "token").write_text("t")
    (tmp_path / "namespace").write_text("berth\n")
    environ = {"KUBERNETES_SERVICE_HOST": "fd00::1", "KUBERNETES_SERVICE_PORT": "443"}
    target = find_target(environ=environ, service_account=tmp_path)
    assert (target.cluster.server, target.namespace) == ("https://[fd00::1]:443", "berth")
    assert target.user.token_file == str(tmp_path / "token")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a: 1\nb: [", "config: line 2: not valid YAML"),
        ("a: 1\n---\nb: 2", "holds several documents"),
        pytest.param("[" * 200 + "]" * 200, "nested deeper than the limit", id="deep"),
        ("- 1", "is not a kubeconfig"),
        ("kind: Pod", "sets no current-context"),
        (yaml.safe_dump({**kubeconfig(), "current-context": "b"}), r"no context named 'b' \(it has: a\)"),
        (yaml.safe_dump(kubeconfig(server="")), "has no server"),
    ],
)
def test_a_bad_kubeconfig_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=message):
        find_target(tmp_path / "config")


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    (tmp_path / "config").write_text("users:\n- user: {token: 'hunter2}\n")
    with pytest.raises(CredentialsError, match="not valid YAML") as caught:
        find_target(tmp_path / "config")
    assert "hunter2" not in str(caught.value)


def test_having_no_cluster_at_all_says_what_to_do():
    with pytest.raises(CredentialsError, match="give --kubeconfig"):
        find_target(environ={})


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"token": "a\r\nEvil: b"}, "line break"),
        ({"token_file": "/no/such/token"}, "cannot read the token file /no/such/token"),
        ({"client_certificate_data": "AAAA", "client_key_data": "AAAA"}, "not a matching PEM pair"),
        ({"client_certificate_data": "A"}, "not base64"),
    ],
)
async def test_a_bad_credential_is_refused_with_the_cause(user, message):
    with pytest.raises(CredentialsError, match=message):
        await credentials(**user).identity()


async def test_a_token_file_is_read_again_and_outlives_a_failed_read(tmp_path):
    clock, token = Clock(), tmp_path / "token"
    source = credentials(clock, token_file=str(token))
    token.write_text("old\n")
    first = await source.identity()
    token.write_text("new\n")
    clock.now += REREAD_SECONDS
    second = await source.identity()
    token.unlink()
    clock.now += REREAD_SECONDS
    assert (first.headers, second.headers) == (b"Authorization: Bearer old\r\n", b"Authorization: Bearer new\r\n")
    assert first.tls is second.tls
    assert await source.identity() == second


async def test_a_token_file_is_utf_8(tmp_path):
    token = tmp_path / "token"
    token.write_bytes("café\r\n".encode("utf-8-sig"))
    assert (await credentials(token_file=str(token)).identity()).headers == "Authorization: Bearer café\r\n".encode()
    token.write_bytes("café".encode("cp1252"))
    with pytest.raises(CredentialsError, match=f"the token file {token} is not text in UTF-8"):
        await credentials(token_file=str(token)).identity()


async def test_a_401_makes_the_client_look_for_a_new_token_once(server, tmp_path):
    clock, token = Clock(), tmp_path / "token"
    token.write_text("old")
    server.fault = lambda call: None if call.headers["Authorization"] == "Bearer new" else failure(401)
    async with Client(credentials(clock, server.url, token_file=str(token))) as client:
        with pytest.raises(ApiError, match="rejected the credentials"):
            await client.get("/api/v1/pods")
        token.write_text("new")
        clock.now += 2
        await client.get("/api/v1/pods")
    assert [call.headers["Authorization"] for call in server.calls] == ["Bearer old", "Bearer old", "Bearer new"]


async def test_impersonation_is_passed_on():
    identity = await credentials(token="t", as_user="jo", as_groups=["a", "b"]).identity()
    assert identity.headers.endswith(b"Impersonate-User: jo\r\nImpersonate-Group: a\r\nImpersonate-Group: b\r\n")


async def test_another_auth_provider_gives_its_token():
    identity = await credentials(auth_provider={"name": "gcp", "config": {"access-token": "t"}}).identity()
    assert identity.headers == b"Authorization: Bearer t\r\n"
