"""Steps that take one row at a time: filters, projections, PARTITION BY and table functions."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import zip_longest

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import NONE, Code
from tailrace.compile.paths import identity, paths_of, paths_read, unroll
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.operators.tables import table_state_for
from tailrace.plan.steps import AddColumns, Explode, Filter, Project, Rekey, Step, window_of
from tailrace.plan.terms import Apply, Term, free_slots


def _before(
    consumer: Consumer,
    input_: Step,
    reads: Iterable[Term],
    write: Callable[[Function, CurrentRow], None],
) -> Consumer:
    return replace(
        consumer, write=write, paths=paths_of(input_, [*consumer.paths, *paths_read(reads)])
    )


def passes(w: Writer, out: Function, condition: Term, row: CurrentRow) -> str:
    """Return the code that tests a condition. One that fails is logged, and is false."""
    code = w.expressions.test(condition, row.values)
    if not code.can_fail:
        return code.text
    name = w.name("passes")
    w.expressions.attempt(out, condition, f"{name} = {code.text}", True, f"{name} = False")
    return name


def filter_consumer(
    w: Writer, running: QueryState, name: str, step: Filter, consumer: Consumer
) -> Consumer:
    if step.reads_versions:
        return _versions_filter_consumer(w, step, consumer)
    if step.is_table and not w.graph.is_final(step):
        return _table_filter_consumer(w, running, name, step, consumer)

    def write(out: Function, row: CurrentRow) -> None:
        if not row.deleted:
            with out.when(passes(w, out, step.condition, row)):
                w.send(out, consumer, row)
            if consumer.write_dropped:
                with out.block("else"):
                    consumer.write_dropped(out, row, step)

    before = _before(consumer, step.input, [step.condition], write)
    return replace(before, only_passing=None if consumer.write_dropped else step)


def _versions_filter_consumer(w: Writer, step: Filter, consumer: Consumer) -> Consumer:
    """Filter a table's versions, which can come in any order. Each that fails is a deletion."""

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            w.call(out, consumer, row)
            return
        with out.block(f"if {passes(w, out, step.condition, row)}"):
            w.send(out, consumer, row)
        with out.block("else"):
            w.call(out, consumer, row.deleting(identity(step)))

    return _before(consumer, step.input, [step.condition, *identity(step)], write)


def _table_filter_consumer(
    w: Writer, running: QueryState, name: str, step: Filter, consumer: Consumer
) -> Consumer:
    """Filter a table. It remembers the keys that pass, to delete a row that stops passing."""
    table = running.operator(
        name, partial(table_state_for, window=window_of(step), bounded=w.graph.bounded)
    )

    def write(out: Function, row: CurrentRow) -> None:
        passed, key = (w.local(out, "place", text) for text in w.place_in(table, step, row))
        if not row.deleted:
            with out.block(f"if {passes(w, out, step.condition, row)}"):
                out.write(f"{passed}[{key}] = True")
                w.send(out, consumer, row)
        with out.block(f"{'if' if row.deleted else 'elif'} {passed}.pop({key}, False)"):
            w.call(out, consumer, row.deleting(identity(step)))

    before = _before(consumer, step.input, [step.condition, *identity(step)], write)
    return replace(before, close_listeners=[*consumer.close_listeners, table.forget])


def project_consumer(
    w: Writer, running: QueryState, name: str, step: Project, consumer: Consumer
) -> Consumer:
    read = {*step.key, *(unroll(path)[0] for path in consumer.paths)}
    needed = {
        slot: term for slot, term in zip(step.columns, step.terms, strict=True) if slot in read
    }

    def write(out: Function, row: CurrentRow) -> None:
        values: dict[Term, Code] = {
            slot: w.expressions.store(out, term, row.values)
            for slot, term in needed.items()
            if not row.deleted or slot in step.key
        }
        values[step.time] = Code(row.time, False, simple=row.time.isidentifier())
        w.send(out, consumer, row.adding(values.items()))

    before = _before(consumer, step.input, needed.values(), write)
    return replace(before, needs_time=consumer.needs_time or step.time in read)


def add_columns_consumer(
    w: Writer, running: QueryState, name: str, step: AddColumns, consumer: Consumer
) -> Consumer:
    """It ends a join. A record that has no match there moves no later step's stream time."""
    return replace(project_consumer(w, running, name, step, consumer), write_dropped=None)


def rekey_consumer(
    w: Writer, running: QueryState, name: str, step: Rekey, consumer: Consumer
) -> Consumer:
    known = set(identity(step.input))

    def write(out: Function, row: CurrentRow) -> None:
        codes = [
            NONE
            if row.deleted and not known.issuperset(free_slots(term))
            else w.expressions.store(out, term, row.values)
            for term in step.terms
        ]
        w.send(out, consumer, row.adding(zip(step.key, codes, strict=True)))

    return _before(consumer, step.input, step.terms, write)


def explode_consumer(
    w: Writer, running: QueryState, name: str, step: Explode, consumer: Consumer
) -> Consumer:
    terms = [Apply(call.routine.type, call.routine, call.arguments) for call in step.calls]

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        lists = [f"{code.text} or ()" for code in w.stored(out, terms, row)]
        items = {call.slot: Code(w.name("item")) for call in step.calls}
        zipped = f"{w.constant(zip_longest, 'zip_longest')}({', '.join(lists)})"
        names = ", ".join(code.text for code in items.values())
        with out.block(f"for {names} in {lists[0] if len(lists) == 1 else zipped}"):
            w.send(out, consumer, row.adding(items.items()))

    return _before(consumer, step.input, terms, write)
