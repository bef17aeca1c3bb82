"""The kubeconfig's `oidc` auth provider: its ID token, refreshed at the issuer and saved for kubectl to find."""

from __future__ import annotations

import base64
import logging
import math
import os
import ssl
import threading
import time
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote_plus, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener

import msgspec

from scheduler.kube.kubeconfig import Origin
from scheduler.kube.route import failure_cause, proxy_from_environment
from scheduler.kube.saved_tokens import save_tokens, saved_tokens

_EARLY_SECONDS = 10.0  # The API server's clock may be ahead.
_PATIENCE_SECONDS = 15.0
_LARGEST_ANSWER = 1 << 20
_refreshing = threading.Lock()
"""A refresh token may be good for one use, and several clients of this process may share a user."""


class _Claims(msgspec.Struct):
    exp: float = math.inf


class _Discovery(msgspec.Struct):
    token_endpoint: str = ""


class _Grant(msgspec.Struct):
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None
    error_description: str | None = None


def id_token(config: dict[str, Any], origin: Origin | None, tls: ssl.SSLContext) -> tuple[str, float]:
    """With the seconds that it is good for. `config` is kept up to date. Blocks, and raises ValueError."""
    with _refreshing:
        # kubectl may have refreshed meanwhile, and so spent the refresh token that is known here.
        if origin and (saved := saved_tokens(origin, config)) and _expiry(saved) >= _expiry(config):
            config.update(saved)
        if _expiry(config) - _EARLY_SECONDS <= time.time():
            config.update(fresh := _refreshed(config, tls))
            try:
                if origin:
                    save_tokens(origin, config, fresh)
            except ValueError as error:
                # Not an error, or a kubeconfig from a Secret would not work. This logger writes to standard error.
                logging.getLogger(__name__).warning("the new OIDC tokens are kept in memory only: %s", error)
        return config["id-token"], _expiry(config) - _EARLY_SECONDS - time.time()


def _expiry(config: dict[str, Any]) -> float:
    try:
        _, claims, _ = str(config.get("id-token")).split(".")
        return msgspec.json.decode(base64.urlsafe_b64decode(claims + "=="), type=_Claims).exp
    except ValueError:
        return -math.inf


def _refreshed(config: dict[str, Any], tls: ssl.SSLContext) -> dict[str, str]:
    for field in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(field):
            raise ValueError(f"there is no valid id-token, and no {field} to get one with: log in again")
    url = f"{str(config['idp-issuer-url']).rstrip('/')}/.well-known/openid-configuration"
    status, body = _fetch(Request(_secure(url)), tls)
    if status != 200:
        raise ValueError(f"{url} answered {status}")
    try:
        endpoint = msgspec.json.decode(body, type=_Discovery).token_endpoint
    except ValueError:
        endpoint = ""
    if not endpoint:
        raise ValueError(f"{url} names no token_endpoint")
    grant = _redeem(_secure(endpoint), config, tls)
    if not grant.id_token:
        raise ValueError(f"{endpoint} gave no id_token: log in again, with the scope openid")
    return {"id-token": grant.id_token, "refresh-token": grant.refresh_token or config["refresh-token"]}


def _redeem(endpoint: str, config: dict[str, Any], tls: ssl.SSLContext) -> _Grant:
    """A provider wants its client named either in a header or in the form, and need not say which."""
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client = {"client_id": str(config["client-id"]), "client_secret": str(config.get("client-secret") or "")}
    login = base64.b64encode(":".join(map(quote_plus, client.values())).encode()).decode()
    in_form = form | {name: value for name, value in client.items() if value}
    for fields, headers in (form, {"Authorization": f"Basic {login}"}), (in_form, {}):
        status, body = _fetch(Request(endpoint, urlencode(fields).encode(), headers), tls)
        try:
            grant = msgspec.json.decode(body, type=_Grant)
        except ValueError:
            grant = _Grant()
        if status == 200 and not grant.error:
            return grant
    why = ": ".join(filter(None, (grant.error, grant.error_description)))[:300]
    raise ValueError(f"{endpoint} answered {status} to the refresh-token" + (f" ({why!r})" if why else ""))


def _secure(url: str) -> str:
    if not url.startswith("https://") or not url.isprintable():
        raise ValueError(f"{url!r} is not an https URL")
    return url


class _Redirects(HTTPRedirectHandler):
    """Discovery may move, within TLS. A request with secrets goes only where discovery said."""

    def redirect_request(self, req: Request, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Request | None:
        return None if req.data else Request(_secure(newurl))


def _fetch(request: Request, tls: ssl.SSLContext) -> tuple[int, bytes]:
    proxy = proxy_from_environment("https", urlsplit(request.full_url).hostname or "", os.environ)
    opener = build_opener(ProxyHandler({"https": proxy} if proxy else {}), HTTPSHandler(context=tls), _Redirects)
    opener.addheaders = [("User-Agent", "berth"), ("Accept", "application/json")]
    try:
        try:
            response = opener.open(request, timeout=_PATIENCE_SECONDS)
        except HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read(_LARGEST_ANSWER)
    except (OSError, HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) and isinstance(error.reason, Exception) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise ValueError(
                f"the certificate of {request.full_url} is not trusted ({cause.verify_message}): "
                "check idp-certificate-authority in the kubeconfig"
            ) from error
        raise ValueError(f"cannot reach {request.full_url}: {failure_cause(cause)}") from error
