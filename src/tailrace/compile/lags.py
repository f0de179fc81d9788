"""LAG. The rule is in `operators.lags`; the loop has only its usual case written out."""

from functools import partial

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.environment import QueryState
from tailrace.compile.expressions import Code
from tailrace.compile.paths import paths_of, paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.operators.lags import Previous
from tailrace.plan.steps import Lag, terms_of


def lag_consumer(
    w: Writer, running: QueryState, name: str, step: Lag, consumer: Consumer
) -> Consumer:
    operator = running.operator(name, partial(Previous, step.distance, w.graph.context))
    operator.guard = w.graph.guard_of(step)
    previous, context = w.constant(operator, "previous"), w.constant(w.graph.context, "context")

    def write(out: Function, row: CurrentRow) -> None:
        if row.deleted:
            w.send(out, consumer, row)
            return
        row = w.timed(out, row)
        key = w.local(out, "key", w.key(step.partition, w.stored(out, step.partition, row)))
        value, default = (code.text for code in w.stored(out, [step.term, step.default], row))
        past = w.local(out, "past", f"{w.constant(operator.rows, 'rows')}.get({key})")
        time, lagged = row.time, w.name("lagged")
        in_order = f"{past} is not None and {past}[0] <= {time} <= {context}.now_ms"
        with out.when(in_order, f"{lagged} = {previous}.shift({key}, {time}, {value}, {default})"):
            out.write(f"{past}[0] = {time}")
            if step.distance == 1:
                out.write(f"{lagged} = {past}[1]")
                out.write(f"{past}[1] = {value}")
            else:
                is_full = f"len({past}) > {w.constant(step.distance + 1, 'full')}"
                out.write(f"{past}.append({value})")
                out.write(f"{lagged} = {past}.pop(1) if {is_full} else {default}")
        w.send(out, consumer, row.adding([(step.slot, Code(lagged))]))

    paths = paths_of(step.input, [*consumer.paths, *paths_read(terms_of(step))])
    return replace(consumer, write=write, paths=paths, needs_time=True)
