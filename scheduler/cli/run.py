"""`berth run`."""

from __future__ import annotations

import gc
import os
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from scheduler.cli._go_flags import SWITCH, Duration, GoStyleCommand
from scheduler.cli._options import ConfigOptions, config_options
from scheduler.cli._version_option import parse_minor
from scheduler.formats.names import subdomain_problem
from scheduler.serve import ObserveOptions, observe_options

if TYPE_CHECKING:
    from scheduler.config.load import Config
    from scheduler.framework.gates import Gates
    from scheduler.plugins.loading import Registry

_FILE: dict[str, Any] = {"type": click.Path(path_type=Path, readable=False), "metavar": "FILE"}
_ELECTION = ("lease_duration", "renew_deadline", "retry_period", "resource_lock", "resource_name", "resource_namespace")


@click.command(cls=GoStyleCommand)
@config_options
@click.option("--kubeconfig", help="Else that of --config, $KUBECONFIG, ~/.kube/config, or the Pod's own.", **_FILE)
@click.option("--context", metavar="NAME", help="The kubeconfig's context, if not its current one.")
@click.option("--master", metavar="URL", help="The API server, if not the kubeconfig's.")
@click.option("--kube-api-qps", type=float, help="Most requests a second. There is no limit by default, or at 0.")
@click.option("--kube-api-burst", type=click.IntRange(1), metavar="N", help="Requests allowed at once above that rate.")
@click.option("--leader-elect", help="Bind only while holding a Lease.  [default: true]", **SWITCH)
@click.option("--leader-elect-resource-name", metavar="NAME", help="The Lease.  [default: the first profile's name]")
@click.option("--leader-elect-resource-namespace", metavar="NAME", help="Its namespace.  [default: kube-system]")
@click.option("--leader-elect-resource-lock", metavar="leases", help="There is no other kind.")
@click.option("--leader-elect-lease-duration", type=Duration(), help="How long a standby waits.  [default: 15s]")
@click.option("--leader-elect-renew-deadline", type=Duration(), help="When the leader gives up.  [default: 10s]")
@click.option("--leader-elect-retry-period", type=Duration(), help="The time between renewals.  [default: 2s]")
@click.option(
    "--pod-max-in-unschedulable-pods-duration",
    "longest_parked",
    type=Duration(),
    default="5m",
    show_default=True,
    help="Retry a Pod after this long, even if nothing has changed.",
)
@click.option("--shadow", help="Write nothing, and record what Berth would do in another scheduler's place.", **SWITCH)
@click.option("--shadow-scheduler", metavar="NAME", help="That scheduler.  [default: default-scheduler]")
@click.option("--shadow-patience", type=Duration(), help="How long it may take over a job.  [default: 30s]")
@click.option("--profiling", help="Serve /debug/pprof on the secure port.  [default: true]", **SWITCH)
@click.option("--write-config-to", help="Write the configuration with its defaults, and exit.", **_FILE)
@click.option(
    "--check-for",
    envvar="BERTH_CHECK_FOR",
    metavar="1.N",
    callback=parse_minor,
    help="Set up as on this version of Kubernetes, without a cluster, and exit.",
)
@click.option("-v", "--v", "verbosity", type=click.IntRange(0), default=0, metavar="N", help="2 logs each Pod.")
@click.option("--logging-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@observe_options
def command(configuration: ConfigOptions, observe: ObserveOptions, **flags: Any) -> None:
    """Schedule Pods until stopped.

    The flags are kube-scheduler's, and a flag wins over the configuration file.
    """
    _check_shadow(flags)
    gc.disable()  # imports and the first LIST make no garbage to speak of; the daemon turns it on again
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start one for each of the host's cores, in vain
    _import_structlog_alone()
    from scheduler.daemon.settings import Settings, Shadow, versions_of
    from scheduler.dispatch import logs

    logs.configure(flags["logging_format"], flags["verbosity"])
    files = versions_of(configuration.files)
    config = _with_flags(configuration.load(), flags, click.get_current_context().meta["flag_warnings"])
    for warning in config.warnings:
        logs.log.warning(warning)
    if flags["check_for"] is not None:
        from scheduler.cli._start_check import check_start

        check_start(configuration, observe, flags["check_for"])
        if not flags["write_config_to"]:
            return
    if flags["write_config_to"]:
        _write(config, flags["write_config_to"])
        return

    from scheduler.config.load import ConfigError
    from scheduler.daemon.process import run

    def read(gates: Gates) -> tuple[Config, Registry]:
        again = replace(configuration, gates=gates)
        try:
            return _with_flags(again.read(), flags, []), again.registry
        except click.ClickException as error:
            raise ConfigError([error.message]) from None

    shadow = Shadow(flags["shadow_scheduler"] or "default-scheduler", flags["shadow_patience"] or 30.0)
    if flags["shadow"] and not observe.audit_log_path:
        logs.log.warning("without --audit-log-path, a shadow only counts, and names no Pod or job")
    settings = Settings(
        config=config,
        registry=configuration.registry,
        gates=configuration.gates,
        observe=observe,
        context=flags["context"],
        master=flags["master"],
        longest_parked=flags["longest_parked"],
        shadow=shadow if flags["shadow"] else None,
        files=files,
        read=read,
    )
    sys.exit(run(settings))


def _check_shadow(flags: dict[str, Any]) -> None:
    """Whoever forgets --shadow must not get a scheduler that writes."""
    for name in ("scheduler", "patience"):
        if flags[f"shadow_{name}"] is not None and not flags["shadow"]:
            raise click.ClickException(f"--shadow-{name} needs --shadow")
    if flags["shadow_scheduler"] is not None and (problem := subdomain_problem(flags["shadow_scheduler"])):
        raise click.ClickException(f"--shadow-scheduler: {problem}")
    if flags["shadow_patience"] is not None and flags["shadow_patience"] < 1:
        raise click.ClickException("--shadow-patience must be at least 1s")
    if flags["shadow"]:
        if flags["leader_elect"]:
            raise click.ClickException("--shadow takes no Lease, so it cannot have --leader-elect")
        flags["leader_elect"] = False


def _import_structlog_alone() -> None:
    """It would import rich, if it found it, for a renderer that goes unused. That is a fifth of start-up."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import_module("structlog")
        finally:
            del sys.modules["rich"]


def _with_flags(config: Config, flags: dict[str, Any], warnings: list[str]) -> Config:
    given = {field: flags[f"leader_elect_{field}"] for field in _ELECTION if flags[f"leader_elect_{field}"] is not None}
    switch = {} if flags["leader_elect"] is None else {"leader_elect": flags["leader_elect"]}
    election = replace(config.leader_election, **given, **switch)
    for field, problem in election.problems():
        raise click.ClickException(f"with the --leader-elect flags applied, leaderElection.{field}: {problem}")
    if not election.leader_elect:
        warnings += (f"--leader-elect-{field.replace('_', '-')} has no effect without an election" for field in given)

    connection = config.client_connection
    qps = connection.qps if flags["kube_api_qps"] is None else flags["kube_api_qps"]
    connection = replace(
        connection,
        kubeconfig=flags["kubeconfig"] or connection.kubeconfig,
        qps=qps if qps and 0 < qps < float("inf") else None,
        burst=flags["kube_api_burst"] or connection.burst,
    )
    if flags["kube_api_burst"] and not connection.qps:
        warnings.append("--kube-api-burst has no effect without --kube-api-qps: by default there is no limit")
    return replace(
        config,
        leader_election=election,
        client_connection=connection,
        enable_profiling=config.enable_profiling if flags["profiling"] is None else flags["profiling"],
        warnings=(*config.warnings, *warnings),
    )


def _write(config: Config, path: Path) -> None:
    import yaml

    try:
        path.write_text(yaml.safe_dump(config.as_document(), sort_keys=False), encoding="utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None
