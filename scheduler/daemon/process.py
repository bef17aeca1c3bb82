"""The daemon as a process: its event loop, its signals and its exit code."""

from __future__ import annotations

import asyncio
import gc
import signal

import uvloop

from scheduler.config.load import ConfigError
from scheduler.daemon.daemon import Daemon
from scheduler.daemon.garbage import GC_THRESHOLDS
from scheduler.daemon.settings import Settings
from scheduler.dispatch.logs import log
from scheduler.extenders.errors import ExtenderError
from scheduler.framework.profile import SetupError
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError
from scheduler.kube.lease import LeaseLost
from scheduler.plugins.loading import setup_failure
from scheduler.serve import ObserveError

_LONGEST_WITHOUT_GC_SECONDS = 30


def run(settings: Settings) -> int:
    """0 after SIGTERM or SIGINT, and otherwise 1."""
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    code = 1
    try:
        uvloop.run(_serve(settings))
        code = 0
    except* (ConfigError, ExtenderError, KubeError, LeaseLost, ObserveError) as failures:
        log.error(str(_first(failures)))
    except* SetupError as failures:
        log.error(setup_failure(_first(failures)))
    except* Exception:
        log.exception("stopped by an internal error")
    return code


async def _serve(settings: Settings) -> None:
    kubeconfig = settings.config.client_connection.kubeconfig
    read_only = settings.shadow is not None
    async with Client.connect(kubeconfig, settings.context, server=settings.master, read_only=read_only) as client:
        daemon = Daemon(settings, client)
        # The daemon turns it on once it has its first lists, which make no garbage. Failing to get them does.
        asyncio.get_running_loop().call_later(_LONGEST_WITHOUT_GC_SECONDS, gc.enable)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, daemon.stop)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, daemon.reloader.read_again)
        await client.credentials.identity()  # what cannot be read now will not mend itself
        await daemon.run()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
