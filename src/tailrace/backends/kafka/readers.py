"""Push and pull queries. Each server reads their topics itself, so any gives the whole answer."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import groupby
from time import monotonic

from msgspec.structs import replace

from tailrace.backends.kafka.nodes import RecordBuffer, open_node
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker, KafkaFailure
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.records import Decoder, put_records
from tailrace.connectors.kafka.schema_registry import RegistryFailure
from tailrace.connectors.kafka.tails import Part, Tail
from tailrace.connectors.kafka.topics import places_of
from tailrace.dataflow.clock import Clock
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import RunningQuery
from tailrace.engine.backend import Chunk
from tailrace.engine.tables import keep_table, stored_records
from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.per_key import KEY_TIMEOUT_MS
from tailrace.plan.actions import PullQuery
from tailrace.plan.analysis import remembers_tables
from tailrace.plan.steps import scans

_TICK_SECONDS = 0.05


class PushReader:
    """Reads the source topics of one push query.

    Without a start time, the query shows only new records. It still reads its tables from the
    beginning, so that a join can find their rows.
    """

    def __init__(
        self, broker: Broker, running: RunningQuery, start_ms: int | None, dataflow: Dataflow
    ) -> None:
        self.dataflow, self._running, self._tick_at = dataflow, running, 0.0
        sources = [scan.source for scan in scans(running.query.root)]
        for source in sources:
            open_node(dataflow, source).counts_offsets = True
        dataflow.graph.queries[running.id] = running
        self._parts = {source.name: self._part(broker, source, start_ms) for source in sources}
        self._tail = Tail(list(self._parts.values()))

    def fetch(self) -> list[Chunk]:
        chunks = [
            Chunk(partial(put_records, self.dataflow, source, list(run)), is_history)
            for source, records in self._tail.take()
            for is_history, run in groupby(records, self._parts[source.name].is_history)
        ]
        if self._running.idle_timeouts_ms and self._tail.is_current and monotonic() > self._tick_at:
            self._tick_at = monotonic() + _TICK_SECONDS
            chunks.append(Chunk(self.dataflow.tick))
        return chunks

    def is_current(self) -> bool:
        return self._tail.is_current

    def lag(self) -> int:
        return 0  # Only the broker knows, and asking it would hold the engine up.

    def close(self) -> None:
        self._tail.close()

    def _part(self, broker: Broker, source: Source, start_ms: int | None) -> Part:
        places = places_of(source)
        if not source.is_table or (start_ms is None and not remembers_tables(self._running.query)):
            return Part(broker, self.dataflow, source, broker.starts(places, start_ms))
        history = broker.starts(places, None) if start_ms is None else None
        return Part(broker, self.dataflow, source, broker.starts(places, 0), history=history)


class PullReader:
    """Finds the records for pull queries. It keeps a copy of each table that has been asked for."""

    def __init__(self, broker: Broker, clock: Clock) -> None:
        self._broker, self._clock = broker, clock
        self._copies: dict[str, TableCopy] = {}

    def records(self, action: PullQuery) -> Iterator[Record]:
        source = scans(action.query.root)[0].source
        if not source.is_table:
            return stream_records(self._broker, source, self._clock)
        if source.name not in self._copies:
            self._copies[source.name] = TableCopy(self._broker, source, self._clock)
        try:
            (copy := self._copies[source.name]).catch_up()
        except RegistryFailure:  # It has read past records that it could not take in.
            self._copies.pop(source.name).close()
            raise
        if copy.node.table and copy.node.table.has_lost(action.windows):
            # Memory keeps only so many windows. The topic has them all, so it is read again.
            with closing(TableCopy(self._broker, source, self._clock, only=action)) as copy:
                copy.catch_up()
        return iter(list(stored_records(copy.node, action.keys, action.windows)))

    def keep_only(self, sources: Mapping[str, Source]) -> None:
        for name in [name for name, c in self._copies.items() if c.source != sources.get(name)]:
            self._copies.pop(name).close()

    def close(self) -> None:
        self.keep_only({})


class TableCopy:
    """All rows of a table, read from its topic into memory for pull queries."""

    def __init__(
        self, broker: Broker, source: Source, clock: Clock, only: PullQuery | None = None
    ) -> None:
        """With `only`, it keeps the keys and windows of that query, however many they are."""
        self.source, self._only = source, only
        self._broker, self._dataflow = broker, Dataflow(clock)
        self.node = open_node(self._dataflow, replace(source, deduplication=None))
        keep_table(self.node, bounded=only is not None)
        self._decoder, self._reader = (
            Decoder(source, self._dataflow.log, broker.schemas),
            Reader(broker),
        )
        self._reader.add(dict.fromkeys(places_of(source), 0))

    def catch_up(self) -> None:
        """Take in all that had been committed when this was called."""
        source, table = self.source, self.node.table
        ends = self._broker.ends(places_of(source), stable=True)
        for (_, partition), messages in self._reader.until(ends):
            records = self._decoder.records(partition, messages)
            if self._only:
                records = _asked_for(self._only, source, records)
            put_records(self._dataflow, source, records)
            if source.window and table and records:
                newest_ms = max(record.window[0] for record in records if record.window)
                open_ms = grace_ms(source.window, final=False, bounded=False)
                open_ms += KEY_TIMEOUT_MS * source.window.time_per_key
                table.forget(
                    min(newest_ms, self._dataflow.clock()) - open_ms - source.window.size_ms
                )

    def close(self) -> None:
        self._reader.close()


def _asked_for(action: PullQuery, source: Source, records: list[Record]) -> list[Record]:
    if action.windows:
        low_ms, high_ms = action.windows.starts
        records = [each for each in records if each.window and low_ms <= each.window[0] <= high_ms]
    if action.keys is not None:
        keys = set(map(key_of, action.keys))
        places = [at for at, column in enumerate(source.columns) if column.role == "key"]
        records = [each for each in records if key_of([each.values[at] for at in places]) in keys]
    return records


def stream_records(broker: Broker, source: Source, clock: Clock) -> Iterator[Record]:
    """Yield the records that a stream holds now, with the times that its queries would see."""
    places, dataflow, taken = places_of(source), Dataflow(clock), RecordBuffer()
    open_node(dataflow, source).log = taken
    ends = broker.ends(places, stable=True)
    tail = Tail([Part(broker, dataflow, source, broker.starts(places, 0), ends=ends)])
    try:
        moved_at = monotonic()
        while not tail.is_current:
            for _, records in (runs := tail.take()):
                put_records(dataflow, source, records)
            yield from taken.drain()
            if runs:
                moved_at = monotonic()
            elif monotonic() - moved_at > broker.timeout_seconds:
                raise KafkaFailure(f"Topic {source.topic} gives no more records.")
            else:
                tail.rest()
    finally:
        tail.close()
