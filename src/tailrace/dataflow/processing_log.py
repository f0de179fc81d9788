"""The processing log: every record that was left out, and every expression that failed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from tailrace.model.records import Nulled, Record, Skip, SkipReason
from tailrace.model.sources import Source
from tailrace.model.types import STRING
from tailrace.operators.base import Context
from tailrace.plan.expressions.describe import describe
from tailrace.plan.terms import Slot, Term

EXAMPLES_PER_REASON = 3
# If a server has a stream of this name, the processing log is written to it.
PROCESSING_LOG = "KSQL_PROCESSING_LOG"

T = TypeVar("T")


class Cursor(Protocol):
    """Knows which record the engine is processing."""

    def where(self) -> tuple[str, str, Any]:
        """Return its topic, its input's name, and a value that tells it from nearby records."""

    def origin(self) -> tuple[int, str | None]:
        """Return its line or offset, and its text."""


# Is given an entry, and the cursor at its record. It returns the position to show.
Observer = Callable[[Cursor, Skip], str]


class Place:
    """A cursor that always points at the same record."""

    __slots__ = ("_name", "_number", "_text", "_topic")

    def __init__(self, topic: str, name: str, number: int, text: Callable[[], str | None]) -> None:
        self._topic, self._name, self._number, self._text = topic, name, number, text

    def where(self) -> tuple[str, str, Any]:
        return self._topic, self._name, self._number

    def origin(self) -> tuple[int, str | None]:
        return self._number, self._text()


class _Tally(Counter[tuple[str, str]]):
    """A Counter that counts faster. Its own `__delitem__` makes Python set items the slow way."""

    __delitem__ = dict.__delitem__  # type: ignore[assignment]


class ProcessingLog:
    """Counts skipped records and failed expressions, and keeps a few examples of each reason."""

    def __init__(self) -> None:
        self.cursor: Cursor | None = None  # None while no record is being processed.
        self.context: Context | None = None  # Of the dataflow that processes it.
        # The keys are ("skipped" or "failed", a reason) and ("read" or "dropped", an input's name).
        # "read from" and "dropped from" count the same by topic.
        # "written to" and "refused by" count results, by the topic or output that they were for.
        # "lost from" counts, by topic, the records that were deleted before they were read.
        # ("nulled", "bad") counts those of the failed that were a NaN or an infinity in input.
        # ("again", "") counts the skipped that had been counted under another reason.
        self.tally = _Tally()
        self.counts_records_once = False  # Otherwise each query that skips a record counts it.
        self.by_topic: Counter[tuple[str, str]] = Counter()  # By reason and topic, if listened to.
        self.examples: list[Skip] = []  # The first few of each reason.
        self.newest: dict[str, Skip] = {}  # The latest of each reason, if it is listened to.
        self.warnings: list[str] = []
        self.on_skip: Callable[[Skip], None] | None = None  # Is called with every entry.
        self.to_stream: Callable[[Skip], None] | None = None  # Writes each entry to PROCESSING_LOG.
        self.on_example: Callable[[Skip], None] | None = None
        self.on_loss: Callable[[Skip], None] | None = None  # Is called with each `lost` entry.
        self.on_warning: Callable[[str], None] | None = None
        self._shown: Counter[str] = Counter()
        self._last_dropped: object = None
        self._last_skipped: tuple[object, object] = None, None  # Its place, and any held row.
        self._causes: set[tuple[SkipReason, str]] = set()  # Why that record was skipped.
        self._observer: Observer | None = None
        self._deferred: list[Skip] | None = None

    @property
    def counts(self) -> dict[str, int]:
        """The number of entries for each reason."""
        counts: Counter[str] = Counter()
        for (what, reason), number in self.tally.items():
            if what in ("skipped", "failed"):
                counts[reason] += number
        return dict(counts)

    @property
    def position(self) -> int | None:
        """The position of the current record. A line that was unreadable has none."""
        if self.context is None or self.cursor is None or isinstance(self.cursor, Place):
            return None
        return self.context.cause[0]

    @property
    def _held_row(self) -> object:
        """The row in hand, if a step had held it. The cursor is then at some later record."""
        return self.context.held_row if self.context else None

    def skip(self, reason: SkipReason, message: str) -> None:
        """Log that the current record was left out."""
        if not self.counts_records_once:
            self.tally["skipped", reason] += 1
        elif not self._count_once(reason, message):
            return
        # These are no sign of a wrong input, even if it holds nothing else.
        is_usual = reason in ("duplicate", "ignored")
        cursor = None if is_usual or self._held_row is not None else self.cursor
        if cursor is not None and (where := cursor.where()) != self._last_dropped:
            self._last_dropped = where
            self.tally["dropped", where[1]] += 1
            self.tally["dropped from", where[0]] += 1
        if self._is_wanted(reason):
            self.add(self._entry(reason, message))

    def _count_once(self, reason: SkipReason, message: str) -> bool:
        """Count the current record. Return False if another query has said the same of it."""
        cursor, (last_place, last_held) = self.cursor, self._last_skipped
        place = None if cursor is None or isinstance(cursor, Place) else (cursor, cursor.where())
        if place is None or place != last_place or self._held_row is not last_held:
            self._last_skipped, self._causes = (place, self._held_row), set()
        elif (reason, message) in self._causes:
            return False
        if all(reason != earlier for earlier, _ in self._causes):
            self.tally["skipped", reason] += 1
            if self._causes:
                self.tally["again", ""] += 1
        self._causes.add((reason, message))
        return True

    def fail(self, term: Term, error: Exception) -> None:
        """Log that an expression failed. Its record goes on, with NULL for it."""
        self.tally["failed", "bad"] += 1
        if self._is_wanted("bad"):
            what = term.name if isinstance(term, Slot) else describe(term)
            self.add(self._entry("bad", f"{what} failed: {explain_failure(error)}"))

    def out_of_order(self, reason: SkipReason, message: str) -> None:
        """Log that a record goes on, but is `old` or `ahead` for a LAG, an OVER or a table."""
        self.tally["failed", reason] += 1
        if self._is_wanted(reason):
            self.add(self._entry(reason, message))

    def nulled(self, message: str) -> None:
        """Log that a NaN or an infinity in input became NULL. Its record goes on."""
        self.tally["failed", "bad"] += 1
        self.tally["nulled", "bad"] += 1
        if self._is_wanted("bad"):
            self.add(self._entry("bad", message, Nulled))

    def written(self, target: str, count: int, refused: Sequence[Skip]) -> None:
        """Count the rows that were sent to a topic or an output, and log those that it refused."""
        self.tally["written to", target] += count
        for entry in refused:
            self.tally["skipped", entry.reason] += 1
            self.tally["refused by", target] += 1
            self.add(entry)

    def lost(self, reader: str, place: tuple[str, int], offsets: range) -> None:
        """Log that Kafka's retention has deleted a partition's records before a reader got them."""
        topic, partition = place
        self.tally["skipped", "lost"] += len(offsets)
        self.tally["lost from", topic] += len(offsets)
        message = f"{describe_gap(place, offsets)} So {reader} lacks them."
        self.add(Skip("lost", topic, f"{partition}:{offsets.start}", message, None))

    def with_nulled(self, rows: Iterator[T], nulled: Mapping[int, Sequence[str]]) -> Iterator[T]:
        """Return rows for a loop, such that the messages at each index are logged after its row."""

        def logging() -> Iterator[T]:
            for index, row in enumerate(rows):
                yield row
                for message in nulled.get(index, ()):
                    self.nulled(message)

        return logging() if nulled else rows

    def warn(self, message: str) -> None:
        """Say something that stays true, and so is said only once."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.report(message)

    def report(self, message: str) -> None:
        """Say that something has happened, each time that it does."""
        if self.on_warning:
            self.on_warning(message)

    @contextmanager
    def observed_by(self, observer: Observer) -> Iterator[None]:
        """Tell an observer of each entry about a record, while that record is still current."""
        self._observer = observer
        try:
            yield
        finally:
            self._observer = None

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Pass entries to `on_skip` only at the end. If the work fails, they are not counted."""
        tally, entries = self.tally.copy(), list[Skip]()
        self._deferred = entries
        try:
            yield
        except BaseException:
            self.tally = tally
            raise
        finally:
            self._deferred = None
        for entry in entries:
            self._publish(entry)

    def add(self, entry: Skip) -> None:
        """Pass on an entry that has already been counted."""
        if self._shown[entry.reason] < EXAMPLES_PER_REASON:
            self._shown[entry.reason] += 1
            self.examples.append(entry)
            if self.on_example:
                self.on_example(entry)
        if self._deferred is None:
            self._publish(entry)
        else:
            self._deferred.append(entry)
        if self.to_stream:
            self.to_stream(entry)

    def take_over(self, other: "ProcessingLog") -> None:
        """Move the counts and the examples of another log to this one."""
        self.tally.update(other.tally)
        for entry in other.examples:
            self.add(entry)
        other.tally.clear()
        other.examples.clear()

    def show_more(self) -> None:
        """Treat the next few entries of each reason as examples again."""
        self._shown.clear()
        self.examples.clear()

    def _publish(self, entry: Skip) -> None:
        self.by_topic[entry.reason, entry.topic] += 1
        self.newest[entry.reason] = entry
        if self.on_loss and entry.reason == "lost":
            self.on_loss(entry)
        if self.on_skip:
            self.on_skip(entry)

    def _is_wanted(self, reason: SkipReason) -> bool:
        is_heard = bool(self.on_skip or self.to_stream or self._observer)
        return is_heard or self._shown[reason] < EXAMPLES_PER_REASON

    def _entry(self, reason: SkipReason, message: str, kind: type[Skip] = Skip) -> Skip:
        if self.cursor is None:
            return kind(reason, "", "", message, None)
        topic, name, _ = self.cursor.where()
        if self._held_row is not None:
            return kind(reason, topic, "", message, None)
        number, text = self.cursor.origin()
        entry = kind(reason, topic, f"{name}:{number}", message, text)
        if self._observer:
            entry.position = self._observer(self.cursor, entry)
        return entry


class SideLog:
    """A log for work that is done without the engine's lock. Its entries are passed on later."""

    def __init__(self, main: ProcessingLog) -> None:
        self.log, self._main, self._entries = ProcessingLog(), main, list[Skip]()
        self.log.on_skip, self.log.on_warning = self._entries.append, main.warn

    def hand_over(self) -> None:
        self._main.tally.update(self.log.tally)
        for entry in self._entries:
            self._main.add(entry)

    def clear(self) -> None:
        self.log.tally.clear()
        self._entries.clear()


def skip_records(source: Source, skips: list[Skip], now_ms: int) -> list[Record]:
    """Return entries of the processing log as records of its stream."""
    names = [each.name.lower() if each.type == STRING else "" for each in source.columns]
    return [Record([getattr(skip, name, None) for name in names], now_ms) for skip in skips]


def describe_gap(place: tuple[str, int], offsets: range) -> str:
    """The count is an upper bound, as the markers of transactions take up offsets too."""
    return (
        f"Up to {len(offsets):,} records of {place[0]} were deleted before they were read: "
        f"offsets {offsets[0]} to {offsets[-1]} of partition {place[1]}."
    )


def explain_failure(error: Exception) -> str:
    if isinstance(error, TypeError) and "NoneType" in str(error):
        return "an operand is NULL."
    if isinstance(error, ZeroDivisionError):
        return "division by zero."
    return str(error) or type(error).__name__
