"""Finds the record of the decision that was really made, in a running daemon or in its audit log."""

from __future__ import annotations

import http.client
import ssl
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import msgspec

from scheduler.audit.reader import AuditError, log_files, read_records
from scheduler.formats.records import DecisionList, DecisionRecord
from scheduler.objects.pod import Pod
from scheduler.scene.manifests import InsightError

_MOST_BYTES = 2**24


def from_audit_log(path: Path, pod: Pod, note: Callable[[str], None]) -> DecisionRecord | None:
    try:
        own = [record for file in log_files((path,)) for record in read_records(file, note) if record.uid == pod.uid]
    except AuditError as error:
        raise InsightError(str(error)) from None
    return max(own, key=lambda record: record.time, default=None)


def from_daemon(url: str, pod: Pod, headers: Mapping[str, str], ca: Path | None, verify: bool) -> DecisionRecord | None:
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        if parts.scheme != "https" or not parts.hostname:
            raise ValueError("it must be the secure port, as in https://127.0.0.1:10259")
        tls = ssl.create_default_context(cafile=ca)
        if not verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(parts.hostname, parts.port or 10259, context=tls, timeout=10)
        try:
            connection.request("GET", f"/debug/decisions?{urlencode({'uid': pod.uid, 'limit': 1})}", headers=headers)
            response = connection.getresponse()
            body = response.read(_MOST_BYTES)
        finally:
            connection.close()
        if response.status != 200:
            advice = "; --token-file gives a token that may get /debug/decisions" * (response.status in (401, 403))
            raise ValueError(f"it answered {response.status} {response.reason}{advice}")
        return next(iter(msgspec.json.decode(body, type=DecisionList).items), None)
    except ssl.SSLCertVerificationError as error:
        advice = "give --daemon-ca, or --daemon-insecure for a self-signed one behind a port-forward"
        raise InsightError(
            f"--daemon {url}: its certificate is not trusted ({error.verify_message}); {advice}"
        ) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InsightError(f"--daemon {url}: {error}") from None
