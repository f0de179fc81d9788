"""What an engine needs of the place where its catalog, logs and state live.

The engine decides what a statement means and whether it is allowed. The backend only keeps the
outcome, and runs the queries over the records that it holds. The engine calls a backend from one
thread at a time, and, apart from `close`, only inside `transaction`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, MutableMapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.stored_queries import StoredQuery
from tailrace.functions.registry import Functions
from tailrace.model.errors import Span
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.model.types import SqlType
from tailrace.operators.state_store import StateStore
from tailrace.plan.catalog import Catalog
from tailrace.plan.statements.inference import SchemaLookup

Result = TypeVar("Result")
SUBSCRIPTION_PREFIX = (
    "subscription "  # Starts the output name of the library's named subscriptions.
)

Metadata = MutableMapping[Any, Any]  # Plain data, by a text or a tuple.
# Each list must be quick to get, so that a query can be stopped in between. It may be empty.
Batches = Iterable[list[Record]]


class Gap(Struct):
    """What a log has lost of a query's input: nothing past this position, or after this time."""

    position: int
    time_ms: int


class StoredInput(Protocol):
    """What a query has been given so far. CREATE OR REPLACE computes added aggregates from it."""

    gap: Gap | None
    is_start_known: bool  # If not, it may also have records from before the query started.

    def scratch(self, name: str, /) -> StateStore:
        """Return a state store that lasts until `close`."""

    def replay(self, dataflow: Dataflow, running: RunningQuery) -> None:
        """Give it all to a query in a dataflow of its own."""

    def discard_state(self, but_for: Collection[str], /) -> None:
        """Delete the old query's state stores, except for some."""

    def close(self) -> None: ...


class CatalogStore(Protocol):
    """Keeps the changes that the engine makes to its catalog and its graph of queries."""

    @property
    def script_history(self) -> Metadata:
        """Which statements of start-up scripts have been carried out. Set it inside `change`."""

    def refresh(self) -> None:
        """Take in every change that another server has made so far."""

    def change(self, work: Callable[[], Result]) -> Result:
        """Do work that changes the catalog. It is done again if another server was first."""

    def check_source(self, source: Source, span: Span) -> Source:
        """Return a source as it would be on its topic, or raise if the topic does not suit it."""

    def add_source(self, source: Source) -> TopicNode:
        """Add a stream or table to the catalog and to the graph."""

    def replace_source(self, old: Source, new: Source) -> None: ...

    def drop_source(self, source: Source, *, deletes_topic: bool) -> None: ...

    def put_type(self, name: str, type_: SqlType | None) -> None: ...

    def next_query_number(self) -> int: ...

    def add_query(self, running: RunningQuery, stored: StoredQuery, start_ms: int | None) -> None:
        """Keep a new query, and have it read streams from a time, or from now."""

    def stored_query(self, running: RunningQuery) -> StoredQuery: ...

    def stored_input(self, running: RunningQuery) -> StoredInput | None:
        """Return None if there is no log to read again."""

    def replace_query(self, running: RunningQuery, stored: StoredQuery) -> None: ...

    def drop_query(self, running: RunningQuery) -> None: ...

    def pause(self, running: RunningQuery) -> None: ...

    def resume(self, running: RunningQuery) -> None: ...


class Chunk(Struct):
    """Records that were fetched for a push query."""

    process: Callable[[], None]  # Runs the query over them. It does not need the engine's lock.
    is_history: bool = False  # They are from before the query's start, and only build its state.


class TopicReader(Protocol):
    """Reads committed records for one push query, at that query's own pace."""

    dataflow: Dataflow  # It runs the query.

    def fetch(self) -> Sequence[Chunk]:
        """Return the next records, or nothing if there are none yet. This does not wait."""

    def is_current(self) -> bool:
        """Say whether all that has been committed has been fetched."""

    def lag(self) -> int | None:
        """Return how many records are waiting, or None if that is not known."""

    def close(self) -> None: ...


class OutputOffsets(Protocol):
    """How far each output has been written. A log keeps the records that an output still needs."""

    def mark_start(self) -> None:
        """Have the outputs that are new in this run start from here, however late they open."""

    def sink_offset(self, name: str) -> Any:
        """Return what `save` was last given for an output, or None."""

    def names(self) -> list[str]:
        """Return the outputs that have an offset."""

    def rename(self, old: str, new: str) -> None:
        """Give an output's offset, and the rows that wait for it, to another name."""

    def open_reader(
        self, name: str, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> TopicReader:
        """Read on from an output's committed offset. `start_ms` is for one that has none."""

    def save(self, name: str, sink_offset: Any, *, advances: bool) -> None:
        """Keep a sink's own offset. With `advances`, all that was processed has been written."""

    def keep_only(self, names: Collection[str]) -> None:
        """Stop keeping records for all other outputs. Named subscriptions keep theirs."""

    def is_held(self, name: str) -> bool:
        """Say whether a log keeps an output's records. It no longer does after a DROP."""

    def forget(self, name: str) -> None:
        """Remove an output's offset, and stop keeping records for it."""


class Snapshot(Struct):
    """The stored records that a pull query reads, as they were at one moment."""

    scans: list[Batches]  # One for each request.
    close: Callable[[], None] = lambda: None


class Usage(Struct):
    """What a backend holds, as far as it knows."""

    data_bytes: int = 0
    logs: dict[str, tuple[int, int]] = {}  # The records and the bytes, by the name of the source.


class DiskUsage(Struct):
    """What one stream or table takes in a data folder."""

    records: int  # In its log.
    log_bytes: int
    own_bytes: int  # A table's rows, unless its log is all it needs, and what deduplication keeps.
    query_bytes: int  # The state of the queries that write to it.


class CommitGroup(Protocol):
    """Transactions that share one commit. Nobody may be shown their rows before that.

    Any failure can undo them all, so whoever has records among them must check that afterwards.
    """

    is_open: bool

    @property
    def is_due(self) -> bool: ...

    def open(self, most_seconds: float) -> None:
        """Put off the commit of this transaction, and of those that follow."""

    def close(self) -> None:
        """Commit now, between transactions. A failure undoes them, and is not raised."""


class Cluster(Protocol):
    """The Kafka cluster that a backend runs on. Any thread may ask it, with no transaction."""

    id: str
    service_id: str

    def replicas(self) -> dict[str, list[int]]:
        """Return the number of replicas of each partition of each topic."""

    def consumers(self) -> dict[str, tuple[int, int]]:
        """Return how many consumers, and how many groups, now read each topic that any do."""

    def has_schema(self, subject: str | None, schema_id: int | None) -> bool | None:
        """Say whether a schema has this subject and this id. None means there is no registry."""


class Backend(Protocol):
    """Holds a catalog, the records of its topics and the state of its queries."""

    dataflow: Dataflow
    catalog: Catalog
    is_durable: bool  # It outlives the process.
    is_shared: bool  # Other processes change it too, so the engine has to keep looking.

    @property
    def is_settled(self) -> bool:
        """Whether its tables are just as the last commit left them, with no transaction to ask."""

    @property
    def metadata(self) -> Metadata:
        """It is committed together with the records. Inputs keep their offsets here."""

    @property
    def folder(self) -> str | None: ...

    @property
    def alert_store(self) -> StateStore:
        """It is committed together with the records. A rollback or a reset gives a new one."""

    @property
    def catalog_store(self) -> CatalogStore: ...

    @property
    def output_offsets(self) -> OutputOffsets | None: ...

    @property
    def schemas(self) -> SchemaLookup | None: ...

    @property
    def cluster(self) -> Cluster | None: ...

    @property
    def commit_group(self) -> CommitGroup | None:
        """It is None where a commit costs no write to a local disk."""

    def transaction(self, functions: Functions, *, removes: bool) -> AbstractContextManager[None]:
        """Bring the catalog and the graph up to date, and commit at the end.

        If a stored query needs a function that is gone, only a transaction that `removes` things
        can start, so that the user can TERMINATE or DROP that query.
        """

    def commit(self) -> None:
        """Make what has been done so far durable, and go on with the transaction."""

    def intake(self, topic: str, *, only: str | None = None) -> Dataflow:
        """Return the dataflow that takes a topic's new records. Use it inside `atomically`.

        `only` names a source, if the records have just that source's columns.
        """

    def atomically(self, work: Callable[[], object]) -> None:
        """Take in records and commit them. A query that fails on them does not stop the others.

        `work` may be done twice, with the graph built anew in between, so it must hold on to no
        part of the graph.
        """

    def catch_up(self, most_records: int) -> bool:
        """Move a query that is behind one step on. Return False if there is none."""

    def tick(self, *, is_routine: bool) -> None:
        """Do what depends on the clock. A routine tick need not be kept if it changes nothing."""

    def finish(self) -> None:
        """Close every open window, as the end of a file does."""

    def reset(self) -> None:
        """Forget every row, and keep the catalog and the queries."""

    def open_reader(
        self, running: RunningQuery, start_ms: int | None, log: ProcessingLog
    ) -> TopicReader:
        """Start a push query from a time, or from now. It knows its tables' rows either way."""

    def look_up(self, request: ScanRequest) -> Iterator[Record] | None:
        """Return a few keys' rows of a table. None means that this would take long."""

    def snapshot(self, requests: Sequence[ScanRequest]) -> Snapshot:
        """Return what some sources hold now. It can be read later, outside any transaction."""

    def stored_count(self, source: Source) -> int:
        """Return about how many records a stream holds."""

    def lag(self, running: RunningQuery) -> int | None:
        """Return how many records a persistent query has yet to read, or None if not known."""

    def fault(self) -> str | None:
        """Return why nothing can be stored, or None. Any thread may ask, with no transaction."""

    def disk_usage(self, source: Source) -> DiskUsage | None:
        """Return what a source takes in a data folder, if it is kept in one."""

    def usage(self) -> Usage: ...

    def state_sizes(self) -> dict[tuple[str, str], int]:
        """Count the stored keys of each ("query", id) and ("source", name). It reads them all."""

    def close(self) -> None: ...
