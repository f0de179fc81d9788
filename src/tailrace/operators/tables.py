"""State that is kept by a table's key, and for a windowed table by window too."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from tailrace.model.windows import DAY_MS, Range, Window, WindowRange
from tailrace.operators.base import FOREVER, Operator
from tailrace.operators.map_series import MapSeries
from tailrace.operators.per_key import KEY_TIMEOUT_MS
from tailrace.operators.span_pages import SpanPages
from tailrace.operators.state_store import Map, Serde, StateStore

Bounds = tuple[int, int] | None

_MIN_SPAN_MS = 1000


class Writable(dict[int, Map]):
    """The maps in which the loop sets values, by window start.

    A map must be marked as changed once per commit. Caching it here saves a call for each row.
    """

    def __init__(self, store: StateStore, at: Callable[[int], Map]) -> None:
        self.store = store
        self._at = at
        store.before_saving(self.clear)

    def __missing__(self, start_ms: int) -> Map:
        entries = self[start_ms] = self.store.writable(self._at(start_ms))
        return entries


class TableState(Operator):
    """A value for each row of a table. The loop reads and writes its maps itself."""

    writable: Writable
    # If set, the log has the rows that a query writes. Only these windows have maps as well.
    mapped_starts: set[int] | None = None

    def maps(self, within: WindowRange | None = None) -> Iterable[Map]:
        """Return the maps, earliest window first: all, or those that may hold some windows."""
        raise NotImplementedError

    def find(self, key: Any, window: Bounds) -> Any:
        raise NotImplementedError

    def find_all(self, places: Sequence[tuple[Any, Bounds]]) -> list[Any]:
        """Return the value, or None, for each of some pairs of a key and a window."""
        return [self.find(key, window) for key, window in places]

    def values(
        self, keys: Sequence[Any] | None = None, within: WindowRange | None = None
    ) -> Iterator[Any]:
        """Yield the values of all rows, or of some keys' rows."""
        for entries in self.maps(within):
            yield from entries.values() if keys is None else filter(None, map(entries.get, keys))

    def has_lost(self, within: WindowRange | None) -> bool:
        """Say whether some of these windows may have been dropped to stay within the budget."""
        return False

    def change_all(self, change: Callable[[Any], Any]) -> None:
        for entries in self.maps():
            for key, value in entries.items():
                entries[key] = change(value)

    def widen(self, change: Callable[[Any], Any]) -> None:
        """Like `change_all`, for a change that only adds NULL columns."""
        self.change_all(change)

    def forget(self, before_ms: int) -> None:
        """Note that windows which start before this time have closed, and drop expired ones."""


class ByKey(TableState):
    """The state of a table that has no window: one map by key."""

    def __init__(
        self, store: StateStore, *, in_place: bool = False, serde: Serde | None = None
    ) -> None:
        self.entries = store.map("entries", in_place=in_place, serde=serde)
        self.writable = Writable(store, lambda _: self.entries)

    def maps(self, within: WindowRange | None = None) -> Iterable[Map]:
        return [self.entries]

    def find(self, key: Any, window: Bounds) -> Any:
        return self.entries.get(key)

    def snapshot(self) -> Iterable[object]:
        return self.entries.items()


class ByWindow(TableState):
    """A map for each window start, dropped some time after the window has closed."""

    def __init__(
        self,
        store: StateStore,
        keep_ms: int = 0,
        serde: Serde | None = None,
        in_memory: Callable[[], MapSeries] = MapSeries,
        *,
        in_place: bool = False,
    ) -> None:
        self.keep_ms = keep_ms
        self.windows = store.series("window", in_place=in_place, serde=serde, in_memory=in_memory)
        self.at = self.windows.at
        self.writable = Writable(store, self.at)

    def maps(self, within: WindowRange | None = None) -> Iterable[Map]:
        return (entries for _, entries in self.windows.between(*self._filed_under(within)))

    def has_lost(self, within: WindowRange | None) -> bool:
        return self.windows.lost_through > -FOREVER and (
            self._filed_under(within)[0] <= self.windows.lost_through
        )

    def _filed_under(self, within: WindowRange | None) -> Range:
        return within.starts if within else (-FOREVER, FOREVER)

    def find(self, key: Any, window: Bounds) -> Any:
        assert window is not None
        entries = self.windows.get(window[0])
        return None if entries is None else entries.get(key)

    def forget(self, before_ms: int) -> None:
        self.windows.drop_before(self.first_kept(before_ms, self.windows.last))
        self.writable.clear()

    def first_kept(self, before_ms: int, last_start: Callable[[], int | None]) -> int:
        """Return the earliest start that stays, now that windows before a time have closed."""
        return before_ms - self.keep_ms

    def rewind(self) -> bool:
        self.windows.clear()
        self.writable.clear()
        return True

    def snapshot(self) -> Iterator[object]:
        for start_ms, entries in self.windows.between():
            for entry in entries.items():
                yield start_ms, entry

    @property
    def memory_ms(self) -> int:
        return self.keep_ms


class BySpan(ByWindow):
    """The state of a table of sessions or sliding windows, whose bounds differ by key.

    Rows are stored by the span of time that they end in, then by key, then by their end. Old spans
    are dropped when new ones start, not when windows close. Otherwise one session that stays open
    for ever would keep all other rows.
    """

    def __init__(
        self,
        store: StateStore,
        window: Window,
        keep_ms: int,
        serde: Serde | None,
        in_memory: Callable[[], MapSeries],
    ) -> None:
        serde = serde and _each_of(serde)
        super().__init__(store, keep_ms, serde, in_memory)
        self._span_ms = max(window.size_ms, _MIN_SPAN_MS)
        is_paged = store.is_durable and window.kind == "SLIDING"
        self._pages = SpanPages(store, serde) if is_paged else None

    def of(self, key: Any, end_ms: int) -> dict[int, Any]:
        """Return some of a key's values by end, among which `end_ms` belongs. It may be changed."""
        span_ms = end_ms - end_ms % self._span_ms
        if self.windows.get(span_ms) is None:
            super().forget(span_ms - self._span_ms)
            if self._pages is not None:
                self._pages.drop_before(span_ms - self._span_ms - self.keep_ms)
        entries = self.at(span_ms)
        by_end = entries[key] = entries.get(key) or {}
        if self._pages is None:
            return by_end
        self._pages.shorten(span_ms, key, by_end)
        return self._pages.holding(span_ms, key, end_ms, by_end, to_change=True)

    def find(self, key: Any, window: Bounds) -> Any:
        assert window is not None
        end_ms = window[1]
        entries = self.windows.get(span_ms := end_ms - end_ms % self._span_ms)
        by_end = None if entries is None else entries.get(key)
        if by_end is not None and self._pages is not None:
            by_end = self._pages.holding(span_ms, key, end_ms, by_end, to_change=False)
        return None if by_end is None else by_end.get(end_ms)

    def _filed_under(self, within: WindowRange | None) -> Range:
        if within is None:
            return -FOREVER, FOREVER
        return within.ends[0] - self._span_ms + 1, within.ends[1]

    def values(
        self, keys: Sequence[Any] | None = None, within: WindowRange | None = None
    ) -> Iterator[Any]:
        ends = within.ends if within else (-FOREVER, FOREVER)
        for span_ms, entries in self.windows.between(*self._filed_under(within)):
            found = ((key, entries.get(key)) for key in keys or ())
            for key, newest in entries.items() if keys is None else found:
                if newest is not None:
                    older = self._pages.of(span_ms, key, *ends) if self._pages else ()
                    for by_end in chain(older, [newest]):
                        yield from [by_end[end_ms] for end_ms in sorted(by_end)]

    def change_all(self, change: Callable[[Any], Any]) -> None:
        def change_each(by_end: dict[int, Any]) -> dict[int, Any]:
            return {end_ms: change(value) for end_ms, value in by_end.items()}

        super().change_all(change_each)
        if self._pages is not None:
            self._pages.change_all(change_each)

    def forget(self, before_ms: int) -> None:
        pass

    def snapshot(self) -> Iterator[object]:
        for entries in self.maps():
            for key, by_end in entries.items():
                yield from ((key, *entry) for entry in by_end.items())

    @property
    def memory_ms(self) -> int:
        return self.keep_ms + 2 * self._span_ms


def table_state_for(
    store: StateStore,
    window: Window | None,
    *,
    bounded: bool,
    keep_ms: int = 0,
    serde: Serde | None = None,
    in_memory: Callable[[], MapSeries] = MapSeries,
) -> TableState:
    """Return the table state for a kind of window. It keeps closed windows for `keep_ms`."""
    if window is None:
        return ByKey(store, serde=serde)
    if window.kind in ("TUMBLING", "HOPPING"):
        return ByWindow(store, max(keep_ms, window.revisable_ms), serde, in_memory)
    grace_ms = (FOREVER if bounded else DAY_MS) if window.grace_ms is None else window.grace_ms
    open_ms = window.size_ms + grace_ms + window.delay_ms + KEY_TIMEOUT_MS * window.time_per_key
    return BySpan(store, window, open_ms + keep_ms, serde, in_memory)


def _each_of(serde: Serde) -> Serde:
    return Serde(
        lambda by_end: [[end_ms, serde.pack(value)] for end_ms, value in by_end.items()],
        lambda key, data: {end_ms: serde.unpack(key, each) for end_ms, each in data},
    )
