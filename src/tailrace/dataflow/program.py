"""A graph of queries as one generated module, with a loop for each way that rows come in."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from tailrace.compile.aggregates import totals_port
from tailrace.compile.code import Function
from tailrace.compile.expressions import Code, Report
from tailrace.compile.instants import EPOCHS, epoch_in, milliseconds
from tailrace.compile.joins import lookup_ports, stream_ports, table_ports
from tailrace.compile.paths import identity
from tailrace.compile.row_steps import explode_port, filter_port, lag_port, rekey_port
from tailrace.compile.windows import windows_port
from tailrace.compile.writer import Flow, Instant, Port, Writer
from tailrace.dataflow.graph import Graph, Outlet, Running
from tailrace.dataflow.layouts import DELETED, ROWTIME, Layout
from tailrace.dataflow.node_writer import ChannelWriter
from tailrace.dataflow.outputs import channel_port, outlet_port
from tailrace.model.records import Instants
from tailrace.plan import steps
from tailrace.plan.terms import Term

# A layout, and the kind of datetime that its rows' times have been parsed to.
Shape = tuple[Layout, Instants | None]
Loop = Callable[..., Any]


def _aggregate_port(
    w: Writer, running: Running, name: str, step: steps.Aggregate, port: Port
) -> Port:
    return (windows_port if step.window else totals_port)(w, running, name, step, port)


# Each takes the port after a step, and returns the port or ports for its inputs.
_STEPS: dict[type[steps.Step], Callable[..., Port | list[Port]]] = {
    steps.Filter: filter_port,
    steps.Rekey: rekey_port,
    steps.Explode: explode_port,
    steps.Lag: lag_port,
    steps.Aggregate: _aggregate_port,
    steps.StreamJoin: stream_ports,
    steps.LookupJoin: lookup_ports,
    steps.TableJoin: table_ports,
    steps.ForeignKeyJoin: table_ports,
}


def _each(shape: Shape) -> str:
    layout, instants = shape
    return "row, instant in zip(rows, beside)" if instants and layout.time_text else "row in rows"


class Program:
    def __init__(self, graph: Graph, report: Report) -> None:
        self._graph = graph
        self._w = w = Writer(graph, report)
        self._channels: dict[str, ChannelWriter] = {}
        self._scans: dict[tuple[str, str], tuple[steps.Scan, Port]] = {}
        self._loops: dict[object, Loop] = {}
        # A port must know what its readers need, so the last queries are compiled first.
        for running in reversed(graph.upstream_first()):
            if isinstance(running.sink, Outlet):
                port = outlet_port(w, running.query, running.sink)
            else:
                port = channel_port(w, running.query, self._channel(running.sink.source.name))
            self._connect(running, running.query.root, port)
        started = {query_id: place for place, query_id in enumerate(graph.queries)}
        rank = {id(scan): started[query_id] for (query_id, _), (scan, _) in self._scans.items()}
        for channel in self._channels.values():
            channel.readers.sort(key=lambda reader: rank[id(reader[0])])
        w.load()

    @property
    def source(self) -> str:
        return self._w.module.source

    def layout(self, topic: str, *, rowtime: bool = False) -> Layout:
        channels = [self._channel(each.source.name) for each in self._graph.on_topic(topic)]
        return Layout(channels, rowtime=rowtime)

    def row_loop(self, shape: Shape) -> Loop:
        """Return the loop over a reader's rows, and the times beside them."""

        def write(out: Function) -> None:
            with out.block(f"for {_each(shape)}"):
                self._write_row(out, shape, "instant")

        return self._loop(("rows", shape), ["rows", "beside=()"], write)

    def merged_loop(self, shapes: Sequence[Shape]) -> Loop:
        """Return the loop over several readers' rows, given as one list.

        It takes the order in which to visit the list, the list, the times beside its rows, and
        where each reader's rows end.
        """
        ends = [f"end_{place}" for place in range(len(shapes))]

        def write(out: Function) -> None:
            with out.block("for index in order"):
                out.write("row = rows[index]")
                for place, shape in enumerate(shapes):
                    with out.block(f"{'elif' if place else 'if'} index < {ends[place]}"):
                        self._write_row(out, shape, "beside[index]", direct=False)

        return self._loop(("merged", *shapes), ["order", "rows", "beside", *ends], write)

    def high_water_loop(self, shape: Shape) -> Loop:
        """Return a function that gives, for each row, the highest time up to it.

        It takes the rows, the times beside them, the highest time before them, and a limit past
        which times do not count.
        """
        layout, instants = shape
        channel = next(each for each in layout.channels if each.time_path is not None)
        reader, path, w = channel.channel.time, channel.time_path, self._w
        assert reader is not None and path is not None

        def write(out: Function) -> None:
            value = w.expressions.code(path, layout.values(w.expressions, channel)).text
            if instants:
                epoch = w.constant(EPOCHS[instants], "epoch")
                time = milliseconds("instant" if layout.time_text else value, epoch)
            else:
                time = (
                    f"{value} or 0"
                    if reader.is_ms
                    else f"{w.constant(reader, 'times')}.peek({value})"
                )
            high = f"(high := t) if high < (t := {time}) <= limit else high"
            out.write(f"return [{high} for {_each(shape)}]")

        return self._loop(("high water", shape), ["rows", "beside", "high", "limit"], write)

    def record_taker(self, name: str, only: Running | None = None) -> Loop:
        """Return the function that takes a record into a source, or only to one of its readers."""
        channel = self._channel(name)
        scan = channel.scan

        def write(out: Function) -> None:
            values: dict[Term, Code] = {}
            for field, slots in (("values", scan.columns), ("window", scan.bounds or ())):
                values |= {
                    slot: Code(f"record.{field}[{place}]") for place, slot in enumerate(slots)
                }
            for header, deleted in (("if record.deleted", True), ("else", False)):
                with out.block(header):
                    flow = Flow(values, "record.time_ms", deleted)
                    if only is None:
                        channel.write(out, flow)
                    else:
                        numbers = Code("record.partition", False), Code("record.offset", False)
                        flow = flow.adding(zip((scan.partition, scan.offset), numbers, strict=True))
                        channel.deliver(out, flow, *self._scans[only.id, name])

        return self._loop(("record", name, only), ["record"], write)

    def port(self, running: Running, name: str) -> Port:
        """Return the port at which a query reads one of its sources."""
        return self._scans[running.id, name][1]

    def _loop(self, key: object, parameters: list[str], write: Callable[[Function], None]) -> Loop:
        if key not in self._loops:
            write(out := self._w.module.function("step", parameters))
            self._w.load()
            self._loops[key] = self._w.module.globals[out.name]
        return self._loops[key]

    def _channel(self, name: str) -> ChannelWriter:
        if name not in self._channels:
            self._channels[name] = ChannelWriter(self._w, self._graph.channels[name])
        return self._channels[name]

    def _connect(self, running: Running, step: steps.Step, port: Port) -> None:
        if isinstance(step, steps.Scan):
            channel = self._channel(step.source.name)
            channel.channel.counts_offsets |= step.offset in port.paths
            self._scans[running.id, step.source.name] = step, port
            if running.backlog is None:
                channel.readers.append((step, port))
            else:
                channel.backlogs.append(running.backlog)
            return
        ports = _STEPS[type(step)](self._w, running, running.step_ids[id(step)], step, port)
        for child, before in zip(
            steps.inputs(step), ports if isinstance(ports, list) else [ports], strict=True
        ):
            self._connect(running, child, before)

    def _at_instant(self, out: Function, flow: Flow, value: str, kind: Instants) -> Flow:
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
        return replace(flow, time=time, instant=Instant(instant, epoch, kind))

    def _write_row(self, out: Function, shape: Shape, beside: str, *, direct: bool = True) -> None:
        w, (layout, instants) = self._w, shape
        now = f"{w.constant(self._graph.context, 'context')}.now_ms"
        given = layout.locate(w.expressions, ROWTIME)[1].text if layout.rowtime else ""
        for channel in layout.channels:
            values = layout.values(w.expressions, channel)
            alone = len(layout.channels) == 1 and not self._graph.writers(
                channel.channel.source.name
            )
            flow = Flow(values, now, direct=direct and alone)
            checks = [f"{values[slot].text} is not None" for slot in channel.scan.bounds or ()]
            if instants and channel.time_path is not None:
                own = beside if layout.time_text else values[channel.time_path].text
                flow = self._at_instant(out, flow, own, instants)
                if layout.has_instant and layout.shows_time:  # A TIMESTAMP's value is the time.
                    flow = w.timed(out, flow) if channel.needs_time else flow
                    time = Code(flow.time, False, simple=channel.needs_time)
                    flow = flow.adding([(channel.time_path, time)])
            elif given and channel.time_path is None:
                flow = Flow(
                    values,
                    w.local(out, "time", f"{now} if {given} is None else {given}"),
                    False,
                    flow.direct,
                )
                checks.append(f"{flow.time} >= 0")
            lacking = (
                "It lacks WINDOWSTART or WINDOWEND."
                if channel.scan.bounds
                else "Its ROWTIME is before 1970."
            )
            with out.when(" and ".join(checks), w.skip("bad", lacking)):
                self._write_change(out, layout, channel, flow, now)

    def _write_change(
        self, out: Function, layout: Layout, channel: ChannelWriter, flow: Flow, now: str
    ) -> None:
        if not channel.scan.is_table:
            channel.write(out, flow)
            return
        with out.block(f"if {layout.locate(self._w.expressions, DELETED)[1].text}"):
            # A deletion has no value, and so no time of its own unless that is in its key.
            untimed = replace(flow, time=now, instant=None) if flow.instant else flow
            channel.write(out, untimed.deleting(identity(channel.scan)))
        with out.block("else"):
            channel.write(out, flow)
