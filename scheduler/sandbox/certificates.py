"""A throwaway certificate authority."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from pathlib import Path

from cryptography import x509

from scheduler.serve.certificates import Certificate, for_hosts


class Authority:
    def __init__(self, folder: Path) -> None:
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)  # signs data, certs and CRLs
        self._own = Certificate("berth-sandbox", x509.BasicConstraints(ca=True, path_length=0), usage)
        self.path = folder / "ca.crt"
        self.path.write_bytes(self._own.pem)

    def issue(self, user: str, groups: Iterable[str] = ()) -> tuple[Path, Path]:
        """A certificate and its key, good both for a client of this name and for a server on loopback."""
        issued = Certificate(user, for_hosts(["localhost"], ["127.0.0.1"]), groups=groups, issuer=self._own)
        certificate = self.path.with_name(f"{secrets.token_hex(6)}.crt")
        certificate.write_bytes(issued.pem)
        (key := certificate.with_suffix(".key")).write_bytes(issued.key_pem)
        return certificate, key
