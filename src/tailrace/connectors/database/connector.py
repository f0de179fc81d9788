"""Makes the sources and the sink for any database, given a way to read its addresses."""

from collections.abc import Callable, Mapping, Sequence

from tailrace.connectors.database.lookup import LookupSource
from tailrace.connectors.database.sink import TableSink
from tailrace.connectors.database.table import Table
from tailrace.connectors.options import seconds_of, take_options
from tailrace.connectors.protocols import Input, Output, Sink, Source
from tailrace.dataflow.dataflow import Dataflow
from tailrace.model.errors import UsageError

_OPTIONS = ("table", "refresh")


class DatabaseConnector:
    def __init__(self, table_at: Callable[[str, Mapping[str, str]], Table]) -> None:
        """`table_at` is given an address without tailrace's options, and then those."""
        self._table_at = table_at

    def sources(
        self, inputs: Sequence[Input], dataflow: Dataflow, *, is_durable: bool
    ) -> list[Source]:
        sources: list[Source] = []
        for each in inputs:
            address, options = take_options(each.location, _OPTIONS)
            seconds = seconds_of("refresh", options["refresh"]) if "refresh" in options else None
            sources.append(LookupSource(each, dataflow, self._table_at(address, options), seconds))
        return sources

    def sink(self, output: Output) -> Sink:
        address, options = take_options(output.location, _OPTIONS)
        table = self._table_at(address, options)
        if "refresh" in options:
            raise UsageError(f"{table.name} is an output, and refresh= is for inputs.")
        if table.name in output.read:
            raise UsageError(f"{table.name} is written and also read.", fix="Name another table.")
        return TableSink(output, table)
