import pytest

from scheduler.serve import access
from scheduler.serve.access import Gate, Refused, ReviewFailed


class Reviews:
    """An API server that knows the token "good", whose user may get /metrics."""

    def __init__(self):
        self.asked = []
        self.allowed = {("alice", "get", "/metrics")}
        self.down = False
        self.now = 0.0

    async def create(self, path, body):
        self.asked.append(body["kind"])
        if self.down:
            raise OSError("connection refused")
        spec = body["spec"]
        if body["kind"] == "TokenReview":
            return {"status": {"authenticated": True, "user": {"username": "alice"}} if spec["token"] == "good" else {}}
        wanted = spec["nonResourceAttributes"]
        return {"status": {"allowed": (spec["user"], wanted["verb"], wanted["path"]) in self.allowed}}


@pytest.fixture
def api():
    return Reviews()


@pytest.fixture
def gate(api):
    return Gate(api, api, ["/healthz", "/public/*"], lambda: api.now)


async def code(gate, path, token=None, method="GET"):
    try:
        await gate.admit(method, path, f"Bearer {token}" if token else "", None)
    except Refused as refusal:
        return refusal.code
    return 200


@pytest.mark.parametrize(
    ("path", "token", "method", "expected"),
    [
        ("/healthz", None, "GET", 200),
        ("/healthz/ping", None, "GET", 403),
        ("/public/any", None, "GET", 200),
        ("/healthz", "bad", "GET", 401),
        ("/metrics", None, "GET", 403),
        ("/metrics", "güt", "GET", 401),
        ("/metrics", "good", "GET", 200),
        ("/metrics", "good", "PUT", 403),
        ("/configz", "good", "GET", 403),
    ],
)
async def test_a_request_gets_the_api_servers_verdict(gate, path, token, method, expected):
    assert await code(gate, path, token, method) == expected


async def test_a_verdict_is_kept_briefly_so_a_revoked_right_soon_ends(api, gate):
    assert await code(gate, "/metrics", "good") == 200
    api.allowed.clear()
    assert await code(gate, "/metrics", "good") == 200
    assert api.asked == ["TokenReview", "SubjectAccessReview"]
    api.now += access.CACHE_SECONDS
    assert await code(gate, "/metrics", "good") == 403


async def test_ever_new_tokens_push_the_oldest_out(api, gate):
    for number in range(access.CACHE_ENTRIES + 1):
        await code(gate, "/metrics", f"token-{number}")
    api.asked.clear()
    await code(gate, "/metrics", "token-1")
    await code(gate, "/metrics", "token-0")
    assert api.asked == ["TokenReview"]


async def test_without_the_api_server_only_the_open_paths_answer_and_nothing_is_remembered(api, gate):
    api.down = True
    assert await code(gate, "/healthz", "good") == 200
    with pytest.raises(ReviewFailed, match="TokenReview: connection refused"):
        await code(gate, "/metrics", "good")
    api.down = False
    assert await code(gate, "/metrics", "good") == 200
