"""A digest of operators' state, by which two worker processes know that theirs is the same."""

from collections.abc import Iterable
from hashlib import blake2b

from msgspec import msgpack

from tailrace.operators.base import Operator

_encode = msgpack.Encoder(enc_hook=repr).encode


def state_digest(operators: Iterable[Operator]) -> bytes:
    """The entries of a snapshot come in any order, so they are sorted before they are hashed."""
    digest = blake2b()
    for operator in operators:
        try:
            entries = sorted(map(_encode, operator.snapshot()))
        except OverflowError:  # MessagePack has no integers of over 64 bits.
            entries = sorted(map(_encode, map(repr, operator.snapshot())))
        digest.update(_encode(len(entries)))
        for entry in entries:
            digest.update(entry)
    return digest.digest()
