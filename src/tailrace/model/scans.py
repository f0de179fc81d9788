"""What a pull query needs of one stream or table, so that a backend can leave the rest unread."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from tailrace.model.sources import Source
from tailrace.model.windows import Range, WindowRange


class ColumnTest(Struct, frozen=True):
    """A part of WHERE that can be tried on some columns alone, before any record is made."""

    places: tuple[int, ...]  # Among the source's columns.
    # Takes the values of each of these columns. Returns a false value for each row that fails.
    passes: Callable[..., Sequence[object]]


class ScanRequest(Struct, frozen=True):
    """Only the records that match all of `times`, `windows` and `keys` can be in the result.

    A backend may give other records too, because the query's own filter still runs. It gives each
    record at most once. A field that is None allows everything.
    """

    source: Source
    # The places, among the source's columns, of those that are read. Others may be given as NULL.
    columns: frozenset[int] | None = None
    times: Range | None = None  # Of ROWTIME.
    windows: WindowRange | None = None
    keys: tuple[tuple[object, ...], ...] | None = None  # Each has a value for each key column.
    # A table gives every version that is kept, with its deletions, and not just its current rows.
    wants_versions: bool = False
    wants_offsets: bool = True  # If not, each record's partition and offset may be given as 0.
    test: ColumnTest | None = None

    @property
    def reads_log(self) -> bool:
        """Whether the records come from the source's log, and not from a table's current rows."""
        return self.wants_versions or not self.source.is_table
