"""`berth demo`: the real daemon against a real, throwaway control plane."""

from __future__ import annotations

import signal

import click


@click.command("demo")
@click.option("--keep", is_flag=True, help="Afterwards print the KUBECONFIG, and stay up until Ctrl-C.")
def command(keep: bool) -> None:
    """Watch Berth schedule Pods. No cluster or container engine is needed.

    The first run fetches etcd and kube-apiserver (about 130 MB) into the user's cache. They listen on loopback only,
    and nothing is left running afterwards.
    """
    from scheduler.cli._demo import Demo
    from scheduler.cli._demo_story import CHAPTERS, CONFIG, scenery
    from scheduler.sandbox.api import ApiError
    from scheduler.sandbox.control_plane import ControlPlane
    from scheduler.sandbox.processes import SandboxError
    from scheduler.sandbox.programs import program

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        etcd, apiserver = program("etcd"), program("kube-apiserver")
    except SandboxError as error:
        raise click.ClickException(f"{error}\n`berth simulate` needs no control plane.") from None
    try:
        click.echo("Starting etcd and kube-apiserver on loopback...", err=True)
        with ControlPlane(etcd, apiserver) as plane:
            plane.api.create_all(scenery())
            demo = Demo(plane, CONFIG)
            for chapter in CHAPTERS:
                chapter(demo)
            if keep:
                demo.stay_up()
            else:
                demo.say("\nDone. To try Pods of your own on this cluster: berth demo --keep")
    except BrokenPipeError:
        raise  # click ends quietly when the reader has gone.
    except (SandboxError, ApiError, OSError) as error:
        raise click.ClickException(str(error)) from None
