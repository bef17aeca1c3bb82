"""Why a request failed, in words for the user, and whether it may have taken effect all the same."""

from __future__ import annotations

import msgspec


class KubeError(Exception):
    """The text names the cause and is fit to show as it is."""

    definite = True
    """The request had no effect. When false it may have had one, or may still come to."""

    retry_after = 0.0
    """How many seconds the server asked to be left alone for."""

    @property
    def transient(self) -> bool:
        """Whether the same request may fare better later."""
        return True


class CredentialsError(KubeError):
    """The kubeconfig or a credential cannot be read, or the two sides do not trust each other's certificates."""


class Unreachable(KubeError):
    """No connection could be made, so nothing was sent."""


class NoAnswer(KubeError):
    """The request was sent, and then the connection broke or went silent."""

    definite = False


class NotLeading(KubeError):
    """A write was held back because this process is not sure of holding the Lease."""

    @property
    def transient(self) -> bool:
        return False


class ReadOnly(KubeError):
    """A write was held back because this process is never to write."""

    @property
    def transient(self) -> bool:
        return False


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


class ApiError(KubeError):
    """The API server, or something in front of it, answered with a failure."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        self.status, self.message, self.reason = status, message, reason
        # A 5xx may come from a proxy or a timeout while the write goes through behind it. A 303 follows a write.
        self.definite = status < 500 and status != 303
        super().__init__(self._text())

    @classmethod
    def from_body(cls, status: int, body: bytes) -> ApiError:
        """`status` is 0 for an error inside a watch, which carries its own code."""
        try:
            found = msgspec.json.decode(body, type=_Status)
        except ValueError:
            found = _Status(message=" ".join(body[:300].decode(errors="replace").split()))
        return cls(status or found.code or 500, found.message, found.reason)

    @property
    def transient(self) -> bool:
        return self.status >= 500 or self.status in (401, 408, 429)

    def _text(self) -> str:
        if self.status == 401:
            return "the API server rejected the credentials (401 Unauthorized): the token or certificate is wrong or has expired"  # noqa: E501
        if self.status == 403:
            return f"the API server denied the request (403 Forbidden): {self.message}"
        if self.status >= 500 or self.status == 429 or not self.reason:
            return f"the API server answered {self.status}: {self.message or 'no reason given'}"
        return self.message
