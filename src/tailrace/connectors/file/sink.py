"""A sink that writes a file from its start, or a pipe. It has no offset."""

from collections.abc import Callable, Sequence
from typing import Any

from tailrace.connectors.file.output_file import OutputFile
from tailrace.connectors.protocols import Deliver, Offset, Sink
from tailrace.dataflow.collectors import Collector
from tailrace.plan.steps import Query


class FileSink(Sink):
    def __init__(self, file: OutputFile, key: str) -> None:
        self.file, self.name, self.key = file, file.name, key

    def collector(self, query: Query, deliver: Deliver) -> Collector:
        return Collector(query, self.file.row, self.file.deletion, deliver)

    def open(self, offset: Offset | None, announce: Callable[[Offset], None]) -> None:
        self.file.check_replaceable()

    def write(self, rows: Sequence[Any]) -> None:
        self.file.write_rows(rows)

    def flush(self) -> None:
        self.file.write(b"")

    def close(self) -> None:
        self.file.close()

    def abandon(self) -> None:
        self.file.abandon()
