"""The generated code for UNION ALL. All branches call one function, which has the later steps."""

from functools import partial

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import paths_read, unroll
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.plan.steps import Step, Union
from tailrace.plan.terms import Slot, Term


def union_consumers(
    w: Writer, running: QueryState, name: str, step: Union, consumer: Consumer
) -> list[Consumer]:
    read = {*step.key, *(unroll(path)[0] for path in consumer.paths)}

    def write(needed: dict[Slot, Term], out: Function, row: CurrentRow) -> None:
        values: dict[Term, Code] = {
            slot: w.expressions.safe(out, term, row.values)
            for slot, term in needed.items()
            if not row.deleted or slot in step.key
        }
        if step.is_table or not row.deleted:
            w.call(out, consumer, CurrentRow(values, row.time, row.deleted))

    def branch(terms: tuple[Term, ...]) -> Consumer:
        needed = {
            slot: term for slot, term in zip(step.columns, terms, strict=True) if slot in read
        }
        return Consumer(
            write=partial(write, needed),
            paths=paths_read(needed.values()),
            needs_time=consumer.needs_time,
            interleaves=True,
            write_dropped=consumer.write_dropped and partial(_write_dropped, consumer),
        )

    return list(map(branch, step.terms))


def _write_dropped(consumer: Consumer, out: Function, row: CurrentRow, where: Step) -> None:
    assert consumer.write_dropped is not None
    consumer.write_dropped(out, CurrentRow(row.values, row.time), where)
