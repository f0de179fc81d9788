"""Groups that have left memory before the end of the input, as runs in the order of their keys.

An aggregate that emits nothing until the input ends does not need a key's earlier state to go on.
So its groups are written out as a *run*, and it starts again with none. At the end all runs are
read together, and the parts of each group are merged. That reads and writes each group about once,
where a map on disk would do so for each record. A worker process hands over its groups as runs too.
"""

import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from itertools import islice
from math import nan
from typing import Any

from msgspec import Struct

from tailrace.model.keys import in_order, rank
from tailrace.model.memory import MemoryBudget
from tailrace.operators.partial_aggregates import PartialAggregate
from tailrace.operators.state_store import Map, Page
from tailrace.state.footprint import footprint
from tailrace.state.spill import Spill
from tailrace.state.values import pack, unpack

PAGE_BYTES = 2**15
FEWEST_GROUPS = 256  # With fewer, the record of where a run is takes as much memory as they do.

_FEW_GROUPS = 4
_SAMPLES_PER_RANGE = 64
_OWN_PAGE_GROUPS = 1024
_BYTES_PER_OPEN_RUN = 8 * PAGE_BYTES  # About what a page takes as Python objects.
_PICKLED_NAN = pickle.dumps(nan, 2)[2:-1]

_Listed = tuple[list[Any], list[Any]]  # A page whose values are a list.
StoredPage = Callable[[], bytes]  # Reads an encoded page from where it is.


def encoded(pages: Iterable[Page]) -> Iterator[bytes]:
    """Cut groups into pages of about `PAGE_BYTES`, and encode each."""
    count = 1
    for keys, values in pages:
        values, start = iter(values), 0
        while some := keys[start : start + count]:
            pickler = pickle.Pickler(buffer := BytesIO(), pickle.HIGHEST_PROTOCOL)
            pickler.fast = True  # State has no cycles, and not looking for any is much quicker.
            pickler.dump((some, list(islice(values, len(some)))))
            yield buffer.getvalue()
            start += count
            count = max(1, min(4 * count, len(some) * PAGE_BYTES // buffer.tell()))


def decoded(data: bytes) -> _Listed:
    keys, values = pickle.loads(data)
    if _PICKLED_NAN in data:  # Keys and sets find a NaN only if it is the one that `unpack` gives.
        keys, values = unpack(pack([tuple(keys), values]))
    return list(keys), values


def worth_a_run(groups: Map) -> bool:
    return len(groups) >= FEWEST_GROUPS


def runs_of(
    aggregate: PartialAggregate, start_ms: int, spill: Spill, budget: MemoryBudget
) -> "PartialRuns":
    """Return the runs of one window's groups. If it has none yet, they will be in `spill`."""
    all_runs: dict[int, PartialRuns] = aggregate.store.runs()
    if start_ms not in all_runs:
        all_runs[start_ms] = PartialRuns(spill, aggregate.merge_group, budget)
    return all_runs[start_ms]


def _last_rank(read: StoredPage) -> Any:
    return rank(decoded(read())[0][-1])


def _cut(pages: Iterable[Page]) -> Iterator[_Listed]:
    for keys, values in pages:
        values = iter(values)
        for start in range(0, len(keys), _OWN_PAGE_GROUPS):
            yield keys[start : start + _OWN_PAGE_GROUPS], list(islice(values, _OWN_PAGE_GROUPS))


class _Run(Struct):
    pages: list[StoredPage]
    level: int = 0


class PartialRuns:
    """The runs of one map, in the order of the input that they came from."""

    def __init__(
        self, spill: Spill, merge: Callable[[Any, Any], None], budget: MemoryBudget
    ) -> None:
        self._spill, self._merge, self._budget = spill, merge, budget
        self._earlier: list[_Run] = []
        self._later: list[_Run] = []
        # `merged` gives the keys whose ranks are from the first up to the second. None is no bound.
        self.key_range: tuple[Any, Any] = None, None

    @property
    def page_count(self) -> int:
        return sum(len(run.pages) for run in (*self._earlier, *self._later))

    def cuts(self, count: int) -> list[Any]:
        """Return the ranks at which the keys are cut into this many ranges of about equal size."""
        pages = [page for run in (*self._earlier, *self._later) for page in run.pages]
        sampled = pages[:: -(-len(pages) // (_SAMPLES_PER_RANGE * count))]
        ranks = sorted(map(_last_rank, sampled))
        return [ranks[len(ranks) * number // count] for number in range(1, count)]

    def add(self, pages: Iterable[bytes]) -> None:
        """Add a run of the groups that the map has had so far."""
        self._shorten(self._earlier)
        self._earlier.append(_Run(self._stored(pages)))

    def add_later(self, page: StoredPage, *, starts_run: bool) -> None:
        """Add a page of groups whose rows came after those in the map."""
        if starts_run or not self._later:
            self._shorten(self._later)
            self._later.append(_Run([]))
        self._later[-1].pages.append(page)

    def merged(self, own: Iterable[Page]) -> Iterator[Page]:
        earlier, later = map(self._pages, self._earlier), map(self._pages, self._later)
        return self._merged(map(self._in_range, [*earlier, _cut(own), *later]))

    def _shorten(self, runs: list[_Run]) -> None:
        """Merge runs of one level into one of the next, when there are too many to read at once."""
        most = max(self._budget.sort_bytes // _BYTES_PER_OPEN_RUN, 2)
        while len(runs) >= most and runs[-most].level == runs[-1].level:
            pages = encoded(self._merged(map(self._pages, runs[-most:])))
            longer = _Run(self._stored(pages), runs[-1].level + 1)
            runs[-most:] = [longer]

    def _pages(self, run: _Run) -> Iterator[_Listed]:
        low = self.key_range[0]
        first = 0 if low is None else bisect_left(run.pages, low, key=_last_rank)
        return (decoded(read()) for read in run.pages[first:])

    def _in_range(self, pages: Iterable[_Listed]) -> Iterator[Page]:
        low, high = self.key_range
        for keys, values in pages:
            start = 0 if low is None else bisect_left(keys, low, key=rank)
            stop = len(keys) if high is None else bisect_left(keys, high, key=rank)
            if start < stop:
                yield keys[start:stop], values[start:stop]
            if stop < len(keys):
                return

    def _stored(self, pages: Iterable[bytes]) -> list[StoredPage]:
        return [partial(self._spill.read_bytes, self._spill.write_bytes(page)) for page in pages]

    def _merged(self, runs: Iterable[Iterable[Page]]) -> Iterator[Page]:
        readers = [_Reader(iter(pages)) for pages in runs]
        while readers := [reader for reader in readers if reader.load()]:
            # No run has an unread key below the lowest of the pages' last keys.
            limit = min(reader.last_rank for reader in readers)
            parts = [reader.take(limit) for reader in readers if reader.first_rank <= limit]
            yield parts[0] if len(parts) == 1 else self._combined(parts)

    def _combined(self, parts: list[_Listed]) -> Page:
        groups = dict(zip(*parts[0], strict=True))
        for keys, values in parts[1:]:
            later = dict(zip(keys, values, strict=True))
            for key in groups.keys() & later.keys():
                self._merge(groups[key], later.pop(key))
            groups.update(later)
        if len(groups) <= _FEW_GROUPS:  # Only a large group has a page nearly to itself.
            largest = max(map(footprint, groups.values()))
            if largest > self._budget.key_bytes:
                raise self._budget.refusal(largest)
        keys = in_order(groups)
        return keys, map(groups.get, keys)


class _Reader:
    """One run, of which a page or two are in memory."""

    def __init__(self, pages: Iterator[Page]) -> None:
        self._pages = pages
        self.keys: list[Any] = []
        self._values: list[Any] = []
        self._page_length = 0
        self.first_rank: Any = None  # Those of the first and the last key in memory.
        self.last_rank: Any = None

    def load(self) -> bool:
        """Read on when half a page is left, so that each step of the merge takes many groups."""
        if 2 * len(self.keys) <= self._page_length:
            keys, values = next(self._pages, ([], ()))
            self.keys += keys
            self._values += values
            self._page_length = len(keys)
            if keys:
                self.first_rank, self.last_rank = rank(self.keys[0]), rank(keys[-1])
        return bool(self.keys)

    def take(self, limit_rank: Any) -> _Listed:
        stop = bisect_right(self.keys, limit_rank, key=rank)
        taken = self.keys[:stop], self._values[:stop]
        del self.keys[:stop], self._values[:stop]
        self.first_rank = rank(self.keys[0]) if self.keys else None
        return taken
