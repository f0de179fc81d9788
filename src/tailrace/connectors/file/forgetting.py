"""Drops the offsets of files that are long gone, so that following files stays level over years.

A file that came back after its offset was dropped would be read again. So it must be missing at two
checks in a row, and the latest of those that are gone are always kept.
"""

import os

from tailrace.connectors.file.resumed_source import OFFSET, stored_offsets
from tailrace.connectors.protocols import Offsets

CHECK_EVERY_SECONDS = 3600.0
KEPT = 1000


class Forgetter:
    """For one topic. Call it only while some of its files are there, as a disk may be unmounted."""

    def __init__(self, topic: str) -> None:
        self._topic, self._gone, self._due_at = topic, set[int](), float("-inf")

    def check(self, offsets: Offsets, now: float) -> None:
        if now < self._due_at:
            return
        self._due_at = now + CHECK_EVERY_SECONDS
        stored = stored_offsets(offsets, self._topic)
        newest = {stored[number].path: number for number in sorted(stored)}
        gone = stored.keys() - {number for path, number in newest.items() if os.path.exists(path)}
        for number in sorted(gone & self._gone)[:-KEPT]:
            del offsets[OFFSET, self._topic, number]
        self._gone = gone
