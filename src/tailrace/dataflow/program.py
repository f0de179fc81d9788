"""A graph of queries as one generated module, with a loop for each way that rows come in."""

from bisect import insort
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from tailrace.compile.code import Function, tuple_of
from tailrace.compile.expressions import Code, Report
from tailrace.compile.instants import EPOCHS, epoch_in, milliseconds
from tailrace.compile.paths import identity
from tailrace.compile.tree import Leaf, compile_tree
from tailrace.compile.writer import Consumer, CurrentRow, Instant, Writer
from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.layouts import DELETED, ROWTIME, TRUNCATES, UNCHANGED, Layout
from tailrace.dataflow.node_writer import NodeWriter
from tailrace.dataflow.outputs import collector_consumer, node_consumer
from tailrace.dataflow.partial_changes import PartialChanges
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.model.records import Instants, PartialChange
from tailrace.plan.steps import Scan, scans
from tailrace.plan.terms import Term

# A layout, and the kind of datetime that its rows' times have been parsed to.
Shape = tuple[Layout, Instants | None]
Loop = Callable[..., Any]


def _each(shape: Shape) -> str:
    layout, instants = shape
    return "row, instant in zip(rows, beside)" if instants and layout.time_text else "row in rows"


def _record_values(scan: Scan) -> dict[Term, Code]:
    parts = ("values", scan.columns), ("window", scan.bounds or ())
    return {
        slot: Code(f"record.{field}[{place}]")
        for field, slots in parts
        for place, slot in enumerate(slots)
    }


class Program:
    """The generated code of a graph. Each loop is generated when it is first asked for."""

    def __init__(self, graph: Graph, report: Report) -> None:
        self.graph, self._report = graph, report
        self._writers: dict[str, NodeWriter] = {}
        self.generate()

    def generate(self) -> None:
        """Generate the code for the graph's present operators. Layouts stay valid, loops do not."""
        graph = self.graph
        self._w = w = Writer(graph, self._report)
        for writer in self._writers.values():
            writer.start_again(w)
        self._leaves: dict[str, list[Leaf]] = {}  # By query id.
        self._loops: dict[object, Loop] = {}
        # A source gives each row to its queries in the order in which they were started.
        read = (scan for running in graph.queries.values() for scan in scans(running.query.root))
        self._ranks = {id(scan): place for place, scan in enumerate(read)}
        # A step's code depends on what later steps read, so downstream queries are compiled first.
        for running in reversed(graph.upstream_first()):
            if isinstance(running.sink, Collector):
                consumer = collector_consumer(w, running.query, running.sink)
            else:
                consumer = node_consumer(w, running, self._writer(running.sink.source.name))
            self._connect(running, consumer)
        w.load()

    @property
    def source(self) -> str:
        return self._w.module.source

    def layout(self, topic: str, *, rowtime: bool = False) -> Layout:
        writers = [self._writer(each.source.name) for each in self.graph.on_topic(topic)]
        return Layout(writers, rowtime=rowtime)

    def row_loop(self, shape: Shape) -> Loop:
        """Return the loop over a reader's rows. Its `beside` holds times that were parsed apart."""
        return self._loops.get(shape) or self._loop(
            shape, ["rows", "beside=()"], partial(self._write_rows, shape)
        )

    def _write_rows(self, shape: Shape, out: Function) -> None:
        with out.block(f"for {_each(shape)}"):
            self._write_row(out, shape, "instant")

    def merged_loop(self, shapes: Sequence[Shape]) -> Loop:
        """Return the loop over the rows of several readers, which are joined into one list.

        The loop takes the indexes in the order to visit them, the rows, their parsed times, and the
        index at which each reader's rows end.
        """
        ends = [f"end_{place}" for place in range(len(shapes))]

        def write(out: Function) -> None:
            with out.block("for index in order"):
                out.write("row = rows[index]")
                for place, shape in enumerate(shapes):
                    with out.block(f"{'elif' if place else 'if'} index < {ends[place]}"):
                        self._write_row(out, shape, "beside[index]", direct=False)

        return self._loop(("merged", *shapes), ["order", "rows", "beside", *ends], write)

    def pair_loop(self, first: Shape, second: Shape) -> Loop:
        """Return a faster `merged_loop` for two readers, which needs no watermarks.

        It takes whichever next row has the lower time, and that is the order of their watermarks.
        It is given a `PairCursor` and each reader's limit, as for `watermark_loop`, and it ends
        when either reader runs out of rows.
        """

        def write(out: Function) -> None:
            out.write("first, second = cursor.first.rows, cursor.second.rows")
            out.write("row = waiting = next(second)")
            out.write(f"if (waiting_ms := {self._time_of(second)}) > second_limit: waiting_ms = -1")
            with out.block("for row in first"):
                next_ms = f"(next_ms := {self._time_of(first)})"
                with out.block(f"if {next_ms} > waiting_ms and next_ms <= first_limit"):
                    out.write("row, waiting, cursor.is_at_second = waiting, row, True")
                    with out.block("while True"):
                        self._write_row(out, second, "", direct=False)
                        out.write("for row in second: break")  # It is quicker than `next`.
                        out.write("else: return")
                        waiting_ms = f"(waiting_ms := {self._time_of(second)})"
                        out.write(
                            f"if {waiting_ms} >= next_ms and waiting_ms <= second_limit: break"
                        )
                    out.write("row, waiting, cursor.is_at_second = waiting, row, False")
                self._write_row(out, first, "", direct=False)

        parameters = ["cursor", "first_limit", "second_limit", "hours=None"]
        return self._loop(("pair", first, second), parameters, write)

    def watermark_loop(self, shape: Shape) -> Loop:
        """Return a function that gives each row's watermark: the highest time up to that row.

        It takes the rows, their parsed times, and a limit past which times do not count. Its
        `hours` are as for `TimeReader.peek`.
        """

        def write(out: Function) -> None:
            high = f"(high := t) if high < (t := {self._time_of(shape)}) <= limit else high"
            out.write(f"high = -1\nreturn [{high} for {_each(shape)}]")

        return self._loop(("watermark", shape), ["rows", "beside", "limit", "hours"], write)

    def time_loop(self, shape: Shape) -> Loop:
        """Return a function that gives each row's time. It is negative for a row that has none."""

        def write(out: Function) -> None:
            out.write(f"return [{self._time_of(shape)} for {_each(shape)}]")

        return self._loop(("times", shape), ["rows", "beside", "hours"], write)

    def record_taker(
        self, name: str, only: RunningQuery | None = None, *, is_copy: bool = False
    ) -> Loop:
        """Return the function that takes one record into a source, and says if it was taken.

        With `only`, the record goes to that query alone, and the source does not store it again.
        A record that `is_copy` of one in another source on the topic takes no new position.
        """
        writer = self._writer(name)
        scan = writer.scan

        def write(out: Function) -> None:
            values = _record_values(scan)
            if only is None and scan.source.value_format.has_partial_changes:
                with out.block(f"if type(record) is {self._w.constant(PartialChange, 'Partial')}"):
                    out.write(f"return {self._partial_changes(writer)}.apply(record)")
            for header, deleted in (("if record.deleted", True), ("else", False)):
                with out.block(header):
                    row = CurrentRow(values, "record.time_ms", deleted)
                    if only is None:
                        writer.write(out, row, is_new=not is_copy, if_taken="return True")
                    else:
                        numbers = Code("record.partition", False), Code("record.offset", False)
                        row = row.adding(zip((scan.partition, scan.offset), numbers, strict=True))
                        for leaf in self.leaves(only, name):
                            writer.deliver(out, row, *leaf)

        return self._loop(("record", name, only, is_copy), ["record"], write)

    def scan_loop(self, running: RunningQuery, scan: Scan, *, deletes: bool) -> Loop:
        """Return the loop that gives stored records to one scan of one query.

        Unless it `deletes`, it passes over deletions.
        """
        writer = self._writer(scan.source.name)
        leaf = next(leaf for leaf in self._leaves[running.id] if leaf[0] is scan)
        row = CurrentRow(_record_values(writer.scan), "record.time_ms")

        def write(out: Function) -> None:
            with out.block("for record in records"):
                with out.block("if not record.deleted"):
                    writer.deliver(out, replace(row, direct=True), *leaf)
                if deletes:
                    with out.block("else"):
                        writer.deliver(out, replace(row, deleted=True), *leaf)

        return self._loop(("scan", id(scan)), ["records"], write)

    def leaves(self, running: RunningQuery, name: str) -> list[Leaf]:
        """Return a query's scans of one source, each with the consumer of its rows."""
        return [leaf for leaf in self._leaves[running.id] if leaf[0].source.name == name]

    def _loop(self, key: object, parameters: list[str], write: Callable[[Function], None]) -> Loop:
        if key not in self._loops:
            write(out := self._w.module.function("step", parameters))
            self._w.load()
            self._loops[key] = self._w.module.globals[out.name]
        return self._loops[key]

    def _time_of(self, shape: Shape) -> str:
        """Return the code for the time of `row`, by the first source that names a TIMESTAMP."""
        layout, instants = shape
        writer = next((each for each in layout.writers if each.time_path is not None), None)
        if writer is None:  # The format gives the time.
            given = layout.locate(self._w.expressions, ROWTIME)[1].text
            return f"(-1 if {given} is None else {given})"
        reader, path, w = writer.node.time, writer.time_path, self._w
        assert reader is not None and path is not None
        value = w.expressions.code(path, values := layout.values(w.expressions, writer)).text
        if instants:
            epoch = w.constant(EPOCHS[instants], "epoch")
            return milliseconds("instant" if layout.time_text else value, epoch)
        if reader.is_ms:
            return f"(-1 if {value} is None else {value})"
        arguments = writer.time_arguments(value, values)
        return f"{w.constant(reader, 'times')}.peek({arguments}, hours=hours)"

    def _writer(self, name: str) -> NodeWriter:
        if name not in self._writers:
            self._writers[name] = NodeWriter(self._w, self.graph, self.graph.nodes[name])
        return self._writers[name]

    def _connect(self, running: RunningQuery, output: Consumer) -> None:
        leaves = list(compile_tree(self._w, running, running.query.root, output))
        self._leaves[running.id] = leaves
        for scan, consumer in leaves:
            writer = self._writer(scan.source.name)
            writer.node.counts_offsets |= scan.offset in consumer.paths
            if (held := self.graph.held) and running in held.queries:
                consumer = held.consumer(self._w, scan, consumer)
            if running.offset is None:
                insort(writer.readers, (scan, consumer), key=lambda leaf: self._ranks[id(leaf[0])])

    def _at_instant(self, out: Function, row: CurrentRow, value: str, kind: Instants) -> CurrentRow:
        w = self._w
        instant, epoch = w.local(out, "instant", value), w.constant(EPOCHS[kind], "epoch")
        if kind == "aware":
            zone, epoch = w.name("zone"), w.name("epoch")
            out.set_up(f"{zone} = None")
            with out.block(f"if {instant}.tzinfo is not {zone}"):
                out.write(
                    f"{epoch} = {w.constant(epoch_in, 'epoch_in')}({zone} := {instant}.tzinfo)"
                )
        time = milliseconds(instant, epoch)
        return replace(row, time=time, instant=Instant(instant, epoch, kind))

    def _write_row(self, out: Function, shape: Shape, beside: str, *, direct: bool = True) -> None:
        w, (layout, instants) = self._w, shape
        now = f"{w.constant(self.graph.context, 'context')}.wall_ms"
        given = layout.locate(w.expressions, ROWTIME)[1].text if layout.rowtime else ""
        for writer in layout.writers:
            values = layout.values(w.expressions, writer)
            alone = len(layout.writers) == 1 and not self.graph.writers(writer.node.source.name)
            alone &= not writer.node.source.value_format.has_partial_changes
            row = CurrentRow(values, now, direct=direct and alone)
            checks = [f"{values[slot].text} is not None" for slot in writer.scan.bounds or ()]
            if instants and writer.time_path is not None:
                own = beside if layout.time_text else values[writer.time_path].text
                row = self._at_instant(out, row, own, instants)
                if layout.has_instant and layout.shows_time:  # A TIMESTAMP's value is the time.
                    row = w.timed(out, row) if writer.needs_time else row
                    time = Code(row.time, False, simple=writer.needs_time)
                    row = row.adding([(writer.time_path, time)])
            elif given and writer.time_path is None:
                row = CurrentRow(
                    values,
                    w.local(out, "time", f"{now} if {given} is None else {given}"),
                    False,
                    row.direct,
                )
                checks.append(f"{row.time} >= 0")
            lacking = (
                "It lacks WINDOWSTART or WINDOWEND."
                if writer.scan.bounds
                else "Its ROWTIME is before 1970."
            )
            with out.when(" and ".join(checks), w.skip("bad", lacking)):
                self._write_change(out, layout, writer, row, now)

    def _deletion_time(self, out: Function, writer: NodeWriter, row: CurrentRow, now: str) -> str:
        """A deletion needs no more than its key, but it may give its time like any other row."""
        w, time = self._w, row.time
        if writer.time_path is None:
            return time
        if row.instant is None:
            value = w.expressions.code(writer.time_path, row.values).text
            arguments = writer.time_arguments(value, row.values)
            time = f"{w.constant(writer.node.time, 'times')}.peek({arguments})"
        time = w.local(out, "time", time)
        return w.local(out, "time", f"{time} if {time} >= 0 else {now}")

    def _write_change(
        self, out: Function, layout: Layout, writer: NodeWriter, row: CurrentRow, now: str
    ) -> None:
        if not writer.scan.is_table:
            writer.write(out, row)
            return
        with out.block(f"if {layout.locate(self._w.expressions, DELETED)[1].text}"):
            dated = replace(row, time=self._deletion_time(out, writer, row, now), instant=None)
            writer.write(out, dated.deleting(identity(writer.scan)))
        with out.block("else"):
            if writer.node.source.value_format.has_partial_changes:
                self._write_partial_change(out, layout, writer, row, now)
            else:
                writer.write(out, row)

    def _write_partial_change(
        self, out: Function, layout: Layout, writer: NodeWriter, row: CurrentRow, now: str
    ) -> None:
        w, columns, changes = self._w, writer.scan.columns, self._partial_changes(writer)
        with out.block(f"if {layout.locate(w.expressions, TRUNCATES)[1].text}"):
            out.write(f"{changes}.truncate({self._deletion_time(out, writer, row, now)})")
        with out.block("else"):
            unchanged, values = layout.locate(w.expressions, UNCHANGED)[1].text, w.name("values")
            out.write(f"{values} = {tuple_of(w.texts(columns, row))}")
            out.write(f"if {unchanged}: {values} = {changes}.completed({values}, {unchanged})")
            with out.block(f"if {values} is not None"):
                whole = ((slot, Code(f"{values}[{at}]")) for at, slot in enumerate(columns))
                writer.write(out, row.adding(whole))

    def _partial_changes(self, writer: NodeWriter) -> str:
        name = writer.node.source.name
        changes = PartialChanges(writer.node, lambda record: self.record_taker(name)(record))
        return self._w.constant(changes, "changes")
