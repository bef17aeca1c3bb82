"""Finds the record of the decision that was really made, in a running daemon or in its audit log."""

from __future__ import annotations

import http.client
import ssl
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import msgspec

from scheduler.audit.reader import AuditError, log_files, read_records
from scheduler.engine.records import KEPT
from scheduler.formats.records import DecisionList, DecisionRecord
from scheduler.objects.pod import Pod
from scheduler.scene.manifests import InsightError

_MOST_BYTES = 2**26


def latest_of_each(records: Iterable[DecisionRecord], pods: Sequence[Pod]) -> list[DecisionRecord]:
    """In the order of the Pods. Of two of one time, that which comes first holds."""
    latest = dict[str, DecisionRecord | None].fromkeys(pod.uid for pod in pods)
    for record in records:
        if record.uid in latest and ((known := latest[record.uid]) is None or known.time < record.time):
            latest[record.uid] = record
    return [record for record in latest.values() if record is not None]


def from_audit_log(path: Path, pods: Sequence[Pod], note: Callable[[str], None]) -> list[DecisionRecord]:
    try:
        return latest_of_each((record for file in log_files((path,)) for record in read_records(file, note)), pods)
    except AuditError as error:
        raise InsightError(str(error)) from None


def from_daemon(
    url: str, pods: Sequence[Pod], headers: Mapping[str, str], ca: Path | None, verify: bool
) -> list[DecisionRecord]:
    """The Pods are of one namespace."""
    query = {"namespace": pods[0].namespace, "limit": KEPT} if pods[1:] else {"uid": pods[0].uid, "limit": 1}
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        if parts.scheme != "https" or not parts.hostname:
            raise ValueError("it must be the secure port, as in https://127.0.0.1:10259")
        tls = ssl.create_default_context(cafile=ca)
        if not verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(parts.hostname, parts.port or 10259, context=tls, timeout=10)
        try:
            connection.request("GET", f"/debug/decisions?{urlencode(query)}", headers=headers)
            response = connection.getresponse()
            body = response.read(_MOST_BYTES)
        finally:
            connection.close()
        if response.status != 200:
            advice = "; --token-file gives a token that may get /debug/decisions" * (response.status in (401, 403))
            raise ValueError(f"it answered {response.status} {response.reason}{advice}")
        return latest_of_each(msgspec.json.decode(body, type=DecisionList).items, pods)
    except ssl.SSLCertVerificationError as error:
        advice = "give --daemon-ca, or --daemon-insecure for a self-signed one behind a port-forward"
        raise InsightError(
            f"--daemon {url}: its certificate is not trusted ({error.verify_message}); {advice}"
        ) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InsightError(f"--daemon {url}: {error}") from None
