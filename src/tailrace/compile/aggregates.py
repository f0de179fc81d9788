"""GROUP BY without a window, and what windowed aggregates share with it."""

from collections.abc import Iterator
from contextlib import contextmanager

from tailrace.compile.accumulators import CellWriter
from tailrace.compile.code import Function, tuple_of
from tailrace.compile.expressions import Code
from tailrace.compile.paths import paths_read
from tailrace.compile.writer import Flow, Port, Writer, present
from tailrace.dataflow.graph import Running, in_memory
from tailrace.operators.state_store import MEMORY
from tailrace.operators.totals import Histories, Totals
from tailrace.plan.steps import Aggregate
from tailrace.plan.terms import Term


class Grouping:
    """Writes the code that finds a row's group, and the code that emits a group's row."""

    def __init__(self, w: Writer, running: Running, name: str, step: Aggregate, port: Port) -> None:
        self.w = w
        self.step = step
        self.port = port
        self.final = step.emit_final or running.coalesced
        # A failure to merge could not be logged where one process would have logged it.
        can_fail = any(call.accumulator.can_fail for call in step.calls)
        self.splits = not (can_fail or step.input.is_table)
        makers = [call.accumulator.history for call in step.calls]
        self.histories = Histories(MEMORY, [])
        if any(makers):
            self.histories = running.operator(
                f"{name}:history", lambda shelf: Histories(shelf, makers)
            )
        kept = self.histories.each or [None] * len(makers)
        by_end = step.window is not None and step.window.kind in ("SESSION", "SLIDING")
        per_key = step.window is not None and (step.window.time_per_key or step.input.is_table)
        on_disk = running.shelves is not in_memory and not per_key
        self.cells = CellWriter(w, step.calls, kept, port.needs_time and not by_end, on_disk)
        self.paths = paths_read([*step.groups, *self.cells.terms])

    @contextmanager
    def keyed(self, out: Function, flow: Flow, otherwise: str = "") -> Iterator[str]:
        """Write the body for a row whose GROUP BY values are all there, and give its key."""
        codes = self.w.stored(out, self.step.groups, flow)
        skip = self.w.skip("bad", "A GROUP BY value is NULL, so the record is in no group.")
        with out.when(present(codes), f"{skip}\n{otherwise}"):
            yield self.w.local(out, "key", self.w.key(self.step.groups, codes))

    def identity(self, key: str, start: str, end: str) -> dict[Term, Code]:
        bounds = zip(self.step.bounds or (), (Code(start, False), Code(end, False)), strict=False)
        return {**self.w.unpack_key(self.step.key, key), **dict(bounds)}

    def row(
        self,
        out: Function,
        key: str,
        cells: str,
        start: str = "null",
        end: str = "null",
        *,
        may_be_empty: bool = False,
    ) -> Flow:
        """Compute the row of a group."""
        names = [self.w.name("result") for _ in self.step.calls]
        time = self.cells.time(cells) if self.cells.keeps_time else end
        with out.when(f"{cells} is not None" if may_be_empty else ""):
            results = dict(self.cells.results(out, cells, names, key=key, start=start, end=end))
        if may_be_empty:
            with out.block("else"):
                list(self.cells.results(out, None, names, key=key, start=start, end=end))
            time = f"({start} if {cells} is None else {time})"
        return Flow({**self.identity(key, start, end), **results}, time)

    @contextmanager
    def emitter(self, owner: object) -> Iterator[Function]:
        """Write the loop to which an operator hands finished groups."""
        out = self.w.hook(owner, "emit", ["rows"])
        with out.block("for start, end, key, cells in rows"):
            yield out


def totals_port(w: Writer, running: Running, name: str, step: Aggregate, port: Port) -> Port:
    grouping = Grouping(w, running, name, step, port)
    cells = grouping.cells
    totals = running.operator(name, lambda shelf: Totals(shelf, grouping.final))
    groups = w.constant(totals.groups, "groups")
    if totals.final:
        with grouping.emitter(totals) as emit:
            w.send(emit, port, grouping.row(emit, "key", "cells"))
        if grouping.splits:
            cells.merge(w.hook(totals, "merge", ["cells", "other"]), "cells", "other")

    def add(out: Function, flow: Flow, key: str, values: list[Code]) -> None:
        group = cells.group(out, groups, key)
        cells.add(out, group, values, flow.time, key)
        if not totals.final:
            w.send(out, port, grouping.row(out, key, group))

    def write_stream(out: Function, flow: Flow) -> None:
        if not flow.deleted:
            flow = w.timed(out, flow) if cells.needs_time else flow
            with grouping.keyed(out, flow) as key:
                add(out, flow, key, cells.arguments(out, flow))

    def write_table(out: Function, flow: Flow) -> None:
        flow = w.timed(out, flow)
        added = w.constant(totals.added, "added")
        row_key = w.local(out, "key", w.key_in(step.input.key, flow))
        old = w.local(out, "old", f"{added}.pop({row_key}, None)")
        leave = f"if {old} is not None: {retract.name}(*{old}, {flow.time}, {{}})"
        if flow.deleted:
            out.write(leave.format(True))
            return
        with grouping.keyed(out, flow, leave.format(True)) as key:
            values = cells.arguments(out, flow)
            out.write(leave.format(f"{old}[0] != {key}"))
            out.write(f"{added}[{row_key}] = {tuple_of([key, *(each.text for each in values)])}")
            add(out, flow, key, values)

    if not step.input.is_table:
        return Port(write=write_stream, paths=grouping.paths, needs_time=cells.needs_time)
    old_values = [Code(w.name("value")) for _ in cells.terms]
    parameters = ["key", *(each.text for each in old_values), "time", "moved"]
    retract = w.module.function("retract", parameters)
    retract.write(f"cells = {groups}[key]")
    cells.retract(retract, "cells", old_values, "time", "key")
    if not totals.final:
        with retract.block("if moved"):
            w.call(retract, port, grouping.row(retract, "key", "cells"))
    paths = list(dict.fromkeys([*grouping.paths, *step.input.key]))
    return Port(write=write_table, paths=paths, needs_time=cells.needs_time)
