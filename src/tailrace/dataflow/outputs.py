"""The last step of a query: its SELECT list, into a stream, a table or an outlet."""

from msgspec.structs import replace

from tailrace.compile.code import Function
from tailrace.compile.expressions import NONE, Code
from tailrace.compile.paths import identity, paths_read
from tailrace.compile.writer import Flow, Port, Writer
from tailrace.dataflow.graph import Outlet
from tailrace.dataflow.node_writer import ChannelWriter
from tailrace.plan.steps import Output, Query
from tailrace.plan.terms import Term

# One input row can give any number of output rows, so an outlet does not wait for the batch's end.
_MAX_WAITING_ROWS = 4096


def deletion_outputs(query: Query) -> list[Output]:
    """Return the outputs that a deletion shows: those that are the key or the window."""
    slots = identity(query.root)
    return [output for output in query.outputs if output.term in slots]


def outlet_port(w: Writer, query: Query, outlet: Outlet) -> Port:
    def write(out: Function, flow: Flow) -> None:
        outputs = deletion_outputs(query) if flow.deleted else query.outputs
        codes = [w.expressions.safe(out, output.term, flow.values) for output in outputs]
        if outlet.is_timed:
            known = {id(output): code for output, code in zip(outputs, codes, strict=True)}
            codes = [Code(flow.time), *(known.get(id(each), NONE) for each in query.outputs)]
        make = w.constant(outlet.deletion if flow.deleted else outlet.row, "Row")
        rows = w.constant(outlet.rows, "output")
        out.write(f"{rows}.append({make}({', '.join(code.text for code in codes)}))")
        if not flow.direct or out.loops > 1:
            flush = f"{w.constant(outlet, 'outlet')}.flush()"
            out.write(f"if len({rows}) > {_MAX_WAITING_ROWS}: {flush}")

    paths = paths_read(output.term for output in query.outputs)
    return Port(write=write, paths=paths, needs_time=outlet.is_timed)


def channel_port(w: Writer, query: Query, channel: ChannelWriter) -> Port:
    sink, root, source = channel.scan, query.root, channel.channel.source
    is_only_way_in = len(w.graph.writers(source.name)) == len(w.graph.on_topic(source.topic)) == 1

    def write(out: Function, flow: Flow) -> None:
        values: dict[Term, Code] = {}
        for slot, output in zip(sink.columns, query.outputs, strict=False):
            if not flow.deleted or slot in sink.key:
                values[slot] = w.expressions.safe(out, output.term, flow.values)
        for slot, bound in zip(sink.bounds or (), root.bounds or (), strict=False):
            values[slot] = flow.values[bound]
        if flow.deleted or not is_only_way_in:
            w.call(out, channel.port, Flow(values, flow.time, flow.deleted))
        elif source.time or source.append_time:
            w.send(out, channel.port, Flow(values, flow.time))
        else:
            w.send(out, channel.port, replace(flow, values=values))

    paths = paths_read([*(output.term for output in query.outputs), *(root.bounds or ())])
    return replace(channel.port, write=write, paths=paths)
