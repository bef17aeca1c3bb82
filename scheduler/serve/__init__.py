"""What the daemon shows of itself: metrics, health, profiles, decision records and the audit log.

Importing this costs next to nothing. The web server, TLS and prometheus-client load only once a port is opened.
"""

from scheduler.serve.options import ObserveError, ObserveOptions, observe_options
from scheduler.serve.service import serve
from scheduler.serve.subject import DaemonStatus, Observed, Reviewer

__all__ = ["DaemonStatus", "ObserveError", "ObserveOptions", "Observed", "Reviewer", "observe_options", "serve"]
