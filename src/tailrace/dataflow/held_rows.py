"""Holds back the input of some queries, and later gives it to them in time order.

A file that feeds a GRACE PERIOD is read in its own order. Other queries on it, such as one with
LAG, need time order. While the file is read, all their input goes to one external sort. At its end
they get those rows as sorted files would have given them: by time, and a table's row first.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec.structs import replace

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.expressions import Code
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.operators.base import Context
from tailrace.plan.steps import Scan

# A row's sort key, the `id()` of its scan, whether it is a deletion, its time, and its values.
# The time is None for a deletion that has none of its own.
Entry = tuple[int, int, bool, int | None, tuple[Any, ...]]

_ROWS_AT_ONCE = 1024


class _HeldScan:
    """The generated functions that give a row or a deletion to one scan."""

    take: Callable[..., None]
    delete: Callable[..., None]
    newest_ms = 0


class HeldRows:
    """The rows that wait for `queries`. Once `release` has begun, rows pass straight through."""

    def __init__(self, queries: Collection[RunningQuery], context: Context) -> None:
        self.queries, self.is_holding = queries, True
        self._context, self._sort = context, context.new_sort()
        self._scans = defaultdict[int, _HeldScan](_HeldScan)
        self._entries: list[Entry] = []

    def consumer(self, w: Writer, scan: Scan, consumer: Consumer) -> Consumer:
        """Return a consumer that holds a scan's rows, and stands in for the scan's own."""
        for name, deleted in (("take", False), ("delete", True)):
            values = {path: Code(w.name("value")) for path in consumer.paths}
            parameters = ["time", *(code.text for code in values.values())]
            hook = w.hook(self._scans[id(scan)], name, parameters)
            w.call(hook, consumer, CurrentRow(values, "time", deleted))
        held, paths = w.constant(self, "held"), list(dict.fromkeys(consumer.paths))

        def write(out: Function, row: CurrentRow) -> None:
            arguments = [w.constant(scan, "scan"), str(row.deleted), row.time]
            with out.block(f"if {held}.is_holding"):
                out.write(f"{held}.add({', '.join(arguments)}, {tuple_of(w.texts(paths, row))})")
            with out.block("else"):
                w.call(out, consumer, row)

        return replace(consumer, write=write, needs_time=True)

    def add(self, scan: Scan, deleted: bool, time_ms: int, values: tuple[Any, ...]) -> None:
        """As in a file that is sorted, a deletion with no time follows the rows before it."""
        own = self._scans[id(scan)]
        has_time = not (deleted and time_ms == self._context.wall_ms)
        if has_time and time_ms > own.newest_ms:
            own.newest_ms = time_ms
        key = 2 * (time_ms if has_time else own.newest_ms) + (not scan.is_table)
        self._entries.append((key, id(scan), deleted, time_ms if has_time else None, values))
        if len(self._entries) >= _ROWS_AT_ONCE:
            self._sort.add(self._entries)
            self._entries = []

    def release(self) -> Iterator[list[Entry]]:
        """Stop holding, and yield batches for `give`. They are empty while the sort is at work."""
        self.is_holding = False
        self._sort.add(self._entries)
        for _ in self._sort.finish():
            yield []
        yield from self._sort.merged()

    def give(self, entries: list[Entry]) -> None:
        """Call it inside a turn."""
        for _, scan_id, deleted, time_ms, values in entries:
            own = self._scans[scan_id]
            take = own.delete if deleted else own.take
            take(self._context.wall_ms if time_ms is None else time_ms, *values)
