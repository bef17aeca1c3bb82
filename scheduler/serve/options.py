"""The flags of the two ports and of the audit log."""

from __future__ import annotations

import functools
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

HEALTH_PATHS = ("/healthz", "/readyz", "/livez")


class ObserveError(Exception):
    """A port or the audit log cannot be set up. The message names the cause and is meant for the user."""


@dataclass(frozen=True, kw_only=True)
class ObserveOptions:
    """One field for each flag. Unlike the flag, `secure_port` is off here unless it is given."""

    secure_port: int = 0
    metrics_port: int = 0
    bind_address: str = "0.0.0.0"
    cert_dir: str | None = None
    tls_cert_file: str | None = None
    tls_private_key_file: str | None = None
    tls_min_version: str = "VersionTLS12"
    tls_cipher_suites: tuple[str, ...] = ()
    client_ca_file: str | None = None
    authentication_kubeconfig: str | None = None
    authorization_kubeconfig: str | None = None
    authorization_always_allow_paths: tuple[str, ...] = HEALTH_PATHS
    audit_log_path: str | None = None
    audit_log_maxage: int = 0
    audit_log_maxbackup: int = 10
    audit_log_maxsize: int = 100
    audit_policy_file: str | None = None


_SECURE_PORT_FLAGS = [f.name for f in fields(ObserveOptions) if f.name.startswith(("cert_", "tls_", "client_", "auth"))]
_AUDIT_FLAGS = ("audit_log_maxage", "audit_log_maxbackup", "audit_log_maxsize", "audit_policy_file")
_DEFAULTS = ObserveOptions()


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _address(_context: click.Context, _parameter: click.Parameter, value: str) -> str:
    try:
        return str(ipaddress.ip_address(value or "0.0.0.0"))
    except ValueError:
        raise click.BadParameter(f"{value!r} is not an IP address") from None


def _comma_separated(_context: click.Context, _parameter: click.Parameter, value: str | None) -> tuple[str, ...]:
    return tuple(item.strip() for item in (value or "").split(",") if item.strip())


def _option(field: str, text: str, **settings: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    settings.setdefault("default", getattr(_DEFAULTS, field))
    return click.option(_flag(field), help=text, show_default=bool(settings["default"]), **settings)


_PORT = {"type": click.IntRange(0, 65535), "metavar": "PORT"}
_FILE = {"type": click.Path(exists=True, dir_okay=False)}
_COUNT = {"type": click.IntRange(0), "metavar": "N"}
_LIST = {"callback": _comma_separated, "metavar": "A,B"}
_OPTIONS = (
    _option("secure_port", "HTTPS port for health, metrics and debugging. 0 is off.", default=10259, **_PORT),
    _option("metrics_port", "Plain HTTP port, open to all, for metrics and health only. Off unless given.", **_PORT),
    _option("bind_address", "Address of both ports.", callback=_address, metavar="IP"),
    _option("cert_dir", "Keep the self-signed certificate here, not in memory.", type=click.Path(file_okay=False)),
    _option("tls_cert_file", "Serving certificate, followed by its chain. Read again when it changes.", **_FILE),
    _option("tls_private_key_file", "Key of --tls-cert-file.", **_FILE),
    _option("tls_min_version", "Oldest TLS version.", type=click.Choice(["VersionTLS12", "VersionTLS13"])),
    _option("tls_cipher_suites", "TLS 1.2 cipher suites, by their IANA names.", default=None, **_LIST),
    _option("client_ca_file", "Accept client certificates that these authorities signed.", **_FILE),
    _option("authentication_kubeconfig", "Credentials for TokenReviews, if not the scheduler's own.", **_FILE),
    _option("authorization_kubeconfig", "Credentials for SubjectAccessReviews, if not the scheduler's own.", **_FILE),
    _option(
        "authorization_always_allow_paths",
        "Paths of the secure port that need no rights. A final * matches a prefix.",
        default=",".join(HEALTH_PATHS),
        **_LIST,
    ),
    _option("audit_log_path", "Write each decision here as a line of JSON. - is standard output.", metavar="FILE"),
    _option("audit_log_maxage", "Days to keep rotated audit logs. 0 is no limit.", **_COUNT),
    _option("audit_log_maxbackup", "Rotated audit logs to keep. 0 is no limit.", **_COUNT),
    _option("audit_log_maxsize", "MiB at which the audit log is rotated. 0 is never.", **_COUNT),
    _option("audit_policy_file", "An audit.k8s.io/v1 Policy that picks the level by namespace.", **_FILE),
)


def observe_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the flags to a click command, which receives them as one argument, `observe: ObserveOptions`."""

    @functools.wraps(command)
    def with_options(*args: Any, **values: Any) -> Any:
        options = ObserveOptions(**{field.name: values.pop(field.name) for field in fields(ObserveOptions)})
        _refuse_contradictions(options)
        for warning in _without_effect(options):
            click.echo(f"warning: {warning}", err=True)
        return command(*args, observe=options, **values)

    decorated: Callable[..., Any] = with_options
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _refuse_contradictions(options: ObserveOptions) -> None:
    if bool(options.tls_cert_file) != bool(options.tls_private_key_file):
        raise click.ClickException("--tls-cert-file and --tls-private-key-file must be given together")
    if options.secure_port and options.secure_port == options.metrics_port:
        raise click.ClickException(f"--secure-port and --metrics-port are both {options.secure_port}")


def _without_effect(options: ObserveOptions) -> list[str]:
    cases = (
        (not options.secure_port, _SECURE_PORT_FLAGS, "with --secure-port=0"),
        (not options.secure_port and not options.metrics_port, ("bind_address",), "with both ports off"),
        (bool(options.tls_cert_file), ("cert_dir",), "with --tls-cert-file"),
        (options.tls_min_version == "VersionTLS13", ("tls_cipher_suites",), "with TLS 1.3"),
        (not options.audit_log_path, _AUDIT_FLAGS, "without --audit-log-path"),
        (options.audit_log_path == "-", _AUDIT_FLAGS[:3], "on standard output"),
    )
    return [
        f"{_flag(field)} has no effect {why}"
        for applies, names, why in cases
        for field in names
        if applies and getattr(options, field) != getattr(_DEFAULTS, field)
    ]
