"""The last step of a query: its SELECT list, into a stream, a table or a collector."""

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.expressions import NONE, Code
from tailrace.compile.paths import identity, paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.dataflow.graph import Collector
from tailrace.dataflow.node_writer import NodeWriter
from tailrace.formats.non_finite import cleaned, leaves
from tailrace.model.types import DOUBLE
from tailrace.plan.steps import Output, Query
from tailrace.plan.terms import Slot, Term

# One input row can give any number of rows, so a collector does not wait for the batch's end.
_MAX_WAITING_ROWS = 4096


def deletion_outputs(query: Query) -> list[Output]:
    """Return the outputs that a deletion shows: those that are the key or the window."""
    slots = identity(query.root)
    return [output for output in query.outputs if output.term in slots]


def collector_consumer(w: Writer, query: Query, collector: Collector) -> Consumer:
    def write(out: Function, row: CurrentRow) -> None:
        outputs = deletion_outputs(query) if row.deleted else query.outputs
        codes = [w.expressions.safe(out, output.term, row.values) for output in outputs]
        if collector.is_timed:
            known = {id(output): code for output, code in zip(outputs, codes, strict=True)}
            codes = [Code(row.time), *(known.get(id(each), NONE) for each in query.outputs)]
        make = w.constant(collector.deletion if row.deleted else collector.row, "Row")
        rows = w.constant(collector.rows, "output")
        out.write(f"{rows}.append({make}({', '.join(code.text for code in codes)}))")
        if not row.direct or out.loops > 1:
            flush = f"{w.constant(collector, 'collector')}.flush()"
            out.write(f"if len({rows}) > {_MAX_WAITING_ROWS}: {flush}")

    paths = paths_read(output.term for output in query.outputs)
    return Consumer(write=write, paths=paths, needs_time=collector.is_timed)


def node_consumer(w: Writer, query: Query, writer: NodeWriter) -> Consumer:
    sink, root, source = writer.scan, query.root, writer.node.source
    is_only_way_in = (
        len(writer.graph.writers(source.name)) == len(writer.graph.on_topic(source.topic)) == 1
    )

    def write(out: Function, row: CurrentRow) -> None:
        values: dict[Term, Code] = {}
        for slot, output in zip(sink.columns, query.outputs, strict=False):
            if not row.deleted or slot in sink.key:
                values[slot] = w.expressions.safe(out, output.term, row.values)
                if not source.derived and DOUBLE in leaves(slot.type):
                    values[slot] = _as_input(w, out, slot, values[slot])
        for slot, bound in zip(sink.bounds or (), root.bounds or (), strict=False):
            values[slot] = row.values[bound]
        if row.deleted or not is_only_way_in:
            w.call(out, writer.consumer, CurrentRow(values, row.time, row.deleted))
        elif source.time or source.append_time:
            w.send(out, writer.consumer, CurrentRow(values, row.time))
        else:
            w.send(out, writer.consumer, replace(row, values=values))

    paths = paths_read([*(output.term for output in query.outputs), *(root.bounds or ())])
    return replace(writer.consumer, write=write, paths=paths)


def _as_input(w: Writer, out: Function, column: Slot, code: Code) -> Code:
    """Make NaN and infinity NULL in a value that INSERT INTO writes to a declared stream.

    On Kafka, the stream's readers cannot tell such a record from one that came from outside.
    """
    log = w.graph.context.nulled

    def clean(value: object) -> object:
        messages: list[str] = []
        value = cleaned(value, column.type, column.name, messages)
        for message in messages:
            log(message)
        return value

    name = w.name("value")
    out.write(f"{name} = {code.text}")
    with out.when(f"{name} is not None and {name} - {name}" if column.type == DOUBLE else ""):
        out.write(f"{name} = {w.constant(clean, 'clean')}({name})")
    return Code(name)
