"""Puts a file in time order while it is read, if none of its rows is far out of place.

A first pass notes the lowest time of each batch. That gives, for each place in the file, the lowest
time that is still to come. Rows up to that time can then leave, and only the others wait.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from itertools import accumulate
from math import inf
from operator import itemgetter

from tailrace.model.errors import DataError
from tailrace.model.records import Batch
from tailrace.operators.base import FOREVER

_FIRST = itemgetter(0)


class Disorder:
    """What a first pass has seen of a file's times."""

    def __init__(self, most_batches: int) -> None:
        """A row is *near* its place if it is not older than any row `most_batches` before it."""
        self.is_in_order = self.is_near = True
        self._highest = deque([0], most_batches)  # The highest time up to each recent batch.
        self._ends = [0]  # How many records there are up to the end of each batch.
        self._lowest = [0]

    def note(self, batch: Batch, times: list[int]) -> None:
        """`times` are those of the rows that have one."""
        ordered, highest = sorted(times), self._highest
        if ordered:
            self.is_in_order &= ordered[0] >= highest[-1] and ordered == times
            self.is_near &= ordered[0] >= highest[0]
        highest.append(max([highest[-1], *ordered[-1:]]))
        self._ends.append(self._ends[-1] + len(batch.rows) + len(batch.unreadable))
        self._lowest.append(ordered[0] if ordered else FOREVER)

    def lowest_to_come(self) -> Callable[[int], int]:
        """Return a function from a number of records to a time that no later record is below."""
        lowest = [*accumulate(reversed(self._lowest), min, initial=FOREVER)][::-1]
        return lambda count: lowest[bisect_right(self._ends, count)]


class NearlySorted:
    """The rows of one file in time order. They can be read more than once."""

    def __init__(
        self, read: Callable[[], Iterator[tuple[Batch, list[int]]]], disorder: Disorder
    ) -> None:
        """`read` yields the file's batches, each with the times of its rows."""
        self._read, self._lowest_to_come = read, disorder.lowest_to_come()

    def batches(self) -> Iterator[Batch]:
        waiting, records = _Waiting(), 0
        try:
            for batch, times in self._read():
                if batch.unreadable:
                    yield batch.part(0, 0, batch.unreadable)
                waiting.add(batch, times)
                records += len(batch.rows) + len(batch.unreadable)
                if waiting.is_worth_sorting:
                    yield waiting.take(self._lowest_to_come(records))
        except DataError:  # The rest of the file cannot be read.
            yield waiting.take(inf)
            raise
        yield waiting.take(inf)


class _Waiting:
    """Rows that have been read and not yet passed on, each with its time and its number."""

    def __init__(self) -> None:
        self._rows: list[object] = []
        self._times: list[int] = []
        self._numbers: list[int] = []
        self._batches: list[tuple[int, Batch]] = []  # Each after the number of its first row.
        self._count = self._left = 0

    @property
    def is_worth_sorting(self) -> bool:
        """Whether at least half of the rows are new, so that none is sorted many times."""
        return len(self._rows) >= 2 * self._left

    def add(self, batch: Batch, times: list[int]) -> None:
        self._batches.append((self._count, batch))
        self._rows += batch.rows
        self._times += times
        self._numbers += range(self._count, self._count + len(times))
        self._count += len(times)

    def take(self, limit_ms: float) -> Batch:
        """Return the rows up to a time, in order."""
        rows, times, numbers, batches = self._rows, self._times, self._numbers, self._batches
        order = sorted(range(len(times)), key=times.__getitem__)
        cut = bisect_right(order, limit_ms, key=times.__getitem__)
        taken, left = order[:cut], order[cut:]
        self._rows, self._times = [rows[at] for at in left], [times[at] for at in left]
        self._numbers, self._left = [numbers[at] for at in left], len(left)
        oldest = min(self._numbers, default=self._count)
        self._batches = [each for each in batches if each[0] + len(each[1].rows) > oldest]

        def origin(index: int) -> tuple[int, str]:
            number = numbers[taken[index]]
            first, batch = batches[bisect_right(batches, number, key=_FIRST) - 1]
            return batch.origin(number - first)

        by_number = {first + at: m for first, batch in batches for at, m in batch.nulled.items()}
        places = enumerate(map(numbers.__getitem__, taken)) if by_number else ()
        nulled = {place: by_number[number] for place, number in places if number in by_number}
        return Batch([rows[at] for at in taken], origin, nulled=nulled)
