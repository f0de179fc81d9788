"""The rows of a table of tumbling or hopping windows. Those of closed windows are in blocks.

Usually an open window is a map, which moves to an *archive* when it closes. The archive is a log
that has each row once. But a query under EMIT FINAL writes each row only once anyway. Then the
table's own log is the archive, and no row is stored twice.

A closed window can still be changed, as by INSERT. It is then *reopened*: its rows are copied to a
map, which from then on is read in place of what the archive has for that window.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import chain
from typing import Any

from msgspec.structs import replace

from tailrace.backends.local.archives import Archive
from tailrace.backends.local.block_logs import BlockLog, LogContext
from tailrace.backends.local.logs import TopicLog
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.tables import RECORD_SERDE, in_batches
from tailrace.model.flat_records import START
from tailrace.model.keys import key_of, thaw
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.model.sources import Source
from tailrace.model.windows import Range, WindowRange
from tailrace.operators.base import FOREVER
from tailrace.operators.state_store import Map
from tailrace.operators.tables import Bounds, BySpan, ByWindow, Writable

_ALWAYS = -FOREVER, FOREVER


class ClosedWindows(ByWindow):
    """It takes the place of a table's state, whose maps become its open windows."""

    def __init__(
        self, table: ByWindow, node: TopicNode, log: TopicLog, context: LogContext
    ) -> None:
        self.keep_ms, self.windows, self._table = table.keep_ms, table.windows, table
        self._node, self._log, store = node, log, node.stores("archive")
        self.at, self.writable = self._at, Writable(store, self._at)
        self._reopened = store.series("reopened", in_place=False, serde=RECORD_SERDE)
        self._reopened_starts = set(self._reopened.numbers())
        # Windows that start before these times are in the archive, and have expired.
        self.closed_before = self.expired_before = -FOREVER
        self._closing_before = -FOREVER  # At the next commit.
        store.before_saving(self._archive_closed)  # It changes what `keep` saves, here and below.
        if node.source.window and node.source.window.revise_ms:
            # Its query has the groups that it needs, so a second copy in memory would go unused.
            store.before_saving(partial(self.windows.release_before, FOREVER))
            self.windows.pack_when_idle()
        store.keep("windows", self, "closed_before", "expired_before")
        self.archive = Archive(log.id, node, context, store)
        self._use_log(self.closed_before == FOREVER)

    @property
    def is_in_log(self) -> bool:
        return self.mapped_starts is not None

    def keep_in_log(self) -> None:
        """Take the log as the archive. Call it before the first row, if each is written once."""
        self.closed_before = FOREVER
        self._use_log(True)

    def keep_apart(self) -> None:
        """Stop relying on the log, which may get a row twice from now on, or lose some."""
        if self.is_in_log:
            last_ms = self._last_start()
            self.archive.add(chain.from_iterable(self._archived(ScanRequest(self._node.source))))
            self.closed_before = -FOREVER if last_ms is None else last_ms + 1
            self._use_log(False)

    def forget(self, before_ms: int) -> None:
        self.close(before_ms)
        self.windows.release_before(before_ms)
        if self.keep_ms < FOREVER:
            expired_ms = self._table.first_kept(before_ms, self._last_start)
            self.expired_before = max(self.expired_before, expired_ms)
            self.windows.drop_before(expired_ms)
            if self._reopened_starts:
                self._reopened.drop_before(expired_ms)
            self.writable.clear()

    def close(self, before_ms: int) -> None:
        window = self._node.source.window
        assert window is not None
        self._closing_before = max(self._closing_before, before_ms - window.revisable_ms)

    def change_all(self, change: Callable[[Any], Any]) -> None:
        self.keep_apart()
        super().change_all(change)
        self.archive.change_all(change)

    def widen(self, change: Callable[[Any], Any]) -> None:
        super().change_all(change)  # A block names its columns, and is widened when it is read.

    def maps(self, within: WindowRange | None = None) -> Iterable[Map]:
        starts = self._filed_under(within)
        reopened = self._reopened.between(*starts) if self._reopened_starts else ()
        opened = () if self.is_in_log else self.windows.between(*starts)
        return (entries for _, entries in chain(reopened, opened))

    def count_blocks(self, within: WindowRange | None) -> int:
        return self._log.logs.count_blocks(self._blocks.id, self._filed_under(within))

    def values(
        self, keys: Sequence[Any] | None = None, within: WindowRange | None = None
    ) -> Iterator[Any]:
        source = self._node.source
        request = ScanRequest(source, windows=within, keys=_key_values(source, keys))
        return chain.from_iterable(self.scan(request))

    def scan(self, request: ScanRequest) -> Iterator[list[Record]]:
        """Yield the rows that may match, window by window."""
        keys = None if request.keys is None else list(dict.fromkeys(map(key_of, request.keys)))
        archived, mapped = self._archived(request), super().values(keys, request.windows)
        if not self._reopened_starts:
            if keys is not None and not self.is_in_log:
                mapped = self.windows.look_up(keys, *self._filed_under(request.windows))
            return chain(archived, in_batches(mapped))
        rows = (r for batch in archived for r in batch if _start(r) not in self._reopened_starts)
        return in_batches(merge(rows, mapped, key=_start))

    def find(self, key: Any, window: Bounds) -> Any:
        return self.find_all([(key, window)])[0]

    def find_all(self, places: Sequence[tuple[Any, Bounds]]) -> list[Any]:
        wanted = {(key, window[0]) for key, window in places if window}
        starts, found = sorted({start_ms for _, start_ms in wanted}), {}
        for low, high in self._stretches(starts[: bisect_left(starts, self.closed_before)]):
            for row in self.values(None, WindowRange((low, high), _ALWAYS)):
                if (place := (self._key(row), _start(row))) in wanted:
                    found[place] = row
        return [
            found.get((key, window[0])) or self._table.find(key, window) if window else None
            for key, window in places
        ]

    @property
    def _blocks(self) -> BlockLog:
        return self._log if self.is_in_log else self.archive

    def _use_log(self, is_used: bool) -> None:
        self.mapped_starts = self._reopened_starts if is_used else None
        self._log.is_archive = is_used

    def _archived(self, request: ScanRequest) -> Iterator[list[Record]]:
        """Yield what the archive has of the windows that are asked for and have not expired."""
        low, high = self._filed_under(request.windows)
        low, log = max(low, self.expired_before), self._blocks
        if low > -FOREVER or high < FOREVER:
            request = replace(request, windows=WindowRange((low, high), _ALWAYS))
        for batch in log.logs.search(log.id, request):
            yield _starting(batch, low, high) if request.windows else batch

    def _at(self, number: int) -> Map:
        if (start_ms := number) >= self.closed_before:
            return self.windows.at(start_ms)
        entries = self._reopened.at(start_ms)
        if start_ms not in self._reopened_starts:
            only = WindowRange((start_ms, start_ms), _ALWAYS)
            rows = chain.from_iterable(self._archived(ScanRequest(self._node.source, windows=only)))
            unsealed = (r for r in self._log.pending if self.is_in_log and _start(r) == start_ms)
            entries.update((self._key(row), row) for row in chain(rows, unsealed))
            self._reopened_starts.add(start_ms)
        return entries

    def _archive_closed(self) -> None:
        if (before_ms := self._closing_before) > self.closed_before:
            closed = self.windows.between(high=before_ms - 1)
            self.archive.add(row for _, entries in closed for row in entries.values())
            self.windows.drop_before(before_ms)
            self.closed_before = before_ms

    def _last_start(self) -> int | None:
        starts = [self.windows.last(), self._reopened.last(), *self._log.pending.column(START)]
        starts.append(self._log.logs.last_window(self._blocks.id))
        return max((each for each in starts if each is not None), default=None)

    def _stretches(self, starts: list[int]) -> Iterator[Range]:
        """Yield ranges that hold some starts, and leave out the blocks that hold none."""
        if starts and (len(starts) == 1 or self._is_dense(starts)):
            yield starts[0], starts[-1]
        elif starts:
            yield from self._stretches(starts[: len(starts) // 2])
            yield from self._stretches(starts[len(starts) // 2 :])

    def _is_dense(self, starts: list[int]) -> bool:
        return self.count_blocks(WindowRange((starts[0], starts[-1]), _ALWAYS)) <= 2

    def _key(self, row: Record) -> Any:
        columns = zip(self._node.source.columns, row.values, strict=True)
        return key_of([value for column, value in columns if column.role == "key"])


def _start(row: Record) -> int:
    assert row.window is not None
    return row.window[0]


def _starting(rows: list[Record], low: int, high: int) -> list[Record]:
    return [row for row in rows if row.window and low <= row.window[0] <= high]


def _key_values(source: Source, keys: Sequence[Any] | None) -> tuple[tuple[Any, ...], ...] | None:
    """Return the values of the key columns that some dictionary keys were made from."""
    if keys is None:
        return None
    types = [column.type for column in source.key_columns]
    return tuple(tuple(map(thaw, [key] if len(types) == 1 else key, types)) for key in keys)


def archive_closed_windows(node: TopicNode, log: TopicLog, context: LogContext) -> None:
    """If a node's table has tumbling or hopping windows, have it keep the closed ones in blocks."""
    if isinstance(node.table, ByWindow) and not isinstance(node.table, BySpan):
        node.table = ClosedWindows(node.table, node, log, context)
