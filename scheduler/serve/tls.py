"""The secure port's certificate: given and reloaded, or self-signed."""

from __future__ import annotations

import os
import socket
import ssl
from pathlib import Path

import structlog

from scheduler.formats.nearest import did_you_mean
from scheduler.kube.credentials import private_file
from scheduler.serve.options import ObserveError, ObserveOptions

log = structlog.get_logger()

_VERSIONS = {"VersionTLS12": ssl.TLSVersion.TLSv1_2, "VersionTLS13": ssl.TLSVersion.TLSv1_3}
_TLS13_SUITES = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
_OPENSSL_NAMES = {
    f"TLS_ECDHE_{key}_WITH_{iana}": f"ECDHE-{key}-{openssl}"
    for key in ("ECDSA", "RSA")
    for iana, openssl in {
        "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
        "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
        "AES_128_CBC_SHA": "AES128-SHA",
        "AES_256_CBC_SHA": "AES256-SHA",
        "CHACHA20_POLY1305": "CHACHA20-POLY1305",
        "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    }.items()
} | {"TLS_RSA_WITH_AES_128_GCM_SHA256": "AES128-GCM-SHA256", "TLS_RSA_WITH_AES_256_GCM_SHA384": "AES256-GCM-SHA384"}


class ServingCertificate:
    """Gives each new connection a context made from the files as they are now."""

    def __init__(self, options: ObserveOptions) -> None:
        self._options = options
        self._pair: tuple[Path, Path] | None = None
        self._in_memory = b""
        if options.tls_cert_file and options.tls_private_key_file:
            self._pair = Path(options.tls_cert_file), Path(options.tls_private_key_file)
        elif options.cert_dir:
            self._pair = _kept_pair(Path(options.cert_dir), options.bind_address)
        else:
            self._in_memory = b"".join(self_signed(options.bind_address))
        self._seen = self._versions()
        self._context = self._load()

    def context(self) -> ssl.SSLContext:
        if (versions := self._versions()) != self._seen:
            self._seen = versions
            try:
                self._context = self._load()
            except ObserveError as error:  # A certificate is often replaced a moment before its key.
                log.warning("Keeping the previous serving certificate", error=str(error))
        return self._context

    def _versions(self) -> list[tuple[int, int, int] | None]:
        return [_version(path) for path in (*(self._pair or ()), self._options.client_ca_file) if path]

    def _load(self) -> ssl.SSLContext:
        options = self._options
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = _VERSIONS[options.tls_min_version]
        if suites := _openssl_suites(options.tls_cipher_suites):
            context.set_ciphers(suites)
        elif options.tls_cipher_suites:
            context.minimum_version = ssl.TLSVersion.TLSv1_3
        if self._pair:
            _load_pair(context, *self._pair)
        else:
            with private_file(self._in_memory) as path:
                context.load_cert_chain(path)
        if options.client_ca_file:
            try:
                context.load_verify_locations(options.client_ca_file)
            except OSError as error:
                why = _why(error, "it holds no PEM certificate")
                raise ObserveError(f"cannot use --client-ca-file {options.client_ca_file}: {why}") from None
            context.verify_mode = ssl.CERT_OPTIONAL
        return context


def _version(path: str | Path) -> tuple[int, int, int] | None:
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _openssl_suites(names: tuple[str, ...]) -> str:
    for name in names:
        if name not in _OPENSSL_NAMES and name not in _TLS13_SUITES:
            hint = did_you_mean(name, [*_OPENSSL_NAMES, *_TLS13_SUITES])
            raise ObserveError(f"--tls-cipher-suites: {name} is unknown or insecure{hint}")
    return ":".join(_OPENSSL_NAMES[name] for name in names if name in _OPENSSL_NAMES)


def _load_pair(context: ssl.SSLContext, certificate: Path, key: Path) -> None:
    try:
        # Without a password, OpenSSL would ask for one on the terminal if the key is encrypted.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        mismatch = getattr(error, "reason", "") in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
        why = _why(error, "they do not belong together" if mismatch else "both must be PEM, and the key unencrypted")
        raise ObserveError(f"cannot serve the certificate {certificate} with the key {key}: {why}") from None


def _why(error: OSError, content_problem: str) -> str:
    return content_problem if isinstance(error, ssl.SSLError) else str(error.strerror)


def _kept_pair(folder: Path, address: str) -> tuple[Path, Path]:
    pair = folder / "berth.crt", folder / "berth.key"
    try:
        if not all(path.exists() for path in pair):
            folder.mkdir(parents=True, exist_ok=True)
            for path, content, mode in zip(pair, self_signed(address), (0o644, 0o600), strict=True):
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
                    file.write(content)
    except OSError as error:
        raise ObserveError(f"cannot write a certificate to --cert-dir {folder}: {error.strerror}") from None
    return pair


def self_signed(address: str) -> tuple[bytes, bytes]:
    """A certificate and its key, as PEM, for this host's names."""
    from cryptography import x509

    from scheduler.serve.certificates import Certificate, for_hosts

    hosts = for_hosts({"localhost", socket.gethostname()}, {"127.0.0.1", "::1", address})
    made = Certificate("berth", hosts, x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]))
    return made.pem, made.key_pem
