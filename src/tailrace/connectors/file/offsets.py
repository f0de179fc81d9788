"""How far a file has been read, and which file that was.

A file is known by its text, not by its name: by samples of its start and of the last part read.
So it is known again after it was renamed, copied away or compressed, and a new one in its place
is not mistaken for it.
"""

from msgspec import Struct

from tailrace.connectors.file.digests import Digest

SAMPLE_BYTES = 4096


class Position(Struct, frozen=True):
    """A place between records, in a file's plain text."""

    offset: int = 0
    lines: int = 0  # Before it.


class GivenRows(Struct, frozen=True):
    """How far a run came in a file that it had sorted. Rows are numbered in the file's order."""

    count: int  # It sorted this many rows,
    time_ms: int  # and the last that it gave to the dataflow had this time
    number: int  # and this number.


class FileOffset(Struct, frozen=True):
    path: str
    start: Position = Position()  # Reading goes on from here,
    rows: int = 0  # but for this many rows
    faults: int = 0  # and this many records that gave none.
    end: Position = Position()  # How far the text has been looked at.
    head: Digest = 0  # Digests of the first and the last bytes before `end`.
    tail: Digest = 0
    stamp: tuple[int, ...] = ()  # Inode, size and time of a file that has been read whole.
    given: tuple[GivenRows, ...] = ()  # Rows after `start` that interrupted runs have dealt with.
