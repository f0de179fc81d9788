"""Holds the rows that a pull query has made until its client takes them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tailrace.state.spill import Run, Spill

_MAX_ROWS_IN_MEMORY = 16_384


class RowBuffer:
    """One step can make any number of rows, as when all windows close. Most then wait on disk."""

    def __init__(self) -> None:
        self._rows: list[Any] = []
        self._spill: Spill | None = None
        self._blocks: Run = []

    def add(self, rows: list[Any]) -> None:
        self._rows += rows
        if len(self._rows) > _MAX_ROWS_IN_MEMORY:
            from tailrace.state.spill import Spill  # Few queries need it.

            self._spill = self._spill or Spill()
            self._blocks.append(self._spill.write(self._rows))
            self._rows = []

    def drain(self) -> Iterator[list[Any]]:
        """Yield the rows in their order, as one or more lists."""
        if self._spill is not None:
            yield from map(self._spill.read, self._blocks)
        rows, self._rows, self._spill, self._blocks = self._rows, [], None, []
        yield rows
