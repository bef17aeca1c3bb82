"""A client for the daemon's ports, and readers of what they answer."""

import gzip
import http.client
import ssl
from contextlib import closing
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families


class Answer(NamedTuple):
    code: int
    body: bytes

    @property
    def text(self):
        return self.body.decode()


def unverified():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def call(port, path, token=None, *, method="GET", body=None, tls=True):
    """`tls` is True, False or a context. The code is 0 if there was no answer."""
    if tls:
        context = unverified() if tls is True else tls
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=context)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    with closing(connection):
        try:
            connection.request(method, path, body, {"Authorization": f"Bearer {token}"} if token else {})
            response = connection.getresponse()
            return Answer(response.status, response.read())
        except OSError as error:
            return Answer(0, str(error).encode())


def total(text, name, /, **labels):
    """The sum of the series with this name and these labels, or None if there is none."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]
    return sum(values) if values else None


def profile_strings(body):
    """The string table of a pprof profile, which is its field 6."""
    stream, strings = iter(gzip.decompress(body)), []

    def number(byte):
        return byte if byte < 0x80 else byte & 0x7F | number(next(stream)) << 7

    for key in stream:
        value = number(next(stream))
        content = bytes(next(stream) for _ in range(value)) if key & 7 == 2 else b""
        if key >> 3 == 6:
            strings.append(content.decode())
    return strings
