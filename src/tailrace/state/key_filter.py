"""A Bloom filter with one hash. It saves asking SQLite for most keys that were never stored."""

from collections.abc import Iterable
from typing import Any


class KeyFilter:
    """Many maps share it, each with a salt of its own. When it is full, it only saves less."""

    def __init__(self, size_bytes: int) -> None:
        self._size = size_bytes | 1
        self._bit_count = 8 * self._size - 1
        self._bits = bytearray()  # It takes no memory until it is used.

    def add(self, salt: int, keys: Iterable[Any]) -> None:
        bits = self._bits = self._bits or bytearray(self._size)
        bit_count = self._bit_count
        for code in map(hash, keys):
            place = (code + salt) % bit_count
            bits[place >> 3] |= 1 << (place & 7)

    def may_have(self, salt: int, key: Any) -> int:
        place = (hash(key) + salt) % self._bit_count
        return self._bits[place >> 3] & 1 << (place & 7)
