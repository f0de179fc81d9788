"""Positions: the one order in which a backend's queries are given everything, now or later.

Each record that comes from outside, and each step of time, takes the next number. Its position is
that number alone, such as `(7,)`. What a query derives from it keeps that position and adds two
numbers: the query's own, and a running count. So if query 2 turns record 7 into two rows, they are
at `(7, 2, 0)` and `(7, 2, 1)`.

A live query is handed rows depth first: query 2's rows go to their readers before query 3 is given
record 7. Sorting gives the same order. Query 3 takes record 7 at `(7, 3)`, and the first row at
`(7, 2, 0, 3)`, which is earlier. That is how a query which reads logs sees what a live one saw.
"""

from typing import Any, Literal

from msgspec import Struct

from tailrace.model.records import Position, Record

LAST = 2**52  # As a part of a position, it comes after every query.

# The names of the two logs that hold steps of time. No stream or table can have such a name.
# The second also has the end of each run's files.
TICKS, FINISHES = "\0ticks", "\0finishes"


class Arrival(Struct, frozen=True, array_like=True):
    """The clocks when a record came. A query that reads the record later goes by these too."""

    wall_ms: int  # The wall clock.
    now_ms: int  # The same, but without a step forward that has not lasted yet.
    steady_ms: int  # It measures silence, and never steps.
    is_live: bool  # False for a record of a file.
    is_finishing: bool = False  # True for the end of the input, and for all that it causes.
    arrived_after_ms: int | None = (
        None  # For a broker's backlog: it got no record before this time.
    )


class Marker(Struct, array_like=True):
    """An entry of a log that is not a record: windows have closed, or time has moved."""

    position: Position
    kind: Literal["closed", "key closed", "progress", "tick", "finish", "files read"]
    before_ms: int = 0  # Windows that start before this time will not change again.
    key: Any = None  # Under TIME PER KEY, the key whose windows those are.
    # For `progress`, these two are instead a holding step's stream time and its name.


class LogEnd:
    """How far a log has been written. Both kinds of log have it."""

    end: Position = (0,)  # No entry is past this one.

    @property
    def last_position(self) -> int:
        return self.end[0]

    def extend_to(self, end: Position) -> None:
        self.end = max(self.end, end)


class Segment(Struct):
    """Entries of one log that arrived together, each list in the order of its positions."""

    arrival: Arrival
    records: list[Record]
    markers: list[Marker]

    @property
    def first(self) -> int:
        return self.start[0]

    @property
    def last(self) -> int:
        return self.end[0]

    @property
    def start(self) -> Position:
        """The whole position of its first entry. `first` is only the first number of that."""
        return min(self._edge(slice(1)))

    @property
    def end(self) -> Position:
        return max(self._edge(slice(-1, None)))

    def _edge(self, part: slice) -> list[Position]:
        records, markers = self.records[part], self.markers[part]
        return [each.position for each in records] + [each.position for each in markers]


class ReadOffset(Struct):
    """How far a query has read the logs. A query has one only while it is behind."""

    positions: dict[str, int]  # For each log, the last position that it has been given.
    # Blocks up to this id are its history: they were there when it started.
    history_through: int = 0
    start_ms: int = 0  # A stream's history before this time is passed over.
    hides_history: bool = False  # The history only builds up state, and gives no rows.
    # False if its target's readers have already passed these positions. Its rows then take new
    # ones, as records from outside do, and it holds back no other query.
    keeps_positions: bool = True
    # For a table whose old versions are gone: the positions that are yet to be given in advance.
    substitutes: dict[str, tuple[int, int]] = {}

    @property
    def position(self) -> int:
        return min(self.positions.values())
