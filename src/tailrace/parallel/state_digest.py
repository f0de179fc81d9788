"""A digest of operators' state, by which two worker processes know that theirs is the same."""

from collections.abc import Iterable
from hashlib import blake2s

from msgspec import msgpack

from tailrace.operators.base import Operator

_encode = msgpack.Encoder(enc_hook=repr).encode


def state_digest(operators: Iterable[Operator]) -> bytes:
    """The entries of a snapshot come in any order, so their hashes are added up."""
    sums = []
    for operator in operators:
        try:
            sums.append(_sum_of_hashes(operator.snapshot()))
        except OverflowError:  # MessagePack has no integers of over 64 bits.
            sums.append(_sum_of_hashes(map(repr, operator.snapshot())))
    return repr(sums).encode()


def _sum_of_hashes(entries: Iterable[object]) -> int:
    return sum(map(int.from_bytes, map(blake2s.digest, map(blake2s, map(_encode, entries)))))
