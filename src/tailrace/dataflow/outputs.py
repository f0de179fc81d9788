"""The last step of a query: its SELECT list, into a stream, a table or a collector."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.expressions import NONE, Code
from tailrace.compile.paths import identity, paths_read
from tailrace.compile.writer import Consumer, CurrentRow, Writer
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.node_writer import NodeWriter
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import Log
from tailrace.formats.non_finite import cleaned, leaves
from tailrace.model.positions import Marker
from tailrace.model.types import DOUBLE
from tailrace.operators.base import Context
from tailrace.plan.steps import Output, Query
from tailrace.plan.terms import Slot, Term

# One input row can give any number of rows, so a collector does not wait for the batch's end.
# This many rows still fit in the processor's cache.
_MAX_WAITING_ROWS = 512

_MARKERS_PER_DELAY = 16
_LONGEST_MARKER_STEP_MS = 1000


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


def node_consumer(w: Writer, running: RunningQuery, writer: NodeWriter) -> Consumer:
    query, keeps_order = running.query, writer.graph.keeps_order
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
        with _derived(w, out, running.number) if keeps_order else nullcontext():
            if row.deleted or not is_only_way_in:
                w.call(out, writer.consumer, CurrentRow(values, row.time, row.deleted))
            elif source.time or source.append_time:
                w.send(out, writer.consumer, CurrentRow(values, row.time))
            else:
                w.send(out, writer.consumer, replace(row, values=values))

    paths = paths_read([*(output.term for output in query.outputs), *(root.bounds or ())])
    consumer = replace(writer.consumer, write=write, paths=paths)
    closing = _Closing(w.graph.context, running.number, writer.node.log, writer.consumer)
    is_wanted = writer.node.log is not None
    if is_wanted or consumer.progress_listeners:
        step_ms = min(source.delay_ms // _MARKERS_PER_DELAY + 1, _LONGEST_MARKER_STEP_MS)
        step_ms = step_ms if source.delay_ms else _LONGEST_MARKER_STEP_MS
        consumer.progress_listeners = [partial(closing.pass_progress, step_ms)]
    if keeps_order:
        if is_wanted or consumer.close_listeners:
            consumer.close_listeners = [closing.close]
        if is_wanted or consumer.key_close_listeners:
            consumer.key_close_listeners = [closing.close_key]
    return consumer


@contextmanager
def _derived(w: Writer, out: Function, number: int) -> Iterator[None]:
    """Write the body with the position of a row that a query has derived as the current one."""
    context = w.constant(w.graph.context, "context")
    cause = w.local(out, "cause", f"{context}.cause")
    out.write(f"{context}.cause = {cause} + ({number:d}, next({context}.outputs))")
    yield
    out.write(f"{context}.cause = {cause}")


class _Closing(Struct):
    """Passes on that windows have closed or time has moved. Like a row, that has a position."""

    context: Context
    number: int
    log: Log | None
    readers: Consumer
    progress: dict[str, int] = {}  # What it last passed on, for each holding step.

    def close(self, before_ms: int) -> None:
        with self._marked("closed", before_ms):
            for listener in self.readers.close_listeners:
                listener(before_ms)

    def close_key(self, key: Any, before_ms: int) -> None:
        with self._marked("key closed", before_ms, key):
            for listener in self.readers.key_close_listeners:
                listener(key, before_ms)

    def pass_progress(self, step_ms: int, name: str, time_ms: int) -> None:
        """Pass on a holding step's time, rounded down, so that few records add a marker."""
        if (time_ms := time_ms - time_ms % step_ms) > self.progress.get(name, 0):
            self.progress[name] = time_ms
            with self._marked("progress", time_ms, name):
                for listener in self.readers.progress_listeners:
                    listener(name, time_ms)

    @contextmanager
    def _marked(
        self, kind: Literal["closed", "key closed", "progress"], before_ms: int, key: Any = None
    ) -> Iterator[None]:
        context, cause = self.context, self.context.cause
        context.cause = (*cause, self.number, next(context.outputs))
        if self.log is not None:
            self.log.markers.append(Marker(context.cause, kind, before_ms, key))
        yield
        context.cause = cause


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
