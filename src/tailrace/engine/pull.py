"""Pull queries. Each runs its plan to the end over a snapshot, without the engine's lock.

A query is opened inside a transaction, which takes the snapshot. It then runs in steps of about a
millisecond. Between steps it lets other threads run, and stops if it was cancelled or its time is
up. A lookup of a few keys is not worth all that, and is answered at once (see `lookups`).
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, suppress
from itertools import islice, starmap
from math import inf
from time import monotonic, sleep
from typing import Any

from tailrace.dataflow.bounded_query import BoundedQuery
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.engine.backend import Batches, Snapshot
from tailrace.engine.row_buffer import RowBuffer
from tailrace.model.errors import AnalysisError, QueryStopped
from tailrace.model.records import Record
from tailrace.operators.base import BlockingOperator
from tailrace.operators.sorting import Sorter
from tailrace.plan.actions import PullQuery
from tailrace.plan.builders import ONE_ROW
from tailrace.plan.steps import Join, Scan, Step, inputs, scans
from tailrace.state.spilling import Spiller

TIMEOUT_PROPERTY = "query.timeout.ms"

_STEP_SECONDS = 0.001
_ROWS_PER_STEP = 512


class _LimitReached(Exception):
    """Ends the work of a query that has made all the rows that its LIMIT allows."""


class Pull:
    """One open pull query. Run its `steps` in one thread at a time. Any thread may `cancel` it."""

    def __init__(
        self,
        outer: Dataflow,
        lock: AbstractContextManager[Any],
        action: PullQuery,
        collector: Collector,
        take_snapshot: Callable[[], Snapshot],
        timeout_seconds: float,
    ) -> None:
        """`lock` guards the processing log of `outer`, which is told what the query has skipped."""
        self.timeout_seconds = timeout_seconds
        self._outer_log, self._lock, self._collector = outer.log, lock, collector
        self._span, self._stop_cause = action.query.span, ""
        self._log, self._buffer = ProcessingLog(), RowBuffer()
        self._skipped_at_close = 0
        limit = action.query.limit
        self._wanted = inf if limit is None else action.query.offset + limit  # Rows yet to make.
        self._query = BoundedQuery(action, outer, self._log, self._take)
        self._query.context.checkpoint = self._checkpoint
        self._paused_at = monotonic()
        self._deadline = self._paused_at + timeout_seconds
        self._snapshot = take_snapshot()
        self._spiller = Spiller(self._query.dataflow)
        self._steps = self._run(action.query.root)

    @property
    def skipped(self) -> int:
        """The number of records that the query has left out so far."""
        counts = (count for (what, _), count in self._log.tally.items() if what == "skipped")
        return self._skipped_at_close + sum(counts)

    def steps(self) -> Iterator[None]:
        """Each step may give the collector some rows. Call `close` after the last."""
        return self._steps

    def run(self) -> None:
        with closing(self):
            for _ in self._steps:
                pass

    def cancel(self, cause: str) -> None:
        """Have the query raise QueryStopped within a step or so."""
        self._stop_cause = cause

    def close(self) -> None:
        self._steps.close()
        self._snapshot.close()
        self._spiller.close()
        for _ in self._query.release():
            sleep(0)
        if self._log.tally:
            self._skipped_at_close = self.skipped
            with self._lock:
                self._outer_log.take_over(self._log)

    def overdue(self) -> QueryStopped:
        return QueryStopped(
            f"The query was stopped at its time limit of {self.timeout_seconds:g} s.",
            span=self._span,
            fix=f"Narrow it by key or time, or raise the limit: '{TIMEOUT_PROPERTY}', and on a "
            "server --max-query-seconds.",
        )

    def _run(self, root: Step) -> Generator[None, None, None]:
        stored = iter(self._snapshot.scans)
        batches = {
            id(scan): [[Record((), self._query.context.now_ms)]]
            if scan.source is ONE_ROW
            else next(stored)
            for scan in scans(root)
        }
        with suppress(_LimitReached):
            for _ in self._work(root, batches) if self._collector.remaining != 0 else ():
                yield from self._deliver()
        yield from self._deliver()

    def _take(self, rows: list[Any]) -> None:
        self._buffer.add(rows)
        self._wanted -= len(rows)
        if self._wanted <= 0:
            raise _LimitReached

    def _deliver(self) -> Iterator[None]:
        collector = self._collector
        for rows in self._buffer.drain():
            for start in range(0, len(rows) or 1, _ROWS_PER_STEP):
                self._checkpoint()
                collector.rows += starmap(collector.row, rows[start : start + _ROWS_PER_STEP])
                collector.flush()
                yield

    def _work(self, step: Step, batches: Mapping[int, Batches]) -> Iterator[None]:
        """Run a step to its end. A join's right input comes first, as the left looks it up."""
        if isinstance(step, Scan):
            yield from self._read(step, batches[id(step)])
        for child in inputs(step)[:: -1 if isinstance(step, Join) else 1]:
            yield from self._work(child, batches)
        for operator in self._query.operators_of(step):
            if isinstance(operator, BlockingOperator):
                rows = operator.drain()
                while self._query.run(_count_up_to, rows, _ROWS_PER_STEP):
                    if isinstance(operator, Sorter):  # Its own rows are in no state store.
                        self._make_room(_ROWS_PER_STEP)
                    yield
            else:
                self._query.run(operator.finish)
                yield

    def _read(self, scan: Scan, batches: Batches) -> Iterator[None]:
        """One record can cost little or much, so a step's size follows the time of the last."""
        size = 16
        for batch in batches:
            start = 0
            while True:
                records = batch[start : start + size]
                self._make_room(len(records))
                loop, started_at = self._query.scan_loop(scan), monotonic()
                self._query.run(loop, records)
                if monotonic() - started_at > _STEP_SECONDS:
                    size = size // 2 or 1
                elif len(records) == size:
                    size *= 2
                yield
                if (start := start + len(records)) >= len(batch):
                    break

    def _make_room(self, rows: int) -> None:
        """Move state to disk if it is past the budget. Operators and code are then made anew."""
        if before_turn := self._query.dataflow.before_turn:
            before_turn(rows)

    def _checkpoint(self) -> None:
        if self._stop_cause:
            raise QueryStopped(self._stop_cause, span=self._span)
        if (now := monotonic()) > self._deadline:
            raise self.overdue()
        if now - self._paused_at > _STEP_SECONDS:
            sleep(0)  # Python would make another thread wait 5 ms, each time that it needs to run.
            self._paused_at = monotonic()


def _count_up_to(steps: Iterator[None], most: int) -> int:
    return len(list(islice(steps, most)))


def about_skipped(count: int) -> str:
    return f"The query skipped {count:,} record{'s' * (count > 1)}."


def timeout_seconds(properties: Mapping[str, str], action: PullQuery) -> float:
    """Return the time limit that the properties set. It is infinite if they set none."""
    text = properties.get(TIMEOUT_PROPERTY, "0")
    if not (text.isascii() and text.isdecimal() and len(text) <= 15):
        fix = "SET it to a whole number of milliseconds, or to '0' for no limit."
        raise AnalysisError(f"{TIMEOUT_PROPERTY} is {text!r}.", span=action.query.span, fix=fix)
    return int(text) / 1000 or inf
