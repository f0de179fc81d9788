"""An external merge sort, and the temporary file that it spills to.

Entries are collected until they fill a *run*, which is sorted and written out in blocks.
Reading merges the runs, with one block of each in memory. If there are too many runs for that,
groups of them are first merged into longer ones. Entries with equal keys keep their order.
"""

import os
import pickle
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import Any

from tailrace.model.errors import DataError

Entry = tuple[Any, ...]  # Its first item is the key to sort by.
Block = tuple[int, int]  # Its position and size in the temporary file.
Run = list[Block]

_BLOCK_BYTES = 2**18
_BYTES_PER_ENTRY = 300  # About what its objects take in memory, apart from their contents.
_UNSPILLED_BYTES = 2**20
_KEY = itemgetter(0)


class Spill:
    """A temporary file with no name. Only this process can write it, so it may hold pickles."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_UNSPILLED_BYTES, buffering=0)  # noqa: SIM115
        self._size = 0
        weakref.finalize(self, self._file.close)

    def write(self, items: list[Any]) -> Block:
        return self.write_bytes(pickle.dumps(items, pickle.HIGHEST_PROTOCOL))

    def write_bytes(self, whole: bytes) -> Block:
        data = memoryview(whole)
        block = self._size, len(data)
        with _explained():
            self._file.seek(self._size)
            while data:
                data = data[self._file.write(data) :]
        self._size += block[1]
        return block

    def read(self, block: Block) -> list[Any]:
        items: list[Any] = pickle.loads(self.read_bytes(block))
        return items

    def read_bytes(self, block: Block) -> bytes:
        with _explained():
            if self._size > _UNSPILLED_BYTES and hasattr(os, "pread"):  # Forks share the position.
                return os.pread(self._file.fileno(), block[1], block[0])
            self._file.seek(block[0])
            return self._file.read(block[1])


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"Cannot write rows to a temporary file: {error.strerror or error}."
        fix = "Set TMPDIR to a folder with room for three times their text."
        raise DataError(cause, fix=fix) from None


def _pickled_size(entries: list[Entry]) -> int:
    return _BYTES_PER_ENTRY * len(entries) + len(pickle.dumps(entries, pickle.HIGHEST_PROTOCOL))


class ExternalSort:
    """Call `add`, then run `finish` to its end, and then read `merged`."""

    def __init__(
        self, spill: Spill, memory_bytes: int, size: Callable[[list[Entry]], int] = _pickled_size
    ) -> None:
        """`size` says about how many bytes some entries take in memory."""
        self._size = size
        self._spill, self._run_bytes = spill, memory_bytes
        self._most_runs = max(2, memory_bytes // (2 * _BLOCK_BYTES))
        self._runs: list[Run] = []
        self._pending: list[Entry] = []
        self._pending_bytes = 0

    def add(self, entries: list[Entry]) -> None:
        self._pending += entries
        self._pending_bytes += self._size(entries)
        if self._pending_bytes >= self._run_bytes:
            self._end_run()

    def finish(self) -> Iterator[None]:
        """Leave few enough runs to merge at once, pausing after each batch."""
        self._end_run()
        while len(self._runs) > self._most_runs:
            shorter, self._runs = self._runs, []
            for start in range(0, len(shorter), self._most_runs):
                self._runs.append([])
                for entries in self._merge(shorter[start : start + self._most_runs]):
                    self._runs[-1] += self._written(entries)
                    yield

    def merged(self) -> Iterator[list[Entry]]:
        return self._merge(self._runs)

    def _end_run(self) -> None:
        if self._pending:
            self._pending.sort(key=_KEY)
            self._runs.append(self._written(self._pending))
        self._pending, self._pending_bytes = [], 0

    def _written(self, entries: list[Entry]) -> Run:
        step = max(1, _BLOCK_BYTES * len(entries) // self._size(entries))
        return [self._spill.write(entries[at : at + step]) for at in range(0, len(entries), step)]

    def _merge(self, runs: list[Run]) -> Iterator[list[Entry]]:
        readers = [_RunReader(map(self._spill.read, run)) for run in runs]
        while readers := [reader for reader in readers if reader.load()]:
            # Nothing unread comes before the lowest of the blocks' last keys. More of that very key
            # may follow in its run, and goes before the same key in later runs.
            first = min(readers, key=lambda reader: reader.last_key)
            limit, place = first.last_key, readers.index(first)
            parts = [each.take(limit, inclusive=at <= place) for at, each in enumerate(readers)]
            yield sorted(chain.from_iterable(parts), key=_KEY)


class _RunReader:
    """One run, of which one block at a time is in memory."""

    def __init__(self, blocks: Iterator[list[Entry]]) -> None:
        self._blocks = blocks
        self._entries: list[Entry] = []

    @property
    def last_key(self) -> Any:
        return self._entries[-1][0]

    def load(self) -> bool:
        self._entries = self._entries or next(self._blocks, [])
        return bool(self._entries)

    def take(self, limit: Any, *, inclusive: bool) -> list[Entry]:
        count = (bisect_right if inclusive else bisect_left)(self._entries, limit, key=_KEY)
        taken = self._entries[:count]
        del self._entries[:count]
        return taken
