"""`berth run --check-for`: as much of a start as needs no cluster."""

from __future__ import annotations

import click

from scheduler.audit.policy import read_policy
from scheduler.audit.reader import AuditError
from scheduler.cli._options import ConfigOptions
from scheduler.engine.engine import Engine
from scheduler.extenders.attach import attach_extenders
from scheduler.extenders.errors import ExtenderError
from scheduler.framework.profile import SetupError
from scheduler.plugins.loading import setup_failure
from scheduler.serve import ObserveOptions


def check_start(configuration: ConfigOptions, observe: ObserveOptions, minor: int) -> None:
    """Exits with 1 if a start on Kubernetes 1.`minor` would refuse the configuration, a plugin or the audit policy."""
    gates = configuration.gates.for_server(minor)
    config = configuration.load(gates=gates)
    try:
        attach_extenders(config, Engine(config, configuration.registry, gates))
        if observe.audit_log_path and observe.audit_policy_file:
            read_policy(observe.audit_policy_file)
    except SetupError as error:
        raise click.ClickException(setup_failure(error)) from None
    except (AuditError, ExtenderError) as error:
        raise click.ClickException(str(error)) from None
