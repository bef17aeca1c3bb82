"""The demo's client, with what only tests and benchmarks ask of an API server."""

import json

from scheduler.sandbox import api
from scheduler.sandbox.api import ApiError
from scheduler.sandbox.processes import wait_for


class Api(api.Api):
    def create(self, obj):
        """It writes the object's status too."""
        created = super().create(obj)
        if obj.get("status") and obj["kind"] != "Node":  # Only a Node keeps the status that it is created with.
            created = self.patch(created, {"status": obj["status"]}, "status")
        return created

    def find(self, target):
        """As `get`, but None for what does not exist."""
        try:
            return self.get(target)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def delete(self, target, grace_seconds=0):
        """With no kubelet to finish the job, a bound Pod that is given a grace period stays terminating."""
        self.request("DELETE", f"{self.path(target)}?gracePeriodSeconds={grace_seconds}")

    def wait_for(self, target, holds=bool, timeout=60):
        """The object, once it exists and `holds` is true of it."""
        last = None

        def probe():
            nonlocal last
            last = self.find(target)
            return last if last and holds(last) else None

        try:
            return wait_for(probe, self.path(target), timeout)
        except TimeoutError as error:
            if last:
                last.get("metadata", {}).pop("managedFields", None)
            raise TimeoutError(f"{error}; last seen: {json.dumps(last)[:3000]}") from None

    def lines(self, path):
        """Of a watch, which has begun by the time that this returns."""
        return iter(self._send("GET", path, None, "application/json", preload_content=False, timeout=300))
