"""The generated code for ORDER BY and DISTINCT."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import identity, paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.model.types import BYTES, DOUBLE, STRING
from tailrace.operators.sorting import DistinctRows, Seen, Sorter, reversed_text
from tailrace.plan.steps import Distinct, Sort, SortKey, terms_of


def sort_consumer(
    w: Writer, running: QueryState, name: str, step: Sort, consumer: Consumer
) -> Consumer:
    operator = running.operator(name, partial(Sorter, step.limit, step.offset, w.graph.context))
    sorter, rows = w.constant(operator, "sorter"), w.constant(operator.rows, "rows")
    values = {path: Code(w.name("value")) for path in consumer.paths}
    emit = w.hook(operator, "emit", ["key", "time", *(code.text for code in values.values())])
    w.send(emit, consumer, CurrentRow(values, "time"))

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            return
        parts = sort_key(w, out, step.by, row)
        parts += [row.time] if parts and step.ties_by_time else []
        key = w.local(out, "key", tuple_of(parts) if parts else row.time)
        may_be_kept = f"{sorter}.last_key is None or {key} < {sorter}.last_key"
        with out.when("" if step.limit is None else may_be_kept):
            time = row.time if consumer.needs_time else "0"
            out.write(f"{rows}.append({tuple_of([key, time, *w.texts(consumer.paths, row)])})")
            out.write(f"if len({rows}) > {sorter}.room: {sorter}.make_room()")

    paths = list(dict.fromkeys([*consumer.paths, *paths_read(terms_of(step))]))
    needs_time = consumer.needs_time or step.ties_by_time or not step.by
    return Consumer(write=write, paths=paths, needs_time=needs_time)


def sort_key(w: Writer, out: Function, keys: Sequence[SortKey], row: CurrentRow) -> list[str]:
    """Return the code for the items of a tuple that sorts as ORDER BY says."""
    return key_parts(w, keys, w.stored(out, [by.term for by in keys], row))


def key_parts(w: Writer, keys: Sequence[SortKey], codes: Sequence[Code]) -> list[str]:
    return [_key_part(w, by, code.text) for by, code in zip(keys, codes, strict=True)]


def is_surely_after(by: SortKey, value: str, key: str) -> str:
    """Return a quick test, by the first value alone, that a row comes after a sort key.

    It is false when it cannot tell, and empty if the value is not quick to compare.
    """
    if by.descending and by.term.type in (STRING, BYTES):
        return ""
    sortable = f"-{value}" if by.descending else value
    return f"{value} is not None and not (last := {key})[0] and {sortable} > last[1]"


def _key_part(w: Writer, by: SortKey, value: str) -> str:
    """Return the code of two items of a sort key: a rank for NULL and NaN, and then the value."""
    sortable, rank, is_usual = value, "0", f"{value} is not None"
    if by.descending and by.term.type in (STRING, BYTES):
        text = value if by.term.type == STRING else f"{value}.hex()"
        sortable = f"{w.constant(reversed_text, 'reversed_text')}({text})"
    elif by.descending:
        sortable = f"-{value}"
    if by.term.type == DOUBLE:  # NaN is above every number.
        rank = f"0 if {value} == {value} else {-1 if by.descending else 1}"
        is_usual += f" and {value} == {value}"
    null_rank = -2 if by.nulls_first else 2
    return f"{null_rank} if {value} is None else {rank}, {sortable} if {is_usual} else 0"


def distinct_consumer(
    w: Writer, running: QueryState, name: str, step: Distinct, consumer: Consumer
) -> Consumer:
    if step.is_table:
        return _distinct_table_consumer(w, running.operator(name, DistinctRows), step, consumer)
    seen = w.constant(running.operator(name, Seen).rows, "seen")

    def write(out: Function, row: CurrentRow) -> None:
        if not row.deleted:
            key = w.local(out, "key", w.key(step.terms, w.stored(out, step.terms, row)))
            with out.block(f"if {key} not in {seen}"):
                out.write(f"{seen}[{key}] = True")
                w.send(out, consumer, row)
            if consumer.write_dropped:
                with out.block("else"):
                    consumer.write_dropped(out, row, step)

    paths = list(dict.fromkeys([*consumer.paths, *paths_read(step.terms)]))
    return replace(consumer, write=write, paths=paths, close_listeners=[], key_close_listeners=[])


def _distinct_table_consumer(
    w: Writer, operator: DistinctRows, step: Distinct, consumer: Consumer
) -> Consumer:
    rows, own = w.constant(operator, "distinct"), identity(step.input)
    gone = CurrentRow(w.unpack_key(step.key, "values"), "time", True)
    w.call(w.hook(operator, "delete", ["values", "time"]), consumer, gone)

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            out.write(f"{rows}.remove({w.key_in(own, row)}, {row.time})")
            return
        with out.block(
            f"if {rows}.put({w.key_in(own, row)}, {w.key_in(step.key, row)}, {row.time})"
        ):
            w.send(out, consumer, row)

    paths = list(dict.fromkeys([*consumer.paths, *step.key, *own]))
    return Consumer(write=write, paths=paths, needs_time=True, interleaves=consumer.interleaves)
