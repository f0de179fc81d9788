"""Query results as dicts: all at once for a pull query, and as they come for a subscription."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from threading import Condition
from typing import Self

from tailrace.dataflow.dict_rows import dict_collector
from tailrace.formats.frames import Row, Rows
from tailrace.plan.analysis import result_columns
from tailrace.plan.steps import Query


class Subscription:
    """The rows of a push query. They wait here until they are read, from any thread.

    Iterating, with `for` or `async for`, waits for more rows. It ends at the query's LIMIT, or
    when the subscription or its connection is finished or closed.
    """

    def __init__(self, query: Query) -> None:
        self.columns = tuple(result_columns(query))
        self.passed_over = 0  # How many stored records it does not read, as it starts from now.
        self.collector = dict_collector(query, self._deliver)
        self.collector.end = self._end
        self.on_close: Callable[[], None] = lambda: None  # The connection sets it.
        self._rows: deque[Row] = deque()
        self._ended = query.limit == 0
        self._changed = Condition()
        self._wakers: list[Callable[[], object]] = []

    def poll(self, timeout: float = 0) -> Rows:
        """Return the rows that have come since the last call, waiting up to `timeout` s for one."""
        with self._changed:
            if timeout:
                self._changed.wait_for(self._is_ready, timeout)
            rows = Rows(self._rows, self.columns)
            self._rows.clear()
        return rows

    def close(self) -> None:
        """Stop the query. Rows that have already come can still be read."""
        self.on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Row]:
        while True:
            with self._changed:
                self._changed.wait_for(self._is_ready)
                if not self._rows:
                    return
                row = self._rows.popleft()
            yield row

    async def __aiter__(self) -> AsyncIterator[Row]:
        import asyncio

        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(changed.set)

        self._wakers.append(wake)
        try:
            while True:
                with self._changed:
                    changed.clear()
                    ended, row = self._ended, self._rows.popleft() if self._rows else None
                if row is not None:
                    yield row
                elif ended:
                    return
                else:
                    await changed.wait()
        finally:
            self._wakers.remove(wake)

    def _is_ready(self) -> bool:
        return bool(self._rows) or self._ended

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
