"""Why an extender gave no usable answer."""

from __future__ import annotations

from scheduler.framework.status import PluginError


class ExtenderError(PluginError):
    """The text becomes the Pod's message as it is, as in kube-scheduler."""

    def __init__(self, message: str, *, unanswered: bool = False) -> None:
        Exception.__init__(self, message)
        self.point = self.plugin = "Extender"
        self.unanswered = unanswered
        """The request was sent, and the extender may still be at work on it."""
