"""Adds a finalizer to an object in Kubernetes' protobuf encoding, leaving every other byte as it is.

A claim's opaque parameters are stored as the client spelt them. A write in JSON respells them, and the API server then
refuses it for changing the spec, which is immutable.
"""

from __future__ import annotations

PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
_OBJECT, _METADATA, _FINALIZERS = 2, 1, 14


def _field(number: int, content: bytes) -> bytes:
    head, length = bytearray([number << 3 | 2]), len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content


def with_finalizer(encoded: bytes, finalizer: str) -> bytes:
    """The envelope has only length-delimited fields. A message that occurs twice is merged, so appending is enough."""
    result, position = bytearray(_MAGIC), len(_MAGIC)
    while position < len(encoded):
        number, length, shift = encoded[position] >> 3, 0, 0
        while True:
            position += 1
            length |= (encoded[position] & 0x7F) << shift
            shift += 7
            if encoded[position] < 0x80:
                break
        content = encoded[position + 1 : (position := position + 1 + length)]
        if number == _OBJECT:
            content += _field(_METADATA, _field(_FINALIZERS, finalizer.encode()))
        result += _field(number, content)
    return bytes(result)
