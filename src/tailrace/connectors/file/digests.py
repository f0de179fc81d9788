"""Digests, by which a data folder knows the bytes that it has read or written before."""

from hashlib import blake2b
from zlib import crc32

# A number is a CRC-32 that the first release stored. The next commit replaces it.
Digest = str | int


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def has_digest(data: bytes, stored: Digest) -> bool:
    return stored == (crc32(data) if isinstance(stored, int) else digest(data))
