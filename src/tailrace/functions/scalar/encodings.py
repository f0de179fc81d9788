"""Between text, bytes and numbers."""

import binascii
import hashlib
import re
from collections.abc import Callable
from struct import unpack
from typing import Annotated, Literal
from uuid import UUID, uuid4

from msgspec import Struct

from tailrace.functions.signatures import (
    Bigint,
    Bytes,
    Double,
    Inline,
    Integer,
    Prepared,
    String,
    Text,
    calling,
    scalar,
)
from tailrace.model.types import STRING


class _Codec(Struct, frozen=True):
    to_bytes: Callable[[str], bytes]
    to_text: Callable[[bytes], str]


def _from_base64(text: str) -> bytes:
    # Like Java's lenient decoders, this skips other characters and needs no padding.
    return binascii.a2b_base64(text.encode("ascii", "ignore") + b"==")


def _charset(name: str) -> _Codec:
    return _Codec(lambda text: text.encode(name, "replace"), lambda b: b.decode(name, "replace"))


_HEX = _Codec(binascii.a2b_hex, lambda data: data.hex().upper())
_CODECS = {
    "hex": _HEX,
    "utf8": _charset("utf-8"),
    "ascii": _charset("ascii"),
    "base64": _Codec(_from_base64, lambda data: binascii.b2a_base64(data, newline=False).decode()),
}


def _codec(name: str) -> _Codec:
    if name.lower() not in _CODECS:
        raise ValueError(f"The encoding is one of {', '.join(_CODECS)}, not {name!r}.")
    return _CODECS[name.lower()]


def _byte_order(name: str) -> str:
    if name.upper() not in ("BIG_ENDIAN", "LITTLE_ENDIAN"):
        raise ValueError(f"The byte order is 'BIG_ENDIAN' or 'LITTLE_ENDIAN', not {name!r}.")
    return name.lower().removesuffix("_endian")


_Encoding = Annotated[_Codec, Prepared(STRING, _codec, lenient=True)]
_ByteOrder = Annotated[Literal["big", "little"], Prepared(STRING, _byte_order, lenient=True)]


@scalar(examples={"TO_BYTES('6f6B', 'hex')": b"ok"})
def to_bytes(text: String, encoding: _Encoding) -> Bytes:
    """Return the bytes that a text stands for in 'hex', 'utf8', 'ascii' or 'base64'."""
    return encoding.to_bytes(text)


@scalar(examples={"FROM_BYTES(TO_BYTES('ok', 'utf8'), 'hex')": "6F6B"}, can_fail=False)
def from_bytes(data: Bytes, encoding: _Encoding) -> String:
    """Return bytes as text in 'hex', 'utf8', 'ascii' or 'base64'."""
    return encoding.to_text(data)


@scalar(
    examples={"ENCODE('ok', 'utf8', 'base64')": "b2s=", "ENCODE('0x6f6b', 'hex', 'ascii')": "ok"}
)
def encode(text: String, source: _Encoding, target: _Encoding) -> String:
    """Convert text from one of 'hex', 'utf8', 'ascii' and 'base64' to another.

    Hex may be written `0x1f` or `X'1f'`, and comes out in lower case.
    """
    data = source.to_bytes(_hex_digits(text) if source is _HEX else text)
    return data.hex() if target is _HEX else target.to_text(data)


def _hex_digits(text: str) -> str:
    if text.startswith("0x"):
        return "0" * (len(text) % 2) + text[2:]
    quoted = re.fullmatch("[xX]'(.*)'", text)
    return quoted[1] if quoted else text


def _exactly(size: int, data: bytes) -> bytes:
    if len(data) != size:
        raise ValueError(f"This takes {size} bytes, not {len(data)}.")
    return data


@scalar(examples={"INT_FROM_BYTES(TO_BYTES('feffffff', 'hex'), 'LITTLE_ENDIAN')": -2})
def int_from_bytes(data: Bytes, order: _ByteOrder = "big") -> Integer:
    """Read exactly 4 bytes as a signed number, 'BIG_ENDIAN' (the default) or 'LITTLE_ENDIAN'."""
    return int.from_bytes(_exactly(4, data), order, signed=True)


@scalar(examples={"BIGINT_FROM_BYTES(TO_BYTES('0000000000000100', 'hex'))": 256})
def bigint_from_bytes(data: Bytes, order: _ByteOrder = "big") -> Bigint:
    """Like INT_FROM_BYTES, for exactly 8 bytes."""
    return int.from_bytes(_exactly(8, data), order, signed=True)


@scalar(examples={"DOUBLE_FROM_BYTES(TO_BYTES('3ff8000000000000', 'hex'))": 1.5})
def double_from_bytes(data: Bytes, order: _ByteOrder = "big") -> Double:
    """Like INT_FROM_BYTES, for the 8 bytes of an IEEE 754 number."""
    return float(unpack(">d" if order == "big" else "<d", _exactly(8, data))[0])


@scalar(examples={"MD5('abc')": "900150983cd24fb0d6963f7d28e17f72"}, can_fail=False)
def md5(text: String) -> Inline[String]:
    """Return the MD5 hash of a text's UTF-8 bytes, in hex."""
    encoded = f"{text}.encode('utf-8', 'replace')"
    return Inline(f"{{md5}}({encoded}, usedforsecurity=False).hexdigest()", md5=hashlib.md5)


@scalar(examples={"SUBSTRING(SHA256('abc'), 1, 8)": "ba7816bf"}, can_fail=False)
def sha256(data: Text) -> String:
    """Return the SHA-256 hash of some bytes, or of a text's UTF-8 bytes, in hex."""
    return hashlib.sha256(
        data.encode(errors="replace") if isinstance(data, str) else data
    ).hexdigest()


@scalar(examples={"LEN(UUID())": 36}, can_fail=False, volatile=True)
def uuid() -> Inline[String]:
    """Return a random (version 4) UUID, or write exactly 16 bytes as a UUID."""
    return calling(lambda: str(uuid4()))


@scalar(
    name="UUID",
    examples={
        "UUID(TO_BYTES('0123456789abcdef', 'ascii'))": "30313233-3435-3637-3839-616263646566"
    },
)
def uuid_of(data: Bytes) -> Inline[String]:
    return calling(lambda given: str(UUID(bytes=_exactly(16, given))), data)
