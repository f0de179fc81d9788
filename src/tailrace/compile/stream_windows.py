"""Windows over a stream: the code for the rows that WHERE drops.

Under EMIT FINAL such a row still moves stream time. Otherwise a window of rare rows, such as
alarms, would stay open until the next of them came.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.instants import EPOCHS, pass_instant
from tailrace.compile.windows import WindowWriter
from tailrace.compile.writer import Consumer, CurrentRow, Writer, present
from tailrace.operators.base import FOREVER
from tailrace.operators.per_key import PerKey
from tailrace.operators.sessions import Sessions
from tailrace.operators.sliding import Sliding
from tailrace.operators.windows import Windows
from tailrace.plan.steps import Aggregate, Step


class StreamWindowWriter(WindowWriter):
    """Writes the code of a windowed aggregate whose input is a stream."""

    def __init__(
        self, w: Writer, running: QueryState, name: str, step: Aggregate, consumer: Consumer
    ) -> None:
        super().__init__(w, running, name, step, consumer)
        if step.emit_final and self.rules.grace_ms < FOREVER:
            self.input.write_dropped = self._write_dropped

    def _write_dropped(self, out: Function, row: CurrentRow, where: Step) -> None:
        """A row that WHERE drops moves stream time and ends a silence, but is never logged."""
        if isinstance(self.operator, Windows) and self._caches(row) and not self._carries:
            self._write_dropped_instant(out, row)
        elif not isinstance(self.operator, PerKey):
            self._pass_time(out, "", self.w.timed(out, row).time)
        elif where is self.step.input:  # An earlier filter's row may not have the key yet.
            with self._keyed_quietly(out, row) as key:
                self._pass_time(out, key, self.w.timed(out, row).time)

    def _write_dropped_instant(self, out: Function, row: CurrentRow) -> None:
        time, epoch, kind = self._instant(out, row)
        assert isinstance(self.operator, Windows)
        due = self.w.name("due")
        known = f"{self.w.constant(self.operator, 'windows')}.due_ms"
        out.set_up(f"{due} = {self.w.constant(EPOCHS[kind], 'never') if kind else known}")
        pass_time = self.w.constant(partial(pass_instant, self.operator), "pass_time")
        with out.block(f"if {time} >= {due}"):
            out.write(f"{due} = {pass_time}({epoch}, {time})")
            out.write(self._pane_resets.get(out, ""))

    def _pass_time(self, out: Function, key: str, time: str) -> None:
        with self._timed(out, key, time, is_dropped=True) as timed:
            self._follow_newest(out, timed, time)
            if self._carries:
                with out.block(f"if {time} > {timed}.stream_time_ms"):
                    out.write(f"{timed}.pass_time({time})")
                    out.write(self._pane_resets.get(out, ""))
                return
            out.write(f"if {time} >= {timed}.due_ms: {timed}.pass_time({time})")
            if self.kind in (Sessions, Sliding):
                out.write(f"elif {time} > {timed}.time_ms: {timed}.time_ms = {time}")

    @contextmanager
    def _keyed_quietly(self, out: Function, row: CurrentRow) -> Iterator[str]:
        """Like `keyed`, but log nothing: WHERE may be there to keep GROUP BY from failing."""
        codes = []
        for term in self.step.groups:
            codes.append(Code(name := self.w.name("value")))
            with out.block("try"):
                out.write(f"{name} = {self.w.expressions.code(term, row.values).text}")
            with out.block("except Exception"):
                out.write(f"{name} = None")
        with out.when(present(codes)):
            yield self.w.local(out, "key", self.w.key(self.step.groups, codes))


def window_consumer(
    w: Writer, running: QueryState, name: str, step: Aggregate, consumer: Consumer
) -> Consumer:
    return StreamWindowWriter(w, running, name, step, consumer).input
