"""The generated code for a join of two tables on any values: see `operators.row_joins`."""

from functools import partial

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.joins import JoinInput, halves
from tailrace.compile.paths import identity
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.operators.row_joins import RowJoiner
from tailrace.plan.steps import RowJoin, window_of


def row_join_consumers(
    w: Writer, running: QueryState, name: str, step: RowJoin, consumer: Consumer
) -> list[Consumer]:
    read = list(dict.fromkeys([*consumer.paths, *identity(step)]))
    left, right = halves(w, step, replace(consumer, paths=read))
    windows = filter(None, map(window_of, (step.left, step.right)))
    keep_ms = max((window.revisable_ms for window in windows), default=0)
    operator = running.operator(
        name,
        lambda _: RowJoiner(
            step.kind, step.keyed_by, keep_ms, lambda part: running.stores(f"{name}:{part}")
        ),
    )
    operator.close_listeners = consumer.close_listeners if step.bounds else []
    values = left.values("left", optional=right.outer) | right.values("right", optional=left.outer)
    result, parameters = CurrentRow(values, "time"), ["left", "right", "time"]
    w.send(w.hook(operator, "emit", parameters), consumer, result)
    w.call(w.hook(operator, "delete", parameters), consumer, result.deleting(identity(step)))
    test = w.hook(operator, "satisfies", ["left", "right"])
    test.write(f"return {left.satisfies(test, result) or True}")

    def write(side: int, half: JoinInput, out: Function, row: CurrentRow) -> None:
        row = w.timed(out, row)
        start = w.texts(half.step.bounds or (), row)[0] if step.by_window else "0"
        on, entry = (
            ("None", "None") if row.deleted else (half.matched(out, row)[2], half.entry(row))
        )
        key, put = w.key_in(identity(half.step), row), w.constant(operator.put, "put")
        out.write(f"{put}({side}, {start}, {key}, {on}, {entry}, {row.time})")

    return [
        replace(
            half.consumer(partial(write, side, half)),
            close_listeners=[partial(operator.close, side)] if step.by_window else [],
        )
        for side, half in enumerate((left, right))
    ]
