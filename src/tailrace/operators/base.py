"""What all operators share: how they are driven, and how they report what they leave out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Protocol

from tailrace.model.positions import Arrival
from tailrace.model.records import Position, SkipReason

# Larger than any time or duration, but still an integer that can be added to one.
FOREVER = 2**70
# The start of the year 9999, which is the last that a datetime can hold.
LAST_TIME_MS = 253_370_764_800_000

Accumulator = list[Any]  # The state of all aggregates of one group, as one flat list of fields.
# Tells an accumulator from an operator's others: its window's start or None, its key, and any more.
Place = tuple[Any, ...]


class RowSort(Protocol):
    """Sorts any number of tuples by their first item. It may keep them on disk."""

    def add(self, entries: list[Any]) -> None: ...

    def finish(self) -> Iterator[None]:
        """Run this to its end, after the last `add`."""

    def merged(self) -> Iterator[list[Any]]: ...


class Context:
    """Gives operators the current time and the processing log, as they have neither."""

    __slots__ = (
        "arrived_after_ms",
        "bounded",
        "cause",
        "checkpoint",
        "has_seen_ahead",
        "held_row",
        "is_finishing",
        "is_live",
        "is_substitute",
        "new_sort",
        "now_ms",
        "nulled",
        "out_of_order",
        "outputs",
        "position",
        "properties",
        "replaying",
        "sequence",
        "skip",
        "steady_ms",
        "texts",
        "wall_ms",
        "warn",
    )

    new_sort: Callable[[], RowSort]  # The engine sets it, as operators have no IO of their own.

    def __init__(
        self,
        skip: Callable[[SkipReason, str], None],
        warn: Callable[[str], None],
        properties: Mapping[str, str],
        nulled: Callable[[str], None],
        out_of_order: Callable[[SkipReason, str], None],
    ) -> None:
        # Long work calls this now and then. In a pull query it raises if the query must stop.
        self.checkpoint: Callable[[], None] = lambda: None
        # Records may have waited in a broker. They came at this time or later.
        self.arrived_after_ms = FOREVER
        self.has_seen_ahead = False  # A record was so far ahead of the clock that this mattered.
        self.bounded = False  # The input is files, so no result may depend on the clock.
        # While a step emits a row that it had held, and so is not the current record's: that row.
        self.held_row: object = None
        self.is_finishing = False  # Windows close because the input has ended, not by stream time.
        self.is_live = True  # False while a file is read: its times are not capped at the clock.
        # The current record is a table's row, given early in place of versions that are gone.
        self.is_substitute = False
        self.out_of_order = out_of_order  # Logs the current record as `old` or `ahead`. It goes on.
        self.properties = properties
        self.wall_ms = self.now_ms = self.steady_ms = 0  # `Arrival` explains these.
        # The last position that was given out, and that of the record which is being processed.
        self.position = 0
        self.cause: Position = (0,)
        self.outputs: Iterator[int] = count()  # Numbers the rows that are derived from one record.
        self.replaying = 0  # The number of the query that is reading logs, if one is.
        self.sequence: Iterator[int] = count()  # Numbers rows in order of arrival.
        self.skip = skip  # Logs that the current record was left out.
        self.warn = warn
        # One copy of each recent text that a join stores, as its rows mostly repeat a few.
        self.texts: dict[str | None, str | None] = {}
        self.nulled = nulled  # Logs that a NaN or an infinity in the current record became NULL.

    @property
    def is_capped(self) -> bool:
        """Whether times are capped at the clock. A file's are if they would have been live."""
        return self.is_live or self.arrived_after_ms < FOREVER

    @property
    def arrival(self) -> Arrival:
        after_ms = None if self.arrived_after_ms == FOREVER else self.arrived_after_ms
        return Arrival(
            self.wall_ms, self.now_ms, self.steady_ms, self.is_live, self.is_finishing, after_ms
        )

    @arrival.setter
    def arrival(self, arrival: Arrival) -> None:
        self.wall_ms, self.now_ms = arrival.wall_ms, arrival.now_ms
        self.steady_ms, self.is_live = arrival.steady_ms, arrival.is_live
        self.is_finishing, after_ms = arrival.is_finishing, arrival.arrived_after_ms
        self.arrived_after_ms = FOREVER if after_ms is None else after_ms

    def take_position(self) -> None:
        """Make what is processed next the newest thing that has come from outside."""
        self.position += 1
        self.cause = (self.position,)


class Operator:
    """The state of one plan step, and the rules that change it."""

    __slots__ = ()

    # Set once a record has arrived that is older than what `snapshot` covers. Equal snapshots then
    # no longer prove that two workers will give the same rows.
    saw_old_record = False

    has_many_targets = False  # A record updates each of its windows, and not just one pane.

    def flush(self) -> None:
        """Emit the rows that were buffered until the end of the batch."""

    def idle(self, now_ms: int) -> int:
        """Apply IDLE TIMEOUT while no input is waiting. Return the time of the next call."""
        return FOREVER

    def recheck(self) -> None:
        """Check the next record against the clock, as the cap on stream time has been lowered."""

    def end_files(self) -> None:
        """Stop waiting for more rows of a run's files, as they have been read."""

    def finish(self) -> None:
        """Close all open windows, because the input has ended."""

    def rewind(self) -> bool:
        """Clear the in-memory state. Return False if the operator must be replaced instead."""
        return False

    def snapshot(self) -> Iterable[object]:
        """Yield, as plain data and in any order, everything that can affect later output."""
        raise NotImplementedError

    def accumulators(self) -> Iterable[tuple[Place, Accumulator]]:
        """Yield each accumulator with its place. The caller may change it in place."""
        return ()

    @property
    def memory_ms(self) -> int:
        """About how long, in stream time, a record goes on affecting the state."""
        return FOREVER


class BlockingOperator(Operator):
    """An operator that holds rows until the input ends, and can then emit them one at a time."""

    __slots__ = ()

    def drain(self) -> Iterator[None]:
        """Emit a row for each step."""
        raise NotImplementedError

    def finish(self) -> None:
        for _ in self.drain():
            pass
