"""Records on their way in, between queries and out, and the ones that were left out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tailrace.model.sources import Source
from tailrace.model.types import SqlType

SkipReason = Literal[
    "bad", "late", "early", "duplicate", "old", "ahead", "refused", "ignored", "lost"
]
Position = tuple[int, ...]  # `model.positions` explains it.
Instants = Literal["naive", "aware"]


class Message(Struct):
    """A record as a topic holds it."""

    key: bytes | None
    value: bytes | None
    time_ms: int
    window: tuple[int, int] | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()


class Record(Struct, gc=False, array_like=True):
    """A record with a value for each of its source's columns, in their order."""

    values: Sequence[Any]
    time_ms: int
    window: tuple[int, int] | None = None
    deleted: bool = False  # The value is null: only key and header columns are set.
    partition: int = 0
    offset: int = 0
    position: Position = ()  # Only records in a log have one.


class PartialChange(Record, gc=False):
    """A change that must be completed from its table's rows; see `dataflow.partial_changes`."""

    unchanged: Sequence[str] = ()  # The columns that keep their values.
    truncates: bool = False  # It deletes every row.


def widened(record: Record, names: Sequence[str], source: Source) -> Record:
    """Return a record that had the named columns with those that a source has now."""
    values = dict(zip(names, record.values, strict=True))
    return replace(record, values=[values.get(column.name) for column in source.columns])


class Field(Struct, frozen=True):
    """A column, or a field of a struct, that some query reads.

    A reader is given a tuple of fields and makes *rows*: objects whose attribute `c0` holds the
    first field's value, `c1` the second's, and so on.
    """

    name: str
    type: SqlType
    # Of a STRUCT that is only looked into: the fields read. Its value is then a row, or None.
    children: tuple["Field", ...] = ()
    # The record's time, as a TIMESTAMP or as ISO 8601 text that nothing else reads. So the reader
    # may make it a datetime; see `Batch`.
    instant: bool = False
    # Not a declared column (`$deleted`, ROWTIME), so it is no error for a CSV header to lack it.
    optional: bool = False
    null_values: tuple[str, ...] = ()  # The source's own marks for a missing number.
    # Other columns whose names differ from this one only in case. Their values are not this one's.
    taken: tuple[str, ...] = ()


class TimeText(Struct, frozen=True):
    """ISO 8601 text that stays in its row, and is parsed into a batch's `beside`."""

    attributes: str  # From the row, with dots between them.
    zone: str | None


class Unreadable(Struct):
    """A piece of input that gave no row."""

    line: int
    message: str
    text: str
    reason: SkipReason = "bad"


class Batch(Struct):
    """Rows read together, in input order."""

    rows: list[Any]
    # Gives the line number and the text of the row at an index. It is only called for the log.
    origin: Callable[[int], tuple[int, str]]
    unreadable: Sequence[Unreadable] = ()
    # If set, the instant field of every row is a datetime of this kind, and never None.
    instants: Instants | None = None
    # The datetimes are here instead, if rows must keep their time's text.
    beside: Sequence[Any] = ()
    # By a row's index: a message for each NaN, infinity or mark that was replaced with NULL.
    nulled: Mapping[int, Sequence[str]] = {}

    def part(self, start: int, stop: int, unreadable: Sequence[Unreadable] = ()) -> "Batch":
        rows, beside = self.rows[start:stop], self.beside[start:stop]
        nulled = self.nulled_in(start, stop)
        return Batch(
            rows, lambda at: self.origin(start + at), unreadable, self.instants, beside, nulled
        )

    def pick(self, indexes: Sequence[int]) -> "Batch":
        """Return some of the rows, in order, and all that was unreadable."""
        return replace(
            self,
            rows=[self.rows[index] for index in indexes],
            origin=lambda at: self.origin(indexes[at]),
            beside=[self.beside[index] for index in indexes] if self.beside else (),
            nulled={at: self.nulled[n] for at, n in enumerate(indexes) if n in self.nulled},
        )

    def nulled_in(self, start: int, stop: int, first: int = 0) -> dict[int, Sequence[str]]:
        """Return `nulled` for some of the rows, which are numbered anew from `first`."""
        indexes = self.nulled.keys() & range(start, stop) if self.nulled else ()
        return {first + index - start: self.nulled[index] for index in indexes}


class Skip(Struct):
    """An entry of the processing log."""

    reason: SkipReason
    topic: str
    position: str
    message: str
    record: str | None


class Nulled(Skip):
    """An entry for a NaN or an infinity that was read as NULL. Its record was not left out."""
