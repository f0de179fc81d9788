"""Parquet files by date as a sink, which has each row exactly once.

Rows gather until there are many, or the oldest has waited long enough. They are then one batch,
with a file for each date. A file is named after its batch, so after a crash the same rows go to the
same file again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic, time_ns
from typing import Any

from tailrace.connectors.batches import Batches
from tailrace.connectors.parquet.gathered import Gathered, Row
from tailrace.connectors.parquet.stores import Store
from tailrace.connectors.protocols import Deliver, Offset, Output, Sink
from tailrace.dataflow.collectors import Collector
from tailrace.formats.json_values import to_json
from tailrace.formats.writers import DELETED
from tailrace.model.errors import UsageError
from tailrace.model.sources import Column
from tailrace.model.text import date_text
from tailrace.model.types import BOOLEAN, DATE, TIMESTAMP
from tailrace.model.windows import DAY_MS
from tailrace.plan.analysis import is_window_bound
from tailrace.plan.steps import Query

# The wait doubles with each batch. So a new output soon shows that it works, and then is calm.
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 5.0, 900.0
_MOST_BYTES = 64 * 2**20
_NO_DATE = "__HIVE_DEFAULT_PARTITION__"  # Readers of such folders take this for NULL.


class ParquetSink(Sink):
    retries_in_memory = True

    def __init__(self, output: Output, store: Store, every_seconds: float | None) -> None:
        self.name, self.key = store.name, output.key_for(store.name)
        self._output, self._store, self._is_checked = output, store, False
        self._dated_by, self._per_day = _date_rule(output, store.name)
        self._columns = [*output.columns, *[Column(DELETED, BOOLEAN)] * output.deletes]
        self._gathered = Gathered(self._columns, self._refuse)
        self._seconds = every_seconds or _FIRST_WAIT_SECONDS
        self._longest_seconds = every_seconds or _LONGEST_WAIT_SECONDS
        self._due_at = 0.0

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        place, per_day = self._dated_by, self._per_day

        def maker(*mark: bool | None) -> Callable[..., Row]:
            def row(*values: Any) -> Row:
                time = values[place]
                return None if time is None else time // per_day, *values[1:], *mark

            return row

        row = maker(None) if self._output.deletes else maker()
        if self._output.is_pull:  # Its rows have no time, so the run's start stands in.
            row = partial(row, time_ns() // 10**6)
            return Collector(query, row, row, deliver)
        collector = Collector(query, row, maker(True), deliver)
        collector.is_timed = True
        return collector

    def open(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        self._batches = Batches(offset, announce)

    def connect(self) -> None:
        if not self._is_checked:
            self._store.check()
            self._is_checked = True

    def write(self, rows: Sequence[Any]) -> None:
        if not self._gathered.count:
            self._due_at = monotonic() + self._seconds
        self._gathered.add(rows)
        self._output.on_written(self.name, len(rows), ())
        # A run over files has an end, so it can wait for full files.
        is_due = self._is_full if self._output.is_ending() else self.wait_seconds() <= 0
        if is_due and not self._output.is_resumed:
            self.flush()

    def wait_seconds(self) -> float:
        count = self._gathered.count
        seconds = self._due_at - monotonic() if count and not self._is_full else 0
        return max(seconds, self._batches.wait_seconds(count))

    def flush(self) -> Offset:
        if count := self._gathered.count:
            base = self._batches.rows
            for batch in self._batches.cut(count):
                name = f"part-{batch.start:012}-{batch.name}.parquet"
                for day, data in self._gathered.files(batch.start - base, batch.end - base):
                    date = _NO_DATE if day is None else date_text(day)
                    self._store.put(f"date={date}", name, data)
            self._batches.advance(count)
            self._gathered.clear()
            self._seconds = min(2 * self._seconds, self._longest_seconds)
        return self._batches.offset

    def close(self) -> None:
        self.flush()

    @property
    def _is_full(self) -> bool:
        return self._gathered.size_bytes >= _MOST_BYTES

    def _refuse(self, row: Row, cause: str) -> None:
        values = dict(zip((each.name for each in self._columns), row[1:], strict=False))
        self._output.refuse(self.name, cause, to_json(values).decode())


def _date_rule(output: Output, name: str) -> tuple[int, int]:
    """Return the place of a row's time, where 0 is ROWTIME and 1 its first column, and its unit."""
    for place, column in enumerate(output.columns, 1):
        if column.name.upper() == "DATE":  # Readers put the folder's date in this column's place.
            if column.type != DATE:
                cause = f"The folders of {name} give a column named date, and so does the query."
                raise UsageError(cause, fix="Give it another name with AS, or make it a DATE.")
            return place, 1
    terms = list(enumerate((each.term for each in output.query.outputs), 1))
    places = [at for at, term in terms if is_window_bound(term, names=["WINDOWSTART"])]
    if output.is_pull:
        places += (at for at, term in terms if term.type == TIMESTAMP)
    return next(iter(places), 0), DAY_MS
