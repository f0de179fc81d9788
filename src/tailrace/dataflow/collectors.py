"""Where the rows of a query that has no stream or table of its own go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tailrace.plan.steps import (
    Query,
)


class Collector:
    """Buffers a query's result rows, and delivers them to a file, a client or another sink."""

    def __init__(
        self,
        query: Query,
        row: Callable[..., Any],
        deletion: Callable[..., Any],
        deliver: Callable[[list[Any]], None],
    ) -> None:
        self.row = row  # Makes a result row from the values of all outputs.
        self.deletion = deletion  # Makes a deletion from the outputs that show the key or window.
        self.deliver = deliver
        # If set, `row` and `deletion` both take the row's time and then all outputs.
        self.is_timed = False
        self.end: Callable[[], None] = lambda: None  # Is called when the query is stopped.
        self.remaining = query.limit
        self.rows: list[Any] = []
        self._interval = query.interval
        self._to_pass = query.offset

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Discard the rows that are made meanwhile, without counting them for the LIMIT."""
        remaining, self.remaining = self.remaining, 0
        try:
            yield
        finally:
            self.remaining = remaining

    def flush(self) -> None:
        if not self.rows:
            return
        rows = self.rows[self._to_pass :: self._interval]
        left = self._to_pass - len(self.rows)
        self._to_pass = left if left >= 0 else left % self._interval
        self.rows.clear()
        if self.remaining is not None:
            del rows[self.remaining :]
            self.remaining -= len(rows)
        if rows:
            self.deliver(rows)
