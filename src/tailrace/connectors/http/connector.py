"""The connector for `http://` and `https://`."""

from collections.abc import Sequence

from tailrace.connectors.http.sink import HttpSink
from tailrace.connectors.protocols import Input, Output, Sink, Source
from tailrace.dataflow.dataflow import Dataflow
from tailrace.model.errors import UsageError


def sources(inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool) -> list[Source]:
    fix = "Pipe it from curl into --input -, or post the records to `tailrace serve`."
    raise UsageError("A web address can only be an output.", fix=fix)


def sink(output: Output) -> Sink:
    return HttpSink(output)
