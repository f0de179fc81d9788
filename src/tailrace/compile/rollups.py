"""Rollups: the code of a window whose input rows are the windows of another table."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.paths import identity
from tailrace.compile.windows import WindowWriter
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.operators.child_points import ChildPoints
from tailrace.operators.per_key import PerKey
from tailrace.operators.rollups import put_child
from tailrace.operators.tables import ByWindow
from tailrace.plan.steps import Aggregate, window_of


class RollupWriter(WindowWriter):
    """Writes the code of a windowed aggregate whose input is a windowed table."""

    def __init__(
        self, w: Writer, running: QueryState, name: str, step: Aggregate, consumer: Consumer
    ) -> None:
        super().__init__(w, running, name, step, consumer)
        self._become_rollup(running, name)

    def _become_rollup(self, running: QueryState, name: str) -> None:
        """Make the input take the rows of a windowed table.

        Each row is a child window, and its time is that window's start. If the query that makes the
        children is known, their watermark moves stream time.
        """
        child, consumer, operator = self.step.input, self.input, self.operator
        write: Callable[[Function, CurrentRow], None] = self._write_row
        if self.rules.driven:
            # Children must close at the record that makes them due, and not at the batch's end.
            consumer.close_listeners, consumer.interleaves = [operator.advance], True
            if isinstance(operator, PerKey):
                consumer.key_close_listeners = [operator.advance_key]
        if self.rules.replaces:
            keep_ms = window.revisable_ms if (window := window_of(child)) else 0
            placed = running.operator(f"{name}:children", partial(ByWindow, keep_ms=keep_ms))
            consumer.close_listeners = [*consumer.close_listeners, placed.forget]
            points = ""
            if histories := list(filter(None, self.histories.each)):
                kept = running.operator(
                    f"{name}:points", partial(ChildPoints, histories=histories, keep_ms=keep_ms)
                )
                consumer.close_listeners.append(kept.forget)
                points = self.w.constant(kept, "points")
            write = partial(self._write_child, placed, points, self._write_put())

        def write_at_start(out: Function, row: CurrentRow) -> None:
            write(
                out, CurrentRow(row.values, self.w.texts(child.bounds or (), row)[0], row.deleted)
            )

        consumer.write, consumer.needs_time = write_at_start, False
        consumer.paths = list(dict.fromkeys([*self.paths, *identity(child)]))

    def _write_child(
        self, placed: Any, points: str, put: str, out: Function, row: CurrentRow
    ) -> None:
        w, step = self.w, self.step
        row = w.timed(out, row)
        child = w.local(out, "child", tuple_of([w.key_in(step.input.key, row), row.time]))
        groups = w.local(out, "placed", f"{w.constant(placed, 'placed')}.at({row.time})")
        old = w.local(out, "old", f"{groups}.pop({child}, None)")
        leave = f"if {old} is not None{{}}: "
        leave += points and f"{points}.remove({old}, {row.time}, {child}); "
        leave += f"{put}({old}, {row.time}, {child}, None)"
        if row.deleted:
            out.write(leave.format(""))
            return
        with self.keyed(out, row, leave.format("")) as key:
            out.write(leave.format(f" and {old} != {key}"))
            out.write(f"{groups}[{child}] = {key}")
            if points:
                out.write(f"{points}.clear({key}, {row.time})")
            state = self._alone(out, row, key)
            if points:
                out.write(f"{points}.settle({key}, {row.time}, {child})")
            out.write(f"{put}({key}, {row.time}, {child}, {state})")

    def _write_put(self) -> str:
        w = self.w
        out = w.module.function("put_child", ["key", "time", "child", "state"])
        with (
            self._timed(out, "key", "time") as timed,
            self._located(out, CurrentRow({}, "time"), timed) as located,
            self._each_window(out, located) as (start, end, groups),
        ):
            children = self.accumulators.group(out, groups, "key", "[{}, [], []]")
            out.write(f"{w.constant(put_child, 'put_child')}({children}, child, state)")
            if self._emits_updates:
                with out.when(self._is_revision(timed, start)):
                    self._emit_merged(out, timed, children, start, end)
        return out.name

    def _emit_merged(self, out: Function, timed: str, children: str, start: str, end: str) -> None:
        out.write(f"acc = {self._merged(children)}")
        with out.block("if acc is None"):
            deletion = CurrentRow(self.identity("key", start, end), "time", True)
            self.w.call(out, self.consumer, deletion)
        with out.block("else"):
            self.w.call(out, self.consumer, self._update(out, timed, "key", "acc", start, end))


def rollup_consumer(
    w: Writer, running: QueryState, name: str, step: Aggregate, consumer: Consumer
) -> Consumer:
    return RollupWriter(w, running, name, step, consumer).input
