"""The file and line that each position of this run came from.

With a data folder, an output's query reads its records back from the log, which stores neither.
This lets the processing log name them all the same. Lines that follow one another take no room.
"""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

_MOST_NUMBERS = 4_000_000  # Past this, the older half is forgotten.
_NUMBERS_PER_PART = 32  # What a part itself costs.


class FilePart(Struct):
    """Rows of one file."""

    name: str
    lines: Sequence[int]


class _Turn(Struct):
    positions: range
    parts: Sequence[FilePart]
    order: Sequence[int]  # Indexes into the rows of all parts, in the order of their positions.

    @property
    def size(self) -> int:
        lists = (self.order, *(part.lines for part in self.parts))
        return sum(_NUMBERS_PER_PART + len(each) * isinstance(each, array) for each in lists)


class Origins:
    def __init__(self) -> None:
        self.is_wanted = False
        self._turns: list[_Turn] = []  # Other threads read it, so it is replaced and never cut.
        self._size = 0

    def add(self, positions: range, parts: Sequence[FilePart], order: Sequence[int]) -> None:
        """Each row takes one position for each source on its topic."""
        if not order or not positions or len(positions) % len(order):
            return
        turns = self._turns
        if turns and turns[-1].positions.stop > positions.start:  # They were rolled back.
            turns = [each for each in turns if each.positions.stop <= positions.start]
        if self._size > _MOST_NUMBERS:
            turns = turns[len(turns) // 2 + 1 :]
            self._size = sum(each.size for each in turns)
        turns.append(_Turn(positions, parts, order if type(order) is range else array("q", order)))
        self._turns, self._size = turns, self._size + turns[-1].size

    def find(self, position: int) -> tuple[str, int] | None:
        """Return the name of a position's file, and its line."""
        turns = self._turns
        place = bisect_right(turns, position, key=attrgetter("positions.start")) - 1
        if place < 0 or position not in (turn := turns[place]).positions:
            return None
        index = turn.order[turn.positions.index(position) * len(turn.order) // len(turn.positions)]
        for part in turn.parts:
            if index < len(part.lines):
                return part.name, part.lines[index]
            index -= len(part.lines)
        return None
