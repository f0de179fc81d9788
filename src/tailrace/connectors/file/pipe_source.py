"""A pipe or a terminal as a source. It has no offset, so a crash loses what was not committed."""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.connectors.file.input_file import InputFile
from tailrace.connectors.protocols import Input, Offsets, Source
from tailrace.connectors.threaded import ThreadedIterator
from tailrace.dataflow.dataflow import Dataflow
from tailrace.formats.objects import ObjectReader
from tailrace.model.records import Batch


class PipeSource(Source):
    is_live = True

    def __init__(self, input_: Input, dataflow: Dataflow, *, rowtime: bool) -> None:
        """With `rowtime`, a row may give its own time in a field of that name."""
        self._input, self._dataflow, self._rowtime = input_, dataflow, rowtime
        self._file = InputFile(input_.location, (), ())
        self.names: Sequence[str] = [self._file.name]
        self.has_ended = False
        self._batches: ThreadedIterator[Batch] | None = None
        self._batch: Batch | None = None

    def open(self, offsets: Offsets) -> None:
        self._program = self._dataflow.program
        self._layout = layout = self._program.layout(self._input.topic, rowtime=self._rowtime)
        self._fields = layout.fields
        names, options, say = layout.column_names, layout.file_options, self._dataflow.log.warn
        self._file = InputFile(self._input.location, layout.fields, names, options, say)

    def connect(self) -> None:
        self._batches = ThreadedIterator(self._file.batches())

    def poll(self) -> bool:
        assert self._batches is not None
        try:
            self._batch = self._batches.poll()
        finally:
            self.has_ended = self._batches.has_ended
        return self._batch is not None

    def put(self, offsets: Offsets) -> None:
        batch, topic, program = self._batch, self._input.topic, self._dataflow.program
        assert batch is not None
        if program is not self._program:
            self._program, self._layout = program, program.layout(topic, rowtime=self._rowtime)
        if self._layout.fields != self._fields:  # The source has gained columns.
            names = [field.name for field in self._fields]
            rows = [
                {name: getattr(row, f"c{n}") for n, name in enumerate(names)} for row in batch.rows
            ]
            wider = ObjectReader(self._layout.fields).read(rows, 1)
            batch = replace(batch, rows=wider.rows, instants=wider.instants, beside=wider.beside)
        self._dataflow.feed(topic, self._file.name, self._layout, batch)

    def acknowledge(self) -> None:
        self._batch = None

    def is_behind(self) -> bool:
        return self._file.is_behind()

    def close(self) -> None:
        if self._batches is not None:
            self._batches.close()
