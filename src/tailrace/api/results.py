"""A subscription: the rows of a push query, as they come."""

from collections import deque
from collections.abc import Callable
from math import inf
from threading import TIMEOUT_MAX, Condition
from time import monotonic
from typing import Any, Self

from tailrace.dataflow.dict_rows import dict_collector
from tailrace.formats.frames import Row, Rows
from tailrace.plan.analysis import shown_columns
from tailrace.plan.steps import Query


class Subscription:
    """The rows of a push query. They wait here until they are read, from any thread.

    Iterating, with `for` or `async for`, waits for more rows. It ends at the query's LIMIT, or
    when the subscription or its connection is finished or closed. A wait that is cancelled, as by
    `asyncio.wait_for`, takes no row and ends nothing.
    """

    def __init__(self, query: Query, make: Callable[[Row], Any] | None = None) -> None:
        """`make` turns each dict into the caller's own type of row."""
        self.columns = tuple(shown_columns(query))
        self.passed_over = 0  # How many stored records it does not read, as it starts from now.
        self.collector = dict_collector(query, self._deliver)
        self.collector.end = self._end
        self.on_close: Callable[[], None] = lambda: None  # The connection sets it.
        self._make = make
        self._rows: deque[Row] = deque()
        self._given = 0  # How many rows the caller has been given.
        self._done = 0  # How many of those it has dealt with, as it has asked for more since.
        self._ended = query.limit == 0
        self._changed = Condition()
        self._wakers: list[Callable[[], object]] = []

    def poll(self, timeout: float = 0) -> Any:
        """Return the rows that have come since the last call, waiting up to `timeout` s for one."""
        rows = self._take(inf, timeout)
        return rows if self._make else Rows(rows, self.columns)

    def close(self) -> None:
        """Stop the query. Rows that have already come can still be read."""
        self.on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, *exception)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        for row in self._take(1, inf):
            return row
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        """No `await` stands between taking a row and returning it, so none is lost to a timeout."""
        import asyncio

        self._done = self._given
        while True:
            if self._must_read():
                await asyncio.to_thread(self._read)
            with self._changed:
                if self._rows:
                    return self._pop(1)[0]
                if self._ended and not self._must_read():
                    raise StopAsyncIteration
            await self._until_ready()

    async def _until_ready(self) -> None:
        import asyncio

        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(changed.set)

        with self._changed:
            if self._is_ready():
                return
            self._wakers.append(wake)
        try:
            await changed.wait()
        finally:
            self._wakers.remove(wake)

    def _take(self, most: float, timeout: float) -> list[Any]:
        self._done, deadline = self._given, monotonic() + timeout
        while True:
            if self._must_read():
                self._read()
            with self._changed:
                if not self._rows:
                    self._changed.wait_for(self._is_ready, min(deadline - monotonic(), TIMEOUT_MAX))
                if self._rows or not self._must_read():
                    return self._pop(most)

    def _pop(self, most: float) -> list[Any]:
        """If `make` raises, the row is not given again, but those before it are not lost."""
        taken: list[Any] = []
        if self._make is None and most >= len(self._rows):
            taken += self._rows
            self._rows.clear()
        while self._rows and len(taken) < most:
            try:
                taken.append(self._make(self._rows[0]) if self._make else self._rows[0])
            except Exception:
                if taken:
                    break
                self._rows.popleft()
                self._given += 1
                raise
            self._rows.popleft()
        self._given += len(taken)
        return taken

    def _must_read(self) -> bool:
        """Say whether `_read` has work. It has none here, where the engine delivers the rows."""
        return False

    def _read(self) -> None:
        pass

    def _is_ready(self) -> bool:
        return bool(self._rows) or self._ended or self._must_read()

    def _deliver(self, rows: list[Row]) -> None:
        with self._changed:
            self._rows.extend(rows)
            self._ended |= self.collector.remaining == 0
            self._wake()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._wake()

    def _wake(self) -> None:
        self._changed.notify_all()
        for wake in list(self._wakers):
            wake()
