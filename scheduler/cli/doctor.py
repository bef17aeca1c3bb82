"""`berth doctor`."""

from __future__ import annotations

import sys

import click

from scheduler.cli._insight import Source, in_utf8, output_option, source_options


@click.command("doctor")
@source_options(failure_code=2)
@click.option(
    "--service-account",
    metavar="NAMESPACE/NAME",
    callback=in_utf8,
    help="Whose RBAC permissions to check.  [default: Berth's Pods']",
)
@output_option
def command(source: Source, service_account: str | None, output: str) -> None:
    """Check a cluster's scheduling.

    It exits with 0 if all is well, 1 if it found a problem, and 2 if it could not look.
    """
    if service_account is not None and service_account.count("/") != 1:
        raise click.UsageError("--service-account takes NAMESPACE/NAME")
    from scheduler.insight.doctor import examine, examine_rights
    from scheduler.insight.doctor_finding import finding_lines

    scene = source.whole_scene()
    findings = list(examine(scene, source.items(scene), source.live, source.given_namespace))
    findings += examine_rights(scene, source.live, service_account)
    healthy = all(each.severity != "problem" for each in findings)
    source.show(output, {"healthy": healthy, "findings": findings}, finding_lines(findings))
    sys.exit(0 if healthy else 1)
