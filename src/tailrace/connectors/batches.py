"""Batches that are the same after a crash, for a sink whose target can recognise one by its name.

Rows are numbered from the sink's first. Before a batch is sent, its end and a random name are
committed. After a crash its rows come again, and are cut and named as before. A data folder that
was restored from a backup makes new names, so its new rows are never mistaken for old ones.
"""

import os
from collections.abc import Callable
from time import monotonic

from msgspec import Struct, convert, field, to_builtins

from tailrace.connectors.protocols import Offset

_REPLAY_SECONDS = 30.0  # If no row has come for this long, the rest of a batch is not coming.


def _random_name() -> str:
    return os.urandom(8).hex()


class Batch(Struct, frozen=True):
    name: str
    start: int
    end: int


class _Offset(Struct):
    writer: str = field(default_factory=_random_name)
    rows: int = 0
    announced: list[tuple[str, int]] = []  # The name and the end of each batch that may be sent.


class Batches:
    """A sink calls `cut`, sends the batches, calls `advance`, and returns `offset` from `flush`."""

    def __init__(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        self._at = convert(offset, _Offset) if offset else _Offset()
        self._announce = announce
        self._held, self._grown_at = 0, monotonic()

    @property
    def writer(self) -> str:
        """A name for the sink that stays the same from run to run."""
        return self._at.writer

    @property
    def rows(self) -> int:
        """How many rows have been flushed, which is the number of the next."""
        return self._at.rows

    @property
    def offset(self) -> Offset:
        return to_builtins(self._at)

    def is_announced(self, name: str) -> bool:
        """Say whether a batch is one of those that may have been sent since the last flush."""
        return any(name == each for each, _ in self._at.announced)

    def wait_seconds(self, held: int) -> float:
        """Return how long to wait, with so many rows in hand, for the rest of a batch."""
        if held != self._held:
            self._held, self._grown_at = held, monotonic()
        is_short = self._at.announced and self.rows + held < self._at.announced[-1][1]
        return self._grown_at + _REPLAY_SECONDS - monotonic() if is_short else 0

    def cut(self, count: int) -> list[Batch]:
        """Return the batches of the next rows. Until `advance`, it returns the same ones."""
        start, end, announced = self.rows, self.rows + count, self._at.announced
        if not announced or announced[-1][1] < end:
            at = _Offset(self.writer, start, [*announced, (_random_name(), end)])
            self._announce(to_builtins(at))
            self._at = at
        batches = []
        for name, batch_end in self._at.announced:
            if start < end:
                batches.append(Batch(name, start, min(batch_end, end)))
            start = batch_end
        return batches

    def advance(self, count: int) -> None:
        self._at.rows += count
        self._at.announced = [each for each in self._at.announced if each[1] > self.rows]
