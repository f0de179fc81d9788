"""What a connector gives the driver: sources of records, and sinks for rows.

An *offset* says how far a source has been read or a sink has been written. Each connector chooses
its own, as plain data. The driver commits it together with the records, and gives it back after a
restart. A source or a sink is used by one thread at a time, except that any thread may call
`fault` and `is_behind`. It may subclass its protocol, and leave out the steps it does not need.
"""

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from msgspec import Struct

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.dataflow import Dataflow
from tailrace.model.records import Skip
from tailrace.model.sources import Column
from tailrace.operators.base import Context
from tailrace.plan.steps import Query

if TYPE_CHECKING:
    from tailrace.connectors.backlogs import BrokerBacklog, WaitingFiles

Offset = Any
# All sources share these. A source starts its keys with a word of its own, such as "kafka".
Offsets = MutableMapping[Any, Offset]
Deliver = Callable[[list[Any]], None]

POLL_SECONDS = 0.05  # How long a source waits for records before it says that there are none.


class Source(Protocol):
    """Where records come from.

    The driver calls `open` and `connect`. It then repeats `poll`, `put` and `acknowledge`, with a
    commit between the last two. If `poll` fails, it closes the source and opens it again.
    """

    names: Sequence[str]  # The addresses that it reads, with no password in them.
    is_live: bool  # It has no known end. Sources that have one are read first.
    has_ended: bool  # Nothing more will come, even if it is opened again.
    # It is live, but is still reading what was there at its start. Later sources wait for that.
    is_loading: bool = False
    # It keeps a table up to date for the other sources. So it is read before them, and is live only
    # while they are. It has to end after its first reading if the driver clears `is_live`.
    is_lookup: bool = False
    backlog: "BrokerBacklog | None" = None  # Set if its records wait in a broker.

    def open(self, offsets: Offsets) -> None:
        """Learn where to go on from. The engine is locked, so this must not wait."""

    def connect(self) -> None:
        """Reach the other end."""
        return

    def poll(self) -> bool:
        """Wait a moment for records, and say whether there is something to `put`."""

    def put(self, offsets: Offsets) -> None:
        """Give the dataflow what was polled, and set the offsets that follow it.

        The engine is locked. If the commit fails, both are undone and this is called again.
        """

    def acknowledge(self) -> None:
        """Let go of what was polled: it has been committed. This also follows an empty poll."""
        return

    def wait_seconds(self) -> float:
        """Return how long the commit of what has been put may wait for more records.

        While that is above zero, the driver polls again with no `acknowledge`. `put` must then give
        all that was polled since the last one, as far as the offsets do not show it to be there.
        """
        return 0

    def check_apart(self, location: str) -> None:
        """Raise UsageError if it would read back what is written there, by another of its names."""
        return

    def as_waiting(self) -> "WaitingFiles | None":
        """Return this source, if it has records that can be merged with a broker's by time."""
        return None

    def mergeable_topics(self) -> Sequence[str]:
        """Return the topics for which it can be merged by event time with other brokers' sources.

        During such a merge, `fetch`, `fetched_watermark` and `take` stand in for `poll`.
        """
        return ()

    def fetch(self) -> None:
        """Get a bounded number of records, and count all that wait in `backlog.waiting`."""
        return

    def fetched_watermark(self) -> int:
        """Return the event time up to which it has fetched everything. The engine is locked."""
        return -1

    def take(self, limit_ms: int) -> bool:
        """Do as `poll` does with the fetched records up to a time. This must not wait or fail."""
        return False

    def hurry(self) -> None:
        """Others have begun to wait for it. If it is not connected, it should try again now."""
        return

    def is_behind(self) -> bool:
        """Say whether records may be waiting, in which case their absence is not silence."""
        return False

    def fault(self, name: str) -> str | None:
        """Return why one of its addresses cannot be reached, or None."""
        return None

    def close(self) -> None:
        return


class Sink(Protocol):
    """Where a query's rows go.

    The driver calls `open` and `connect`, and then `write` for each batch. With a data folder it
    also calls `flush` and commits the offset. After a crash, the rows that follow the committed
    offset are written again, in the same order. So a sink that stores its offset with its rows can
    tell which of them it already has.
    """

    name: str  # Its address, with no password in it.
    key: str  # What a data folder keeps its offset under.
    # Whether a run in memory also calls `flush` again after an error that may pass.
    retries_in_memory: bool = False
    # Its target is a copy of a table. So a new one starts with all that the log holds.
    is_copy_of_table: bool = False
    # Such a copy has been lost, and needs all of that again. The driver clears this.
    needs_refill: bool = False

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        """Return a collector that makes the query's rows in the form that `write` takes."""

    def open(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        """Take the committed offset, and raise if the sink cannot go on from it. Change nothing.

        `announce` commits an offset at once, for a sink that must leave word of a write before
        making it. The rows of that write still come again after a crash.
        """
        return

    def had_key(self, key: str) -> bool:
        """Say whether this sink would have had that key with other options in its address."""
        return False

    def connect(self) -> None:
        """Reach the other end, unless that has been done."""
        return

    def write(self, rows: Sequence[Any]) -> None:
        """Send rows, or keep them for `flush`. It also keeps them if it raises."""

    def wait_seconds(self) -> float:
        """Return how long the rows that it keeps may wait for more, before `flush` is due.

        The log keeps them meanwhile. The end of a run does not wait.
        """
        return 0

    def flush(self) -> Offset | None:
        """Return once all rows are safe. After a failure, send only those that did not arrive."""

    def fault(self) -> str | None:
        """Return why the other end cannot be reached, or None."""
        return None

    def close(self) -> None:
        """Flush, and complete the output. If it raises, it can be called again."""

    def abandon(self) -> None:
        """Let go of the other end without waiting."""
        return


@runtime_checkable
class Transactional(Protocol):
    """A sink whose target has transactions.

    A run that has an end and keeps no offset would append its rows twice if it were killed and run
    again. So it holds them back, and calls this once in place of `write`.
    """

    def write_at_once(self, blocks: Iterable[Sequence[Any]], count: int) -> None:
        """Write all these rows, or none. After a failure it is given the same ones again."""


class Input(Struct, frozen=True):
    """One `--input`."""

    topic: str
    location: str
    folder: str | None = None  # The data folder, if there is one.
    is_followed: bool = False  # What it gains later is read too, as in a server or with --follow.


class Output(Struct, kw_only=True):
    """One `--output`, and all that its connector needs to make a sink."""

    location: str
    format: str | None  # The value of --format.
    query: Query
    is_pull: bool
    source_name: str  # Of the stream or table that the rows are read from.
    columns: Sequence[Column]
    deletes: bool  # Whether a row can be a deletion,
    deletion: Sequence[str]  # and the columns that one shows.
    context: Context
    # Takes the sink's name, a number of rows, and an entry for each that was refused for good.
    # A refused row is counted too, in the same call or a later one.
    on_written: Callable[[str, int, Sequence[Skip]], None]
    is_resumed: bool  # Its offset is committed, and a later run goes on from there.
    is_ending: Callable[[], bool]  # Once this is true, no wait may be endless.
    read: Sequence[str]  # The files and addresses that the run reads,
    written: Sequence[str]  # and those that it writes otherwise.

    def refuse(self, name: str, cause: str, row: str) -> None:
        """Log a row that the sink of this name could never write. `on_written` still counts it."""
        self.on_written(name, 0, [Skip("refused", self.source_name, name, cause, row)])

    def key_for(self, name: str) -> str:
        """Return the key of a sink that several streams or tables can be written to."""
        return f"{name} {self.source_name}"


class Connector(Protocol):
    """Makes the sources and sinks for one kind of address. Making one reaches no server."""

    def sources(
        self, inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool
    ) -> Sequence[Source]:
        """It gets all of a run's inputs at once, so that one source can merge several by time."""

    def sink(self, output: Output) -> Sink: ...
