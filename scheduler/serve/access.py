"""Who a caller is and what they may do, as the API server judges it."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from scheduler.serve.subject import Reviewer

CACHE_SECONDS = 10.0
CACHE_ENTRIES = 1024
REVIEW_SECONDS = 10.0
REVIEWS_AT_ONCE = 4

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class User:
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()


ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))


class Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class ReviewFailed(Exception):
    """The API server gave no verdict. It is never cached and never lets anyone in."""


class _Cache(Generic[_Answer]):
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._entries: dict[Hashable, tuple[float, _Answer]] = {}

    def get(self, key: Hashable) -> _Answer | None:
        expiry, answer = self._entries.get(key, (0.0, None))
        return answer if self._clock() < expiry else None

    def put(self, key: Hashable, answer: _Answer) -> _Answer:
        self._entries.pop(key, None)
        if len(self._entries) >= CACHE_ENTRIES:
            del self._entries[next(iter(self._entries))]
        self._entries[key] = self._clock() + CACHE_SECONDS, answer
        return answer


class Gate:
    def __init__(
        self,
        authenticator: Reviewer,
        authorizer: Reviewer,
        open_paths: Sequence[str],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._authenticator = authenticator
        self._authorizer = authorizer
        self._open_paths = ["/" + path.removeprefix("/") for path in open_paths]
        self._users = _Cache[User](clock)
        self._verdicts = _Cache[bool](clock)
        # Strangers can cause reviews at will, and must not be able to flood the API server with them.
        self._slots = asyncio.Semaphore(REVIEWS_AT_ONCE)

    async def admit(self, method: str, path: str, authorization: str, certificate: Mapping[str, Any] | None) -> None:
        """Raises Refused or ReviewFailed unless the request may go on."""
        is_open = any(path == each or (each[-1] == "*" and path.startswith(each[:-1])) for each in self._open_paths)
        try:
            user = _certificate_user(certificate) or await self._token_user(authorization)
        except ReviewFailed:
            if is_open:  # Health must not depend on the API server.
                return
            raise
        verb = method.lower()
        if not (is_open or "system:masters" in user.groups or await self._allowed(user, verb, path)):
            raise Refused(403, f'forbidden: User "{user.name}" cannot {verb} path "{path}"')

    async def _token_user(self, authorization: str) -> User:
        scheme, _, token = authorization.strip().partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            return ANONYMOUS
        if not token.isascii():
            raise Refused(401, "Unauthorized")
        key = hashlib.sha256(token.encode()).digest()
        user = self._users.get(key)
        if user is None:
            status = await self._review(self._authenticator, "authentication", "TokenReview", {"token": token})
            user = self._users.put(key, _reviewed_user(status))
        if user is ANONYMOUS:
            raise Refused(401, "Unauthorized")
        return user

    async def _allowed(self, user: User, verb: str, path: str) -> bool:
        key = user, verb, path
        verdict = self._verdicts.get(key)
        if verdict is None:
            spec = {
                "user": user.name,
                "uid": user.uid,
                "groups": list(user.groups),
                "extra": {name: list(values) for name, values in user.extra},
                "nonResourceAttributes": {"path": path, "verb": verb},
            }
            status = await self._review(self._authorizer, "authorization", "SubjectAccessReview", spec)
            verdict = self._verdicts.put(key, status.get("allowed") is True)
        return verdict

    async def _review(self, api: Reviewer, group: str, kind: str, spec: Mapping[str, Any]) -> Mapping[str, Any]:
        version = f"{group}.k8s.io/v1"
        try:
            async with asyncio.timeout(REVIEW_SECONDS), self._slots:
                body = {"apiVersion": version, "kind": kind, "spec": spec}
                answer = await api.create(f"/apis/{version}/{kind.lower()}s", body)
        except Exception as error:
            raise ReviewFailed(f"cannot create a {kind}: {str(error) or 'no answer in time'}") from error
        return answer.get("status") or {}


def _reviewed_user(status: Mapping[str, Any]) -> User:
    user = status.get("user") or {}
    if status.get("authenticated") is not True or not user.get("username"):
        return ANONYMOUS
    extra = tuple((name, tuple(values)) for name, values in (user.get("extra") or {}).items())
    return User(user["username"], tuple(user.get("groups") or ()), user.get("uid", ""), extra)


def _certificate_user(certificate: Mapping[str, Any] | None) -> User | None:
    """The handshake has verified the certificate against --client-ca-file."""
    subject = [attribute for part in (certificate or {}).get("subject", ()) for attribute in part]
    name = dict(subject).get("commonName")
    if not name:
        return None
    return User(name, (*(value for key, value in subject if key == "organizationName"), "system:authenticated"))
