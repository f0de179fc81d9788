"""Pull queries. Each server reads their topics itself, so any gives the whole answer."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from time import monotonic

from msgspec.structs import replace

from tailrace.backends.kafka.nodes import RecordBuffer, open_node
from tailrace.compile.windows import grace_ms
from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.reader import Reader
from tailrace.connectors.kafka.records import Decoder, put_records
from tailrace.connectors.kafka.schema_registry import RegistryFailure
from tailrace.connectors.kafka.tails import Part, Tail
from tailrace.connectors.kafka.topics import as_it_is, places_of
from tailrace.dataflow.clock import Clock
from tailrace.dataflow.dataflow import Dataflow
from tailrace.engine.backend import Batches, Snapshot
from tailrace.engine.tables import copied_rows, keep_table, stored_records
from tailrace.model.keys import key_of
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.operators.per_key import KEY_TIMEOUT_MS
from tailrace.state.spilling import Spiller

_TICK_SECONDS = 0.05


Ends = Mapping[Place, int]  # For each partition, the offset before which a query reads.


class PullReader:
    """Finds the records for pull queries. It keeps a copy of each table that has been asked for.

    The first query on a table makes that copy, without the engine's lock. From then on the copy is
    used only under that lock, and has just the latest records to catch up on.
    """

    def __init__(self, broker: Broker, clock: Clock, budget: MemoryBudget) -> None:
        self._broker, self._clock, self._budget = broker, clock, budget
        self._copies: dict[str, TableCopy] = {}
        self._made: deque[TableCopy] = deque()  # On their way from a query's thread to `_copies`.

    def look_up(self, request: ScanRequest) -> Iterator[Record] | None:
        """Return a table's rows from its copy, or None if the topic has to be read."""
        self._adopt()
        name = request.source.name
        if (copy := self._copies.get(name)) is None:
            return None
        now, topic_id = as_it_is(self._broker, request.source)
        if copy.source != request.source or copy.topic != (now.partitions, topic_id):
            self._copies.pop(name).close()
            return None
        try:
            for _ in copy.catch_up(self._ends(request.source)):
                pass
        except RegistryFailure:  # It has read past records that it could not take in.
            self._copies.pop(name).close()
            raise
        return (
            None
            if copy.has_lost(request)
            else stored_records(copy.node, request.keys, request.windows)
        )

    def snapshot(self, requests: Sequence[ScanRequest]) -> Snapshot:
        scans: list[Batches] = []
        reading = ExitStack()
        for request in requests:
            if not request.reads_log and (rows := self.look_up(request)) is not None:
                scans.append(copied_rows(self._copies[request.source.name].node, rows))
                continue
            source, ends = request.source, self._ends(request.source)
            batches = (
                topic_records(self._broker, source, self._clock, ends)
                if request.reads_log
                else self._table_rows(request, ends, is_copied=source.name in self._copies)
            )
            scans.append(reading.enter_context(closing(batches)))
        return Snapshot(scans, reading.close)

    def keep_only(self, sources: Mapping[str, Source]) -> None:
        self._adopt()
        for name in [name for name, c in self._copies.items() if c.source != sources.get(name)]:
            self._copies.pop(name).close()

    def close(self) -> None:
        self.keep_only({})

    def _adopt(self) -> None:
        while self._made:
            copy = self._made.popleft()
            if self._copies.setdefault(copy.source.name, copy) is not copy:
                copy.close()

    def _ends(self, source: Source) -> Ends:
        return self._broker.ends(places_of(as_it_is(self._broker, source)[0]), stable=True)

    def _table_rows(
        self, request: ScanRequest, ends: Ends, *, is_copied: bool
    ) -> Generator[list[Record], None, None]:
        rows = None
        if not is_copied:
            with ExitStack() as unfinished:
                copy = TableCopy(self._broker, request.source, self._clock, self._budget)
                unfinished.callback(copy.close)
                yield from ([] for _ in copy.catch_up(ends))
                rows = None if copy.has_lost(request) else copy.rows(request)
                unfinished.pop_all()
            self._made.append(copy)
        if rows is None:  # Memory keeps only so many windows. The topic has them all.
            with closing(
                TableCopy(self._broker, request.source, self._clock, self._budget, request)
            ) as copy:
                yield from ([] for _ in copy.catch_up(ends))
                rows = copy.rows(request)
        yield from rows


class TableCopy:
    """All rows of a table, read from its topic for pull queries."""

    def __init__(
        self,
        broker: Broker,
        source: Source,
        clock: Clock,
        budget: MemoryBudget,
        only: ScanRequest | None = None,
    ) -> None:
        """With `only`, it keeps the keys and windows of that query, however many they are."""
        self.source, self._only = source, only
        self._broker, self._dataflow = broker, Dataflow(clock, budget=budget)
        self._spiller = Spiller(self._dataflow)
        self.node = open_node(
            self._dataflow, replace(source, deduplication=None, series_limit=None)
        )
        keep_table(self.node, bounded=only is not None)
        self._decoder, self._reader = (
            Decoder(source, self._dataflow.log, broker.schemas),
            Reader(broker),
        )
        now, topic_id = as_it_is(broker, source)
        self.topic = now.partitions, topic_id
        self._reader.add(dict.fromkeys(places_of(now), 0))

    def catch_up(self, ends: Ends) -> Iterator[None]:
        """Take in the records up to these offsets, with a pause after each batch."""
        source = self.source
        for (_, partition), messages in self._reader.until(ends):
            records = self._decoder.records(partition, messages)
            if self._only:
                records = _asked_for(self._only, source, records)
            put_records(self._dataflow, source, records)
            if source.window and (table := self.node.table) and records:
                newest_ms = max(record.window[0] for record in records if record.window)
                open_ms = grace_ms(source.window, final=False, bounded=False)
                open_ms += KEY_TIMEOUT_MS * source.window.time_per_key
                table.forget(
                    min(newest_ms, self._dataflow.clock()) - open_ms - source.window.size_ms
                )
            yield

    def has_lost(self, request: ScanRequest) -> bool:
        return self.node.table is not None and self.node.table.has_lost(request.windows)

    def rows(self, request: ScanRequest) -> Batches:
        return copied_rows(self.node, stored_records(self.node, request.keys, request.windows))

    def close(self) -> None:
        self._reader.close()
        self._spiller.close()


def _asked_for(request: ScanRequest, source: Source, records: list[Record]) -> list[Record]:
    if request.windows:
        low_ms, high_ms = request.windows.starts
        records = [each for each in records if each.window and low_ms <= each.window[0] <= high_ms]
    if request.keys is not None:
        keys = set(map(key_of, request.keys))
        places = [at for at, column in enumerate(source.columns) if column.role == "key"]
        records = [each for each in records if key_of([each.values[at] for at in places]) in keys]
    return records


def topic_records(
    broker: Broker, source: Source, clock: Clock, ends: Ends
) -> Generator[list[Record], None, None]:
    """Yield a source's records up to some offsets, with the times that its queries would see."""
    places, dataflow, taken = list(ends), Dataflow(clock), RecordBuffer()
    open_node(dataflow, source).log = taken
    tail = Tail([Part(broker, dataflow, source, broker.starts(places, 0), ends=ends)])
    try:
        moved_at = monotonic()
        while not tail.is_current:
            for _, records in (runs := tail.take()):
                put_records(dataflow, source, records)
            yield taken.drain()
            if runs:
                moved_at = monotonic()
            elif monotonic() - moved_at > broker.timeout_seconds:
                raise KafkaFailure(f"Topic {source.topic} gives no more records.")
            else:
                tail.rest()
    finally:
        tail.close()
