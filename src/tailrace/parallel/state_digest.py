"""A digest of operators' state, by which two worker processes know that theirs is the same."""

from collections.abc import Iterable
from hashlib import blake2s

from msgspec import msgpack

from tailrace.operators.base import Operator

_encode = msgpack.Encoder(enc_hook=repr).encode


def state_digest(operators: Iterable[Operator], *, is_forked: bool) -> bytes:
    """The entries of a snapshot come in any order, so their hashes are added up.

    Python's own hash is the quickest. Its key is random, and only forked processes share it.
    """
    sums, hashed = [], hash if is_forked else _keyless_hash
    for operator in operators:
        try:
            sums.append(sum(map(hashed, map(_encode, operator.snapshot()))))
        except OverflowError:  # MessagePack has no integers of over 64 bits.
            sums.append(sum(map(hashed, map(_encode, map(repr, operator.snapshot())))))
    return repr(sums).encode()


def _keyless_hash(data: bytes) -> int:
    return int.from_bytes(blake2s(data).digest())
