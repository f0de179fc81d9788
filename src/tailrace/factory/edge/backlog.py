"""Sorting a long backlog's names in little memory.

A full outbox has a quarter of a million names, which as objects would take 50 MB. They are much
alike, so sorted runs of them are kept compressed, and merged a block at a time.
"""

import heapq
import marshal
import zlib
from collections.abc import Iterator
from itertools import islice

_RUN, _BLOCK = 10_000, 200

Dated = tuple[int, str]


def oldest_first(files: Iterator[Dated]) -> Iterator[str]:
    runs = []
    while run := sorted(islice(files, _RUN)):
        blocks = (run[start : start + _BLOCK] for start in range(0, len(run), _BLOCK))
        runs.append([zlib.compress(marshal.dumps(block), 1) for block in blocks])
    return (name for _, name in heapq.merge(*map(_unpack, runs)))


def _unpack(run: list[bytes]) -> Iterator[Dated]:
    for block in run:
        yield from marshal.loads(zlib.decompress(block))
