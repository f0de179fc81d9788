"""Holds the rows that a query has made until its client or its sink takes them."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tailrace.state.spill import Run, Spill

_MAX_ROWS_IN_MEMORY = 16_384


class RowBuffer:
    """One step can make any number of rows, as when all windows close. Most then wait on disk."""

    def __init__(self) -> None:
        self.count = 0
        self._rows: list[Any] = []
        self._spill: Spill | None = None
        self._blocks: Run = []

    def add(self, rows: list[Any]) -> None:
        self.count += len(rows)
        self._rows += rows
        if len(self._rows) > _MAX_ROWS_IN_MEMORY:
            from tailrace.state.spill import Spill  # Few queries need it.

            self._spill = self._spill or Spill()
            self._blocks.append(self._spill.write(self._rows))
            self._rows = []

    def __iter__(self) -> Iterator[list[Any]]:
        """Yield the rows in their order, as one or more lists."""
        yield from self._spilled()
        yield self._rows

    def drain(self) -> Iterator[list[Any]]:
        """Yield the same lists, and forget them."""
        yield from self._spilled()
        rows, self._rows, self._spill, self._blocks = self._rows, [], None, []
        self.count = 0
        yield rows

    def _spilled(self) -> Iterable[list[Any]]:
        return map(self._spill.read, self._blocks) if self._spill else ()
