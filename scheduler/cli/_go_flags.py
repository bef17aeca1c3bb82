"""Reads a command line that was written for kube-scheduler, and says so of every flag that does nothing here."""

from __future__ import annotations

from typing import Any

import click

from scheduler.formats.durations import parse_duration

_TO_STDERR = "the log always goes to standard error"
_REMOVED = {
    "scheduler-name": "set profiles[0].schedulerName in the file of --config",
    "address": "use --bind-address",
    "port": "use --secure-port, or --metrics-port for plain HTTP",
    "lock-object-name": "use --leader-elect-resource-name",
    "lock-object-namespace": "use --leader-elect-resource-namespace",
    "hard-pod-affinity-symmetric-weight": "set InterPodAffinity's hardPodAffinityWeight in the file of --config",
    **dict.fromkeys(
        ("policy-config-file", "policy-configmap", "policy-configmap-namespace", "use-legacy-policy-config"),
        "write a KubeSchedulerConfiguration and pass it with --config",
    ),
    "algorithm-provider": "choose plugins in the file of --config",
    **dict.fromkeys(
        ("logtostderr", "alsologtostderr", "log-dir", "log-file", "log-file-max-size", "stderrthreshold"), _TO_STDERR
    ),
}

_NO_FRONT_PROXY = "the secure port takes tokens and client certificates, not a front proxy's headers"
_NO_LOOKUP = "Berth does not read the ConfigMap extension-apiserver-authentication"
_SHORT_CACHES = "reviews are always cached for a few seconds"
_HTTP_1 = "the secure port speaks HTTP/1.1"
_ALL_METRICS = "every metric is always served"
_UNBUFFERED = "each line goes to standard error at once"
_IDLE_SWITCHES = {
    "contention-profiling": "Berth schedules in one thread",
    "authentication-skip-lookup": _NO_LOOKUP,
    "authentication-tolerate-lookup-failure": _NO_LOOKUP,
    "disable-http2-serving": _HTTP_1,
    "permit-address-sharing": "the port's socket options are fixed",
    "permit-port-sharing": "the port's socket options are fixed",
    "log-json-split-stream": _TO_STDERR,
    "log-text-split-stream": _TO_STDERR,
}
_IDLE_WITH_VALUE = {
    "kube-api-content-type": "Berth always speaks JSON",
    "vmodule": "-v sets the verbosity of everything",
    "emulated-version": "use --feature-gates",
    "tls-sni-cert-key": "the secure port has one certificate",
    "http2-max-streams-per-connection": _HTTP_1,
    **{
        f"requestheader-{name}": _NO_FRONT_PROXY
        for name in (
            "allowed-names",
            "client-ca-file",
            "extra-headers-prefix",
            "group-headers",
            "uid-headers",
            "username-headers",
        )
    },
    "authentication-token-webhook-cache-ttl": _SHORT_CACHES,
    "authorization-webhook-cache-authorized-ttl": _SHORT_CACHES,
    "authorization-webhook-cache-unauthorized-ttl": _SHORT_CACHES,
    **dict.fromkeys(("log-flush-frequency", "log-json-info-buffer-size", "log-text-info-buffer-size"), _UNBUFFERED),
    **dict.fromkeys(
        ("allow-metric-labels", "allow-metric-labels-manifest", "disabled-metrics", "show-hidden-metrics-for-version"),
        _ALL_METRICS,
    ),
}

SWITCH: dict[str, Any] = {"type": click.BOOL, "is_flag": False, "flag_value": True, "metavar": "[=BOOL]"}
"""For an option that is written `--name` or `--name=false`."""


class Duration(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            seconds = parse_duration(value) if isinstance(value, str) else float(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if seconds <= 0:
            self.fail(f"must be more than 0s, not {value}", param, ctx)
        return seconds


class GoStyleCommand(click.Command):
    """Takes `--leader_elect` and `-v=2`, and exits with 1 on a bad flag. Warnings are left in `ctx.meta`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        kept: list[str] = []
        warnings = ctx.meta["flag_warnings"] = []
        words = iter(args)
        for word in words:
            flag, equals, value = word.partition("=")
            name = flag[2:].replace("_", "-") if flag.startswith("--") else ""
            if name in _REMOVED:
                raise click.ClickException(f"--{name} was removed from kube-scheduler: {_REMOVED[name]}")
            if why := _IDLE_SWITCHES.get(name) or _IDLE_WITH_VALUE.get(name):
                warnings.append(f"--{name} has no effect: {why}")
                if name in _IDLE_WITH_VALUE and not equals:
                    next(words, None)
            elif name or (flag == "-v" and equals):
                kept.append(f"--{name or 'v'}{equals}{value}")
            else:
                kept.append(word)
        try:
            return super().parse_args(ctx, kept)
        except click.UsageError as error:
            raise click.ClickException(error.format_message()) from None
