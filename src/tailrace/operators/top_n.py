"""Top-N: the rows of each partition whose ROW_NUMBER, RANK or DENSE_RANK is within a limit.

The result is a table whose key is the partition and a position, from 1. If a new row takes first
place of three, all three positions are written again. A position that falls empty is deleted.

The shown rows of a partition are its *head*. If the input only adds rows, nothing else is kept. If
its rows can change or go, those below the head are kept too, as one of them may move up.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from tailrace.operators.base import FOREVER, BlockingOperator, Context
from tailrace.operators.partial_aggregates import PartialAggregate
from tailrace.operators.sorted_pages import Entry, SortedPages, order_of
from tailrace.operators.state_store import Map, StateStore
from tailrace.operators.timed import CloseListener


class Ranking(Struct):
    """What is ranked. An entry's order is its sort key, with one more item that breaks ties."""

    function: str
    limit: int
    newest_wins: bool  # Of entries with equal orders.
    changes: bool  # The input's rows can change or go.
    holds: bool  # Nothing is emitted until a window closes, or the input ends.
    # With no word of which windows have closed, one is dropped when another starts this much later.
    expiry_ms: int = FOREVER
    revisable_ms: int = 0
    is_windowed: bool = False
    is_told_of_closing: bool = False  # Its input says when each window has closed.

    def size(self, head: list[Entry]) -> int:
        """Return how many of some sorted entries are within the limit."""
        if self.function == "ROW_NUMBER" or len(head) <= self.limit:
            return min(len(head), self.limit)
        if self.function == "RANK":
            return _end_of_ties(head, self.limit - 1)
        end = 0
        for _ in range(self.limit):
            end = end if end == len(head) else _end_of_ties(head, end)
        return end

    def ranked(self, head: list[Entry], start: int) -> list[tuple[int, Entry]]:
        """Return the entries from an index on, each after its rank."""
        if self.function == "ROW_NUMBER":
            return list(enumerate(head[start:], start + 1))
        found: list[tuple[int, Entry]] = []
        first = rank = 0
        while first < len(head):
            end = _end_of_ties(head, first)
            rank = first + 1 if self.function == "RANK" else rank + 1
            found += [(rank, entry) for entry in head[max(first, start) : end]]
            first = end
        return found


def _sort_key(entry: Entry) -> Any:
    return entry[0][:-1]


def _end_of_ties(head: list[Entry], index: int) -> int:
    return bisect_right(head, _sort_key(head[index]), index, key=_sort_key)


class TopN(BlockingOperator, PartialAggregate):
    """An entry is a tuple of a row's order, its time and its values.

    `bounds` is the row's window, or None. Partitions are stored by the start of their window.
    """

    emit: Callable[..., None]  # Takes the bounds, the partition, a position, a rank and an entry.
    delete: Callable[[Any, Any, int, int], None]  # The bounds, the partition, a position, the time.

    def __init__(self, ranking: Ranking, context: Context, store: StateStore) -> None:
        self.ranking, self._context, self.store = ranking, context, store
        self.close_listeners: list[CloseListener] = []
        # Three maps: the heads, the entries below them, and each row's partition and order.
        names = ("heads", "rest", "rows")
        self._plain = [store.map(name, in_place=name != "rows") for name in names]
        self._windows = [store.series(f"window {name}", in_place=name != "rows") for name in names]
        self._ends = store.map("ends", in_place=False)  # Of each window, by its start.
        self.heads = self._plain[0]
        self.open_from_ms = -FOREVER
        store.keep("top", self, "open_from_ms")
        if store.is_durable:  # The query that makes the input may be terminated later.
            store.keep("input", ranking, "changes", "holds", "expiry_ms")

    def add(self, bounds: Any, key: Any, entry: Entry) -> None:
        """Take a row that never changes."""
        heads = self.heads if bounds is None else self._heads_in(bounds)
        if heads is None:
            return
        if (head := heads.get(key)) is None:
            head = heads[key] = []
        ranking = self.ranking
        is_full = len(head) >= ranking.limit and ranking.function != "DENSE_RANK"
        if is_full and entry[0][:-1] > head[-1][0][:-1]:
            return
        index = (bisect_left if ranking.newest_wins else bisect_right)(head, entry[0], key=order_of)
        before = [] if ranking.holds else ranking.ranked(head, index)
        head.insert(index, entry)
        if len(head) > ranking.limit:
            del head[ranking.size(head) :]
        if not ranking.holds:
            self._emit_changes(bounds, key, head, index, before, entry[1])

    def put(self, bounds: Any, row_key: Any, time_ms: int, key: Any, entry: Entry | None) -> None:
        """Take a table's row, or with no entry its deletion."""
        if bounds is not None and self._heads_in(bounds) is None:
            return
        maps = self._plain if bounds is None else [each.at(bounds[0]) for each in self._windows]
        old_key, old_order = maps[2].pop(row_key, (key, None))
        if old_order is not None and (entry is None or not (old_key is key or old_key == key)):
            self._replace(maps, bounds, old_key, old_order, None, time_ms)
            old_order = None
        if entry is None:
            return
        maps[2][row_key] = key, entry[0]
        if old_order == entry[0] and old_order <= (head := maps[0][key])[-1][0]:
            self._update(bounds, key, head, entry)
        else:
            self._replace(maps, bounds, key, old_order, entry, time_ms)

    def _update(self, bounds: Any, key: Any, head: list[Entry], entry: Entry) -> None:
        """Give new values to a shown row that keeps its place, so that no other row moves."""
        index = bisect_left(head, entry[0], key=order_of)
        is_changed, head[index] = head[index] != entry, entry
        if is_changed and not self.ranking.holds:
            self.emit(bounds, key, index + 1, *self.ranking.ranked(head[: index + 1], index)[0])

    def _replace(
        self, maps: list[Map], bounds: Any, key: Any, old: Any, new: Entry | None, time_ms: int
    ) -> None:
        """Take the entry with one order out of a partition, and put another entry in."""
        ranking, heads, rest = self.ranking, maps[0], SortedPages(maps[1])
        head = heads.setdefault(key, [])
        orders = [order for order in (old, new and new[0]) if order]
        start = bisect_left(head, min(orders), key=order_of)
        before = [] if ranking.holds else ranking.ranked(head, start)
        last = head[-1][0] if head else None
        if old is not None and old <= last:
            del head[bisect_left(head, old, key=order_of)]
        elif old is not None:
            rest.remove(key, old)
        if new is not None and (last is None or new[0] <= last):
            head.insert(bisect_left(head, new[0], key=order_of), new)
        elif new is not None:
            rest.add(key, new)
        while (entry := rest.first(key)) is not None:
            head.append(entry)
            if ranking.size(head) < len(head):
                head.pop()
                break
            rest.remove(key, entry[0])
        for entry in head[(size := ranking.size(head)) :]:
            rest.add(key, entry)
        del head[size:]
        if not head:
            del heads[key]
        if not ranking.holds:
            self._emit_changes(bounds, key, head, start, before, time_ms)

    def _emit_changes(
        self, bounds: Any, key: Any, head: list[Entry], start: int, before: list[Any], time_ms: int
    ) -> None:
        after = self.ranking.ranked(head, start)
        for index, row in enumerate(after):
            if index >= len(before) or row != before[index]:
                self.emit(bounds, key, start + index + 1, *row)
        for index in range(len(after), len(before)):
            self.delete(bounds, key, start + index + 1, time_ms)

    def _heads_in(self, bounds: tuple[int, int]) -> Map | None:
        start_ms, end_ms = bounds
        if start_ms < self.open_from_ms:
            self._context.skip("late", "Its window had closed before it could be ranked.")
            return None
        if (heads := self._windows[0].get(start_ms)) is None:
            if self.ranking.expiry_ms < FOREVER:
                self.close(start_ms - self.ranking.expiry_ms)
            self._ends[start_ms], heads = end_ms, self._windows[0].at(start_ms)
        return heads

    def close(self, before_ms: int) -> None:
        """Note that the windows which start before this time have closed."""
        kept_ms = before_ms - self.ranking.revisable_ms
        for _ in self._leave_windows(kept_ms):
            pass
        if not self._context.is_finishing:
            self.open_from_ms = max(self.open_from_ms, kept_ms)
        for listener in self.close_listeners:
            listener(before_ms)

    def drain(self) -> Iterator[None]:
        if self.ranking.holds:
            yield from self._emit_all(None, self.heads)
            yield from self._leave_windows(FOREVER)

    def _leave_windows(self, before_ms: int) -> Iterator[None]:
        for start_ms, heads in self._windows[0].between(high=before_ms - 1):
            end_ms = self._ends.pop(start_ms)
            if self.ranking.holds:
                yield from self._emit_all((start_ms, end_ms), heads)
        for series in self._windows:
            series.drop_before(before_ms)

    def _emit_all(self, bounds: Any, heads: Map) -> Iterator[None]:
        emit, ranked = self.emit, self.ranking.ranked
        is_numbered = self.ranking.function == "ROW_NUMBER"
        for keys, values in self.store.last_pages(heads, 0):
            for key, head in zip(keys, values, strict=True):
                if not is_numbered:
                    for position, (rank, entry) in enumerate(ranked(head, 0), 1):
                        emit(bounds, key, position, rank, entry)
                        yield
                    continue
                position = 0  # Counting is quicker than `enumerate`, as most heads are short.
                for entry in head:
                    emit(bounds, key, position := position + 1, position, entry)
                    yield

    @property
    def is_mergeable(self) -> bool:
        ranking = self.ranking
        return ranking.holds and not (ranking.changes or ranking.is_windowed)

    takes_runs = is_mergeable

    def parts(self) -> dict[int, Map]:
        return {0: self.heads}

    def merge_group(self, own: list[Entry], later: list[Entry]) -> None:
        own[:] = sorted(later + own if self.ranking.newest_wins else own + later, key=order_of)
        del own[self.ranking.size(own) :]

    @property
    def memory_ms(self) -> int:
        return self.ranking.revisable_ms if self.ranking.is_told_of_closing else FOREVER

    def snapshot(self) -> Iterable[object]:
        yield self.open_from_ms
        for place, (plain, series) in enumerate(zip(self._plain, self._windows, strict=True)):
            for start_ms, entries in [(None, plain), *series.between()]:
                yield from ((place, start_ms, entry) for entry in entries.items())
