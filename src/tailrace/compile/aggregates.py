"""GROUP BY without a window, and what windowed aggregates share with it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tailrace.compile.accumulators import AccumulatorWriter
from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import identity, paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer, present
from tailrace.functions.routines import AggregateFunction
from tailrace.model.types import DOUBLE, is_nested
from tailrace.operators.held_updates import MOST_NOTED, NO_WINDOW, HeldUpdates
from tailrace.operators.notes import Notes
from tailrace.operators.state_store import MEMORY, Map
from tailrace.operators.totals import Histories, Totals
from tailrace.plan.steps import Aggregate, Filter, Project, Step, TopN
from tailrace.plan.terms import Term


class Grouping:
    """Writes the code that finds a row's group, and the code that emits a group's row."""

    def __init__(
        self, w: Writer, running: QueryState, name: str, step: Aggregate, consumer: Consumer
    ) -> None:
        self.w = w
        self.step = step
        self.consumer = consumer
        self.final = step.emit_final or w.graph.is_final(step)
        # Workers may split the input only if merging cannot fail, because such a failure could not
        # be logged at the record where one process would log it.
        can_fail = any(call.function.can_fail for call in step.calls)
        self.splits = not (can_fail or step.input.is_table)
        self.merges_exactly = all(_merges_exactly(call.function) for call in step.calls)
        makers = [call.function.history for call in step.calls]
        self.histories = Histories(MEMORY, [])
        if any(makers):
            self.histories = running.operator(
                f"{name}:history", lambda store: Histories(store, makers)
            )
        kept = self.histories.each or [None] * len(makers)
        by_end = step.window is not None and step.window.kind in ("SESSION", "SLIDING")
        per_key = step.window is not None and (step.window.time_per_key or step.input.is_table)
        on_disk = running.is_on_disk and not per_key
        self.accumulators = AccumulatorWriter(
            w, step.calls, kept, consumer.needs_time and not by_end, on_disk
        )
        self.paths = paths_read([*step.groups, *self.accumulators.terms])
        self.held: HeldUpdates | None = None
        if step.every_ms is not None:
            self.held = running.operator(f"{name}:held", partial(HeldUpdates, w.graph.context))
            self.held.every_ms = step.every_ms
            self.accumulators.is_never_merged = not self.final
        self._give_notes(running, name)

    def _give_notes(self, running: QueryState, name: str) -> None:
        write_again = self.held.write_again if self.held else lambda start_ms, key: None
        calls = zip(self.step.calls, self.accumulators.names, strict=True)
        for number, names in enumerate(names for call, names in calls if call.function.keeps_notes):
            notes = running.operator(f"{name}:notes-{number}", Notes)
            names["notes"] = self.w.constant(notes.by_key, "notes")
            names["write_again"] = self.w.constant(write_again, "write_again")

    def hold_rows(self, window_at: Callable[[int], tuple[int, Map | None]]) -> None:
        """Write the function that emits the rows which EMIT CHANGES EVERY has held back."""
        assert self.held is not None
        self.held.window_at = window_at
        with self.emitter(self.held) as out:
            bounds = ("start", "end") if self.step.window else ()
            self.w.send(out, self.consumer, self.row(out, "key", "acc", *bounds))

    def note_change(self, out: Function, key: str, start: str) -> None:
        assert self.held is not None
        keys, window = self.w.name("keys"), self.step.window
        most = MOST_NOTED * window.advance_ms // window.size_ms if window else MOST_NOTED
        out.write(f"{keys} = {self.w.constant(self.held.noted, 'noted')}[{start}]")
        out.write(f"{keys}.append({key})")
        out.write(f"if len({keys}) > {most}: {self.w.constant(self.held.collect, 'collect')}()")

    @contextmanager
    def keyed(self, out: Function, row: CurrentRow, otherwise: str = "") -> Iterator[str]:
        """Yield the row's group key. The code written inside runs if no GROUP BY value is NULL."""
        codes = self.w.stored(out, self.step.groups, row)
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
        acc: str,
        start: str = "null",
        end: str = "null",
        *,
        now: str = "",
        may_be_empty: bool = False,
    ) -> CurrentRow:
        """Compute the row of a group. `now` is stream time, if that can be before `end`."""
        place = {"key": key, "start": start, "end": end, "now": now or end}
        names = [self.w.name("result") for _ in self.step.calls]
        time = self.accumulators.time(acc) if self.accumulators.keeps_time else end
        with out.when(f"{acc} is not None" if may_be_empty else ""):
            results = dict(self.accumulators.results(out, acc, names, **place))
        if may_be_empty:
            with out.block("else"):
                list(self.accumulators.results(out, None, names, **place))
            time = f"({start} if {acc} is None else {time})"
        return CurrentRow({**self.identity(key, start, end), **results}, time)

    @contextmanager
    def emitter(self, owner: object) -> Iterator[Function]:
        """Start the `emit` function that an operator calls, inside its loop over the groups."""
        out = self.w.hook(owner, "emit", ["rows"])
        with out.block("for start, end, key, acc in rows"):
            self.w.checkpoint(out)
            yield out


def _merges_exactly(function: AggregateFunction) -> bool:
    """The last digits of a sum of DOUBLEs depend on how its terms are grouped."""
    may_round = function.type == DOUBLE or is_nested(function.type)
    return function.history is None and (not may_round or function.label in ("MIN", "MAX"))


def _is_settled_here(w: Writer, table: Step) -> bool:
    """A table that another query makes does not count, as an INSERT could change it too."""
    while isinstance(table, Filter | Project):
        table = table.input
    return isinstance(table, Aggregate | TopN) and w.graph.is_settled(table)


def totals_consumer(
    w: Writer, running: QueryState, name: str, step: Aggregate, consumer: Consumer
) -> Consumer:
    grouping = Grouping(w, running, name, step, consumer)
    accumulators = grouping.accumulators
    has_empty_row = step.emit_final and not step.groups  # As in a pull query's COUNT(*) of no rows.
    totals = running.operator(
        name, lambda store: Totals(store, grouping.final, is_grouped=not has_empty_row)
    )
    groups = w.constant(totals.groups, "groups")
    if totals.final:
        with grouping.emitter(totals) as emit:
            w.send(emit, consumer, grouping.row(emit, "key", "acc", may_be_empty=has_empty_row))
        if grouping.splits:
            accumulators.merge(w.hook(totals, "merge", ["acc", "other"]), "acc", "other")
            totals.merges_exactly = grouping.merges_exactly

    if grouping.held:
        grouping.hold_rows(lambda _: (NO_WINDOW, totals.groups))

    init = accumulators.init
    if running.is_durable and w.graph.keeps_order and not step.input.is_table:
        # A last field has the position at which the group began. It tells CREATE OR REPLACE whether
        # the log still has all of the group's records.
        init = f"{init[:-1]}, {w.constant(w.graph.context, 'context')}.cause[0]]"

    def add(
        out: Function, row: CurrentRow, key: str, values: list[Code], row_key: str = ""
    ) -> None:
        # With no aggregates, a group's row never changes.
        is_new = "" if step.calls else w.local(out, "is_new", f"{key} not in {groups}")
        group = accumulators.group(out, groups, key, init)
        accumulators.add(out, group, values, row.time, key, row_key)
        if not totals.final:
            with out.when(is_new):
                if grouping.held:
                    grouping.note_change(out, key, str(NO_WINDOW))
                else:
                    w.send(out, consumer, grouping.row(out, key, group))

    def write_stream(out: Function, row: CurrentRow) -> None:
        if not row.deleted:
            row = w.timed(out, row) if accumulators.needs_time else row
            with grouping.keyed(out, row) as key:
                add(out, row, key, accumulators.arguments(out, row))

    def write_settled(out: Function, row: CurrentRow) -> None:
        """Take a row of a table that never changes it, so nothing is kept to retract it."""
        if not row.deleted:
            row = w.timed(out, row)
            row_key = w.key_in(identity(step.input), row)
            with grouping.keyed(out, row) as key:
                add(out, row, key, accumulators.arguments(out, row), row_key)

    def write_table(out: Function, row: CurrentRow) -> None:
        row = w.timed(out, row)
        if migrates:
            operator = w.constant(totals, "totals")
            out.write(f"if not {operator}.is_migrated: {operator}.migrate()")
        added = w.constant(totals.added, "added")
        row_key = w.local(out, "key", w.key_in(identity(step.input), row))
        old = w.local(out, "old", f"{added}.pop({row_key}, None)")
        leave = f"if {old} is not None: {retract.name}(*{old}, {row.time}, {{}}, {row_key})"
        if row.deleted:
            out.write(leave.format(True))
            return
        with grouping.keyed(out, row, leave.format(True)) as key:
            values = accumulators.arguments(out, row)
            out.write(leave.format(f"{old}[0] != {key}"))
            out.write(f"{added}[{row_key}] = {tuple_of([key, *(each.text for each in values)])}")
            add(out, row, key, values, row_key)

    if not step.input.is_table:
        return Consumer(
            write=write_stream, paths=grouping.paths, needs_time=accumulators.needs_time
        )
    paths = list(dict.fromkeys([*grouping.paths, *identity(step.input)]))
    if not running.is_durable and _is_settled_here(w, step.input):
        return Consumer(write=write_settled, paths=paths, needs_time=accumulators.needs_time)
    old_values = [Code(w.name("value")) for _ in accumulators.terms]
    parameters = ["key", *(each.text for each in old_values), "time", "moved", "row_key"]
    if migrates := any(call.function.migration for call in step.calls):
        w.hook(totals, "reshape", ["old"]).write(f"return {accumulators.reshape('old')}")
        again = w.hook(totals, "add_again", parameters[:-3])
        accumulators.add_again(again, w.local(again, "acc", f"{groups}[key]"), old_values, "key")
    retract = w.module.function("retract", parameters)
    retract.write(f"acc = {groups}[key]")
    accumulators.retract(retract, "acc", old_values, "time", "key", "row_key")
    if not totals.final:
        with retract.block("if moved"):
            w.call(retract, consumer, grouping.row(retract, "key", "acc"))
    return Consumer(write=write_table, paths=paths, needs_time=accumulators.needs_time)
