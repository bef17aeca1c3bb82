"""The CEL environment of device selectors: the standard extensions, and the functions that Kubernetes adds.

The CEL runtime cannot carry values of our own types, so a quantity, version, address, network or URL travels as bytes:
a letter for the type, then a canonical text. Equal values are thereby equal bytes, which makes `==` and `in` work.
Importing this module loads the runtime.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any
from urllib.parse import SplitResult, parse_qs, quote, unquote, urlsplit

from cel_expr_python import cel

from scheduler.objects.quantity import NANO, Quantity, nanos

_NUMBER = r"0|[1-9][0-9]*"
_IDENTIFIER = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(
    rf"(({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_IDENTIFIER}(?:\.{_IDENTIFIER})*))?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_TYPE_NAMES = {"q": "a quantity", "v": "a version", "i": "an IP address", "c": "a CIDR", "u": "a URL"}
_EXTENSIONS = ("bindings", "lists", "optional", "sets", "strings", "two-var-comprehensions")


def _pack(tag: str, text: object) -> bytes:
    return f"{tag}{text}".encode()


def _unpack(tag: str, value: bytes) -> str:
    text = value.decode()
    if text[:1] != tag:
        raise ValueError(f"no such overload: {_TYPE_NAMES.get(text[:1], 'bytes')} where {_TYPE_NAMES[tag]} is needed")
    return text[1:]


def quantity(amount: Quantity) -> bytes:
    return _pack("q", nanos(amount))


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        text = ".".join(parts + ["0"] * (3 - len(parts)))
    if (match := _VERSION.fullmatch(text)) is None:
        raise ValueError(f"{text!r} is not a semantic version")
    return _pack("v", match[1])  # Build metadata plays no part in any comparison.


def _nanos(value: bytes | int) -> int:
    return value * NANO if isinstance(value, int) else int(_unpack("q", value))


def _precedence(value: bytes) -> tuple[Any, ...]:
    release, _, early = _unpack("v", value).partition("-")
    identifiers = [(0, int(part), "") if part.isdigit() else (1, 0, part) for part in early.split(".")]
    return (*map(int, release.split(".")), not early, identifiers)


def _compare(left: bytes, right: bytes) -> int:
    order: Callable[[bytes], Any] = _precedence if left[:1] == b"v" else _nanos
    return int(order(left) > order(right)) - int(order(left) < order(right))


def _as_integer(value: bytes) -> int:
    whole, fraction = divmod(_nanos(value), NANO)
    if fraction or not -(2**63) <= whole < 2**63:
        raise ValueError("cannot convert value to integer")
    return whole


def _ip(text: str) -> bytes:
    address = ipaddress.ip_address(text)
    if "%" in text or getattr(address, "ipv4_mapped", None):
        raise ValueError(f"IP address {text!r} has a zone or is IPv4-mapped")
    return _pack("i", address)


def _cidr(text: str) -> bytes:
    address, _, length = text.partition("/")
    _ip(address)
    if not length.isdigit():
        raise ValueError(f"{text!r} has no prefix length")
    return _pack("c", ipaddress.ip_interface(text))


def _address(value: bytes) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    return ipaddress.ip_address(_unpack("i", value))


def _network(value: bytes | str) -> Any:
    return ipaddress.ip_interface(_unpack("c", _cidr(value) if isinstance(value, str) else value)).network


def _contains_ip(network: bytes, address: bytes | str) -> bool:
    return _address(_ip(address) if isinstance(address, str) else address) in _network(network)


def _contains_cidr(outer: bytes, inner: bytes | str) -> bool:
    return bool(_network(inner).version == _network(outer).version and _network(inner).subnet_of(_network(outer)))


def _is_global_unicast(value: bytes) -> bool:
    address = _address(value)
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and str(address) != "255.255.255.255"


def _is_link_local_multicast(value: bytes) -> bool:
    packed = _address(value).packed
    return packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 0xFF and packed[1] & 0xF == 2


def _url(text: str) -> bytes:
    if not (urlsplit(text).scheme or text.startswith("/")) or not text.isprintable():
        raise ValueError(f"{text!r} is neither an absolute URL nor an absolute path")
    return _pack("u", text)


def _parts(value: bytes) -> SplitResult:
    return urlsplit(_unpack("u", value))


def _succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


def _position(items: list[Any], wanted: object, *, last: bool) -> int:
    found = [index for index, item in enumerate(items) if item == wanted]
    return found[-1 if last else 0] if found else -1


def _offset(text: str, offset: int) -> int:
    if not 0 <= offset <= len(text):
        raise ValueError(f"index out of range: {offset}")
    return offset


@cache
def _matcher() -> cel.Expression:
    return cel.NewEnv().compile("text.matches(pattern)", disable_check=True)


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    """Leftmost matches that do not overlap, each as long as it can be.

    Python's own engine can take exponential time and cannot be interrupted, so this asks the runtime's RE2, which
    only says whether there is a match. Attribute values have at most 64 characters, and that keeps it affordable.
    """
    if len(text) > 256:
        raise ValueError("find and findAll take at most 256 characters")

    def matches(before: int, after: str) -> bool:
        anchored = rf"\A(?s:.{{{before}}})(?:{pattern}){after}"
        answer = _matcher().eval(data={"text": text, "pattern": anchored}).value()
        if not isinstance(answer, bool):
            raise ValueError(f"{pattern!r} is not a regular expression")
        return answer

    found: list[str] = []
    start, previous_end = 0, -1
    while start <= len(text) and len(found) != limit:
        end = start
        if matches(start, ""):
            end = next(end for end in range(len(text), -1, -1) if matches(start, rf"(?s:.{{{len(text) - end}}})\z"))
            if end > start or start != previous_end:
                found.append(text[start:end])
            previous_end = end
        start = max(end, start + 1)
    return found


# A leading dot makes a method, whose receiver is the first parameter. `|` separates overloads. The parameters are
# s(tring), i(nt), b(ool), d(ouble), l(ist), and o for one of the types that travel as bytes.
_FUNCTIONS: tuple[tuple[str, str, Callable[..., Any]], ...] = (
    ("quantity", "s", quantity),
    ("isQuantity", "s", _succeeds(quantity)),
    (".compareTo", "oo", _compare),
    (".isGreaterThan", "oo", lambda left, right: _compare(left, right) > 0),
    (".isLessThan", "oo", lambda left, right: _compare(left, right) < 0),
    (".add", "oo|oi", lambda left, right: _pack("q", _nanos(left) + _nanos(right))),
    (".sub", "oo|oi", lambda left, right: _pack("q", _nanos(left) - _nanos(right))),
    (".sign", "o", lambda value: (_nanos(value) > 0) - (_nanos(value) < 0)),
    ("sign", "o", lambda value: (_nanos(value) > 0) - (_nanos(value) < 0)),
    (".isInteger", "o", _succeeds(_as_integer)),
    (".asInteger", "o", _as_integer),
    (".asApproximateFloat", "o", lambda value: _nanos(value) / NANO),
    ("semver", "s|sb", semver),
    ("isSemver", "s|sb", _succeeds(semver)),
    (".major", "o", lambda value: _precedence(value)[0]),
    (".minor", "o", lambda value: _precedence(value)[1]),
    (".patch", "o", lambda value: _precedence(value)[2]),
    (".isSorted", "l", lambda items: all(left <= right for left, right in pairwise(items))),
    (".sum", "l", lambda items: sum(items[1:], items[0]) if items else 0),
    (".min", "l", min),
    (".max", "l", max),
    # The strings extension owns the names indexOf and lastIndexOf, and has them for strings only: see `selectors`.
    (".indexOf_", "ls|li|lb|ld|lo|ll", lambda items, wanted: _position(items, wanted, last=False)),
    (".lastIndexOf_", "ls|li|lb|ld|lo|ll", lambda items, wanted: _position(items, wanted, last=True)),
    (".indexOf_", "ss|ssi", lambda text, part, at=0: text.find(part, _offset(text, at))),
    (".lastIndexOf_", "ss", lambda text, part: text.rfind(part)),
    (".lastIndexOf_", "ssi", lambda text, part, at: text.rfind(part, 0, _offset(text, at) + len(part))),
    (".find", "ss", lambda text, pattern: "".join(_find_all(text, pattern, 1))),
    (".findAll", "ss|ssi", _find_all),
    ("ip", "s", _ip),
    ("isIP", "s", _succeeds(_ip)),
    ("ip.isCanonical", "s", lambda text: _unpack("i", _ip(text)) == text),
    (".family", "o", lambda value: _address(value).version),
    (".isUnspecified", "o", lambda value: _address(value).is_unspecified),
    (".isLoopback", "o", lambda value: _address(value).is_loopback),
    (".isLinkLocalUnicast", "o", lambda value: _address(value).is_link_local),
    (".isLinkLocalMulticast", "o", _is_link_local_multicast),
    (".isGlobalUnicast", "o", _is_global_unicast),
    ("cidr", "s", _cidr),
    ("isCIDR", "s", _succeeds(_cidr)),
    (".containsIP", "oo|os", _contains_ip),
    (".containsCIDR", "oo|os", _contains_cidr),
    (".ip", "o", lambda value: _ip(_unpack("c", value).partition("/")[0])),
    (".masked", "o", lambda value: _pack("c", _network(value))),
    (".prefixLength", "o", lambda value: _network(value).prefixlen),
    ("url", "s", _url),
    ("isURL", "s", _succeeds(_url)),
    (".getScheme", "o", lambda value: _parts(value).scheme),
    (".getHost", "o", lambda value: _parts(value).netloc.rpartition("@")[2]),
    (".getHostname", "o", lambda value: _parts(value).hostname or ""),
    (".getPort", "o", lambda value: str(_parts(value).port or "")),
    (".getEscapedPath", "o", lambda value: quote(unquote(_parts(value).path), safe="/$&+,:;=@")),
    (".getQuery", "o", lambda value: parse_qs(_parts(value).query, keep_blank_values=True)),
)


@cache
def environment() -> cel.Env:
    kinds = cel.Type
    types = dict(
        zip("sibdlo", (kinds.STRING, kinds.INT, kinds.BOOL, kinds.DOUBLE, kinds.LIST, kinds.BYTES), strict=True)
    )
    overloads: dict[str, list[cel.Overload]] = {}
    for name, signatures, function in _FUNCTIONS:
        overloads.setdefault(name.removeprefix("."), []).extend(
            cel.Overload(
                f"{name}:{letters}", kinds.DYN, [types[letter] for letter in letters], name[0] == ".", function
            )
            for letters in signatures.split("|")
        )
    extensions = ", ".join(f"{{name: {name}}}" for name in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(f"name: devices\nextensions: [{extensions}]"),
        variables={"device": kinds.DYN},
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )
