"""Makes certificates. Importing this loads cryptography."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Certificate:
    """With a new EC key, which takes a millisecond to make. Without an issuer it signs itself."""

    def __init__(
        self, name: str, *extensions: x509.ExtensionType, groups: Iterable[str] = (), issuer: Certificate | None = None
    ) -> None:
        key = self._key = ec.generate_private_key(ec.SECP256R1())
        organisations = [x509.NameAttribute(x509.NameOID.ORGANIZATION_NAME, group) for group in groups]
        self._subject = x509.Name([*organisations, x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        issuer, now = issuer or self, datetime.now(UTC)
        builder = (
            x509.CertificateBuilder(issuer._subject, self._subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=3650))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer._key.public_key()), critical=False)
        )
        for each in extensions:
            builder = builder.add_extension(each, critical=isinstance(each, x509.BasicConstraints | x509.KeyUsage))
        self.pem = builder.sign(issuer._key, hashes.SHA256()).public_bytes(Encoding.PEM)
        self.key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


def for_hosts(names: Iterable[str], addresses: Iterable[str]) -> x509.SubjectAlternativeName:
    ips = [x509.IPAddress(each) for each in map(ipaddress.ip_address, addresses) if not each.is_unspecified]
    return x509.SubjectAlternativeName([*ips, *(x509.DNSName(name) for name in names if name.isascii())])
