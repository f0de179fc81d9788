"""Push and pull queries. Each server reads their topics itself, so any gives the whole answer."""

from collections.abc import Iterator
from itertools import groupby
from time import monotonic

from msgspec.structs import replace

from tailrace.backends.kafka.records import Catcher, Decoder, open_node, put_records
from tailrace.backends.kafka.tails import Part, Run, Tail
from tailrace.backends.kafka.topics import places_of
from tailrace.backends.local.readers import Position
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker, KafkaFailure
from tailrace.connectors.kafka.reader import Reader
from tailrace.dataflow.dataflow import Clock, Dataflow
from tailrace.dataflow.graph import Collector, RunningQuery
from tailrace.engine.tables import keep_table, remembers_tables
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.operators.per_key import KEY_TIMEOUT_MS
from tailrace.plan.steps import scans


class Follower:
    """A push query. With no start it shows only what is new, but it knows its tables' rows."""

    def __init__(
        self, broker: Broker, running: RunningQuery, start_ms: int | None, dataflow: Dataflow
    ) -> None:
        assert isinstance(running.sink, Collector)
        self.running, self.collector, self.dataflow = running, running.sink, dataflow
        self.position = Position({})  # It reads no log of a data folder.
        self.is_stopped = False
        sources = [scan.source for scan in scans(running.query.root)]
        for source in sources:
            open_node(dataflow, source).counts_offsets = True
        dataflow.graph.queries[running.id] = running
        self.has_idle_timeout = dataflow.graph.has_idle_timeout()
        self._parts = {source.name: self._part(broker, source, start_ms) for source in sources}
        self.tail = Tail(list(self._parts.values()))

    @property
    def is_done(self) -> bool:
        return self.is_stopped or self.collector.remaining == 0

    def fetch(self) -> list[Run] | None:
        return None if self.is_done else self.tail.take() or None

    def take(self, runs: list[Run]) -> None:
        for source, records in runs:
            for is_old, run in groupby(records, self._parts[source.name].is_history):
                limit = self.collector.remaining
                self.collector.remaining = 0 if is_old else limit
                put_records(self.dataflow, source, list(run))
                if is_old:
                    self.collector.remaining = limit

    def pump(self, seconds: float) -> None:
        """Take what has come, for no longer than about some time."""
        deadline = monotonic() + seconds
        while monotonic() < deadline and (runs := self.fetch()):
            self.take(runs)
        if self.has_idle_timeout and self.tail.is_current:
            self.dataflow.tick()

    def _part(self, broker: Broker, source: Source, start_ms: int | None) -> Part:
        places = places_of(source)
        if not source.is_table or (start_ms is None and not remembers_tables(self.running.query)):
            return Part(broker, self.dataflow, source, broker.starts(places, start_ms))
        history = broker.starts(places, None) if start_ms is None else None
        return Part(broker, self.dataflow, source, broker.starts(places, 0), history=history)


class TableCopy:
    """A table's rows, in memory, for pull queries."""

    def __init__(self, broker: Broker, source: Source, clock: Clock) -> None:
        self.source = source
        self._broker, self._dataflow = broker, Dataflow(clock)
        self.node = open_node(self._dataflow, replace(source, deduplication=None))
        keep_table(self.node, bounded=False)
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


def stream_records(broker: Broker, source: Source, clock: Clock) -> Iterator[Record]:
    """Yield what a stream holds now, as its readers would be given it."""
    places, dataflow, taken = places_of(source), Dataflow(clock), Catcher()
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
