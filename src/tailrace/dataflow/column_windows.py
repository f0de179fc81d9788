"""Tumbling and hopping windows over a table's columns, with Arrow in place of the row loop.

Arrow groups the rows by pane and key, and the window operator merges those partial aggregates as
it would a worker's. It is done only if the results are the row loop's to the last digit. So some
rows still go through that loop: first those of panes that are open already, because a sum of
DOUBLEs must be continued term by term, and last those that are left out, to be logged.
"""

from collections.abc import Callable
from itertools import islice, repeat
from typing import Any

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.formats.arrow_columns import (
    Unsuitable,
    compute,
    iso_epoch_ms,
    typed_column,
    without_rows,
)
from tailrace.formats.frame_reader import places_of
from tailrace.formats.input_frames import Frame
from tailrace.formats.parquet import libraries
from tailrace.model.types import BIGINT, DOUBLE, INTEGER, STRING
from tailrace.operators.grids import Grid
from tailrace.operators.panes import ManyPanes, Panes
from tailrace.operators.windows import Windows
from tailrace.plan.steps import Aggregate, Scan, all_steps, scans, terms_of
from tailrace.plan.terms import Slot

_GROUPS_PER_TURN = 8192
_ARROW_NAMES = {"min": "min_max", "max": "min_max"}  # It gives both for the cost of one.
_FIRST_TRUSTED_MS = 4 * 10**9  # The row loop warns of earlier times, which look like seconds.
_LONGEST_GRACE_MS = 2**60  # It fits Arrow's integers, and is as good as for ever.


class ColumnWindows:
    """The one step that reads a topic, if that is a window whose aggregates Arrow can compute."""

    def __init__(
        self, dataflow: Dataflow, node: TopicNode, running: RunningQuery, step: Aggregate
    ) -> None:
        self._dataflow, self._node, self._running, self._step = dataflow, node, running, step

    @classmethod
    def of(cls, dataflow: Dataflow, topic: str) -> "ColumnWindows | None":
        graph = dataflow.compile().graph
        node, *others = graph.on_topic(topic)
        readers = graph.readers(node.source.name)
        if others or graph.keeps_order or len(readers) != 1 or not _only_passes_on(node):
            return None
        [running] = readers
        own = [scan for scan in scans(running.query.root) if scan.source.name == node.source.name]
        for step in all_steps(running.query.root) if len(own) == 1 else ():
            if isinstance(step, Aggregate) and step.input is own[0] and _is_plain(step, own[0]):
                found = cls(dataflow, node, running, step)
                return found if running.offset is None and _merges_panes(found._windows) else None
        return None

    def take(self, frame: Frame, name: str, feed_rows: Callable[[list[int]], None]) -> bool:
        """Process all of a table, or else do nothing and return False."""
        with self._dataflow.turn():  # It reads the clock.
            cap_ms = self._node.guard.cap_ms
        try:
            table = self._table(frame, cap_ms)
            is_left_out, newest_ms = self._left_out(table)
        except Unsuitable:
            return False
        pc, windows = compute(), self._windows
        is_open = pc.less_equal(table["pane"], max(windows.open, default=-1))
        is_open = pc.and_not_kleene(is_open, is_left_out)
        by_rows = pc.or_kleene(is_open, is_left_out)
        feed_rows(pc.indices_nonzero(is_open).to_pylist())
        table = without_rows(table, by_rows)
        self._merge(table, newest_ms)
        self._dataflow.count_read(self._node.source.topic, name, len(table))
        feed_rows(pc.indices_nonzero(is_left_out).to_pylist())
        return True

    @property
    def _windows(self) -> Windows:
        """It is made anew if its state moves to disk."""
        windows: Any = self._running.operators_of(self._step)[0]
        return windows  # type: ignore[no-any-return]

    def _table(self, frame: Frame, cap_ms: int) -> Any:
        """Return each column that is read as `c` and its name, with each row's time and pane."""
        pc, source = compute(), self._node.source
        assert source.time is not None
        fields = self._dataflow.program.layout(source.topic).fields
        columns = {
            f"c{field.name}": typed_column(frame, place, field.type)
            for field, place in zip(fields, places_of(fields, frame), strict=True)
        }
        times = columns[f"c{source.time.path[0]}"]
        times = iso_epoch_ms(times) if source.time.type == STRING else times
        span = pc.min_max(times).as_py()
        if span["min"] is None or span["min"] < _FIRST_TRUSTED_MS or span["max"] > cap_ms:
            raise Unsuitable
        for call in self._step.calls:
            for slot in call.arguments if "sum" in call.function.by_columns else ():
                if slot.type == BIGINT and _may_overflow(columns[_column(slot)]):
                    raise Unsuitable
        grid = self._windows.rules.grid
        since = pc.subtract(times, grid.offset_ms) if grid.offset_ms else times
        panes = pc.multiply(pc.divide(since, grid.advance_ms), grid.advance_ms)
        panes = pc.add(panes, grid.offset_ms) if grid.offset_ms else panes
        return libraries()[0].table({**columns, "time": times, "pane": panes})

    def _left_out(self, table: Any) -> tuple[Any, int]:
        """Return which rows are late or lack a key or a time, and the others' highest time."""
        pc, windows, times = compute(), self._windows, table["time"]
        for keys in (table[_column(slot)] for slot in self._step.groups):
            times = pc.if_else(pc.is_valid(keys), times, None) if keys.null_count else times
        grid, grace_ms = windows.rules.grid, min(windows.rules.grace_ms, _LONGEST_GRACE_MS)
        # The first window of a pane ends with it, and is the first to close.
        closed_ms = max(windows.first_open_ms + grid.size_ms - 1, 0) + grace_ms
        stream_times = pc.max_element_wise(
            pc.cumulative_max(times, start=0, skip_nulls=True), closed_ms, skip_nulls=False
        )
        is_late = pc.less_equal(pc.add(table["pane"], grid.advance_ms + grace_ms), stream_times)
        if grid.overlaps and pc.any(is_late).as_py():  # It may still count in a later window.
            raise Unsuitable
        return pc.fill_null(is_late, True), pc.max(times).as_py() or 0

    def _merge(self, table: Any, newest_ms: int) -> None:
        keys = list(map(_column, self._step.groups))
        wanted = [
            (tuple(map(_column, call.arguments)), how)
            for call in self._step.calls
            for how in call.function.by_columns
        ]
        wanted.append((("time",), "max" if self._windows.rules.keeps_time else ""))
        asked = [(arguments, _ARROW_NAMES.get(how, how)) for arguments, how in wanted if how]
        groups = table.group_by(["pane", *keys], use_threads=False).aggregate(
            [(list(arguments), how) for arguments, how in dict.fromkeys(asked)]
        )
        groups = groups.sort_by("pane")
        for start in range(0, len(groups), _GROUPS_PER_TURN):
            some = groups.slice(start, _GROUPS_PER_TURN)
            with self._dataflow.turn(rows=len(some)):
                self._merge_groups(some, keys, wanted)
        with self._dataflow.turn():
            self._windows.pass_time(newest_ms)

    def _merge_groups(
        self, groups: Any, keys: list[str], wanted: list[tuple[tuple[str, ...], str]]
    ) -> None:
        windows, fields = self._windows, []
        for (arguments, how), initial in zip(wanted, windows.rules.new(), strict=True):
            column = groups["_".join([*arguments, _ARROW_NAMES.get(how, how)])] if how else None
            column = compute().struct_field(column, how) if how in _ARROW_NAMES else column
            values = [initial] * len(groups) if column is None else column.to_pylist()
            if column is not None and column.null_count:
                values = [initial if value is None else value for value in values]
            fields.append(values)
        columns = [groups[key].to_pylist() for key in keys]
        own = (
            columns[0] if len(columns) == 1 else zip(*columns, strict=True) if keys else repeat(())
        )
        entries = zip(own, map(list, zip(*fields, strict=True)), strict=False)
        for pane in compute().value_counts(groups["pane"]).to_pylist():
            is_open = windows.locate(pane["values"])
            assert is_open
            windows.merge_part(pane["values"], islice(entries, pane["counts"]))


def _column(slot: Any) -> str:
    return f"c{slot.name}"


def _only_passes_on(node: TopicNode) -> bool:
    """Say whether a source keeps nothing, and has times that need no rule of their own."""
    source, time = node.source, node.time
    if time is None or source.time is None or len(source.time.path) > 1:
        return False
    keeps = node.log or node.table or node.deduplicator or node.counts_offsets or node.is_whole
    is_odd = source.is_table or source.window or source.value_format.null_values
    return (time.is_ms or (time.is_iso and time.zone is None)) and not (keeps or is_odd)


def _is_plain(step: Aggregate, scan: Scan) -> bool:
    """Say whether an aggregate reads nothing but columns, with functions that Arrow has too."""
    reads_columns = all(isinstance(term, Slot) and term in scan.columns for term in terms_of(step))
    return (
        reads_columns
        and len(set(step.groups)) == len(step.groups)
        and all(term.type != DOUBLE for term in step.groups)
        and all(call.function.by_columns and call.filter is None for call in step.calls)
        and all(
            term.type in (INTEGER, BIGINT, DOUBLE) or call.function.by_columns == ("count",)
            for call in step.calls
            for term in call.arguments
        )
    )


def _merges_panes(windows: Windows) -> bool:
    if type(windows) not in (Windows, Panes, ManyPanes):
        return False
    rules = windows.rules
    is_even = type(rules.grid) is Grid and rules.grid.size_ms % rules.grid.advance_ms == 0
    return rules.final and is_even and rules.window.idle_timeout_ms is None


def _may_overflow(column: Any) -> bool:
    """Arrow's sums of integers wrap around, where Python's grow."""
    span = compute().min_max(column).as_py()
    return bool(max(-(span["min"] or 0), span["max"] or 0) * len(column) >= 2**63)
