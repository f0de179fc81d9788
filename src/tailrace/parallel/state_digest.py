"""A digest of operators' state, by which two worker processes know that theirs is the same."""

from collections.abc import Iterable
from zlib import crc32

from msgspec import msgpack

from tailrace.operators.base import Operator

_encode = msgpack.Encoder(enc_hook=repr).encode


def state_digest(operators: Iterable[Operator]) -> bytes:
    """The entries of a snapshot come in any order, so their checksums are added up."""
    sums = []
    for operator in operators:
        try:
            sums.append(_checksum(operator.snapshot()))
        except OverflowError:  # MessagePack has no integers of over 64 bits.
            sums.append(_checksum(map(repr, operator.snapshot())))
    return repr(sums).encode()


def _checksum(entries: Iterable[object]) -> int:
    return sum(map(crc32, map(_encode, entries)))
