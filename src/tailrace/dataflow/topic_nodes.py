"""A stream or a table in the graph of running queries."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from tailrace.compile.event_time import TimeReader, region_of
from tailrace.model.flat_records import FlatRecords
from tailrace.model.positions import Marker
from tailrace.model.records import Record
from tailrace.model.repeated_hour import Hours
from tailrace.model.sources import Source
from tailrace.operators.base import Context, Operator
from tailrace.operators.deduplication import Deduplicator, deduplicator_for
from tailrace.operators.guard import TimestampGuard
from tailrace.operators.known_series import KnownSeries
from tailrace.operators.memory_store import MemoryStores
from tailrace.operators.repeated_records import RepeatedRecords
from tailrace.operators.state_store import MEMORY, StateStore
from tailrace.operators.tables import TableState

# Takes a name, such as `aggregate-1`, and returns that state store of a query or a source.
StoreFactory = Callable[[str], StateStore]


def in_memory(name: str) -> StateStore:
    return MEMORY


class Log(Protocol):
    """A topic log: it keeps a source's records for queries that read them later."""

    markers: list[Marker]  # The loop notes here that windows have closed.

    @property
    def pending(self) -> list[Record] | FlatRecords:
        """The loop adds each record here."""

    def seal(self) -> None:
        """Store the pending records."""


class TopicNode:
    """A stream or table in the graph, with its offsets, its log and its own state."""

    def __init__(
        self, source: Source, context: Context, stores: StoreFactory | None = None
    ) -> None:
        self.stores = stores or MemoryStores()
        self.open_table: Callable[[TopicNode], None] | None = None  # It sets `table`.
        self.offsets = [0]  # The next offset of each partition.
        self.partition = 0  # The partition of the latest record.
        self.partitioner: Mapping[Any, int] | None = None  # Gives a key's partition.
        self.counts_offsets = False  # Whether any query reads ROWOFFSET.
        # Whether readers must decode every column in full, even if no query reads it.
        self.is_whole = False
        self.log: Log | None = None
        self.guard = TimestampGuard(context, source)
        self.deduplicator: Deduplicator | RepeatedRecords | None = None
        self.known_series: KnownSeries | None = None
        self.table: TableState | None = None  # A table's current records, if they are kept.
        self.changes: deque[Record] | None = None  # Its latest changes, if no log has them.
        # These are called with each record that a query writes to this source.
        self.listeners: list[Callable[[Record], None]] = []
        # Passes a record on to the other sources on the same topic.
        self.relay: Callable[..., None] | None = None
        self._hours: Hours | None = None
        self.redefine(source)

    def redefine(self, source: Source) -> None:
        self.source = source
        self.guard.redefine(source)
        if self._hours is None and region_of(source.time):
            self._hours = self.stores("repeated hour").map("keys", in_place=False)
        self.time = TimeReader(source, self.guard.context, self._hours) if source.time else None
        rule = source.deduplication
        path = (*source.time.path, *source.time.more) if source.time else ()
        if rule is None:
            self.deduplicator = None
        elif self.deduplicator is None or not self.deduplicator.suits(rule, path):
            self.deduplicator = deduplicator_for(rule, path, self.guard, self.stores("repeats"))
        if self.deduplicator:
            self.deduplicator.has_written_span = source.writes_deduplicate_for
        if source.series_limit is None:
            self.known_series = None
        else:
            self.known_series = self.known_series or KnownSeries(self.stores("series"))
            self.known_series.follow(source.series_limit)

    @property
    def operators(self) -> list[Operator]:
        return list(filter(None, (self.deduplicator, self.known_series, self.table)))

    def has_store(self, name: str) -> bool:
        own = {"rows": self.table, "series": self.known_series}
        return own.get(name, self.deduplicator) is not None

    def reopen(self, names: Collection[str]) -> None:
        """Make the operators of these state stores again."""
        if "rows" in names and self.open_table is not None:
            self.open_table(self)
        if "repeats" in names:
            self.deduplicator = None
        if "series" in names:
            self.known_series = None
        if "repeats" in names or "series" in names:
            self.redefine(self.source)

    def seal_early(self) -> None:
        """Store the records that a long turn has added so far."""
        assert self.log is not None
        count = len(self.log.pending)
        self.log.seal()
        if self.table is not None:
            self.table.writable.store.note_set(count)
