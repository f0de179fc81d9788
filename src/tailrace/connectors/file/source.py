"""All of a run's files as one source, read from their start to their end."""

from collections.abc import Callable, Iterator, Sequence
from time import monotonic

from tailrace.connectors.file.merging import in_order, rounds
from tailrace.connectors.file.paths import open_file
from tailrace.connectors.file.readers import FileReader, sorter_for
from tailrace.connectors.protocols import Input, Offsets, Source
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.file_times import time_warnings

_PUT_SECONDS = 0.02


class FileSource(Source):
    """A file never keeps its reader waiting, so `put` reads it, and `poll` has nothing to do."""

    is_live = False
    has_engine_alone = False  # No client and no other source waits while it reads.
    is_backlog = True  # Its records were there before the run, as against just being written.

    def __init__(self, names: Sequence[str], files: Sequence[Input], dataflow: Dataflow) -> None:
        self.names: Sequence[str] = list(dict.fromkeys(names))
        self.files, self.has_ended = files, False
        self.new_names: list[str] = []  # Of the files that no earlier run has read from.
        self.groups: list[list[FileReader]] = []  # Yet to be read. Each one's files are merged.
        self._dataflow = dataflow
        self._readers: Sequence[FileReader] = []
        self._rounds: Iterator[None] | None = None

    def open(self, offsets: Offsets) -> None:
        dataflow, readers = self._dataflow, []
        topics = dict.fromkeys(each.topic for each in self.files)
        layouts = {topic: dataflow.program.layout(topic) for topic in topics}
        sorters = {topic: sorter_for(dataflow, layout) for topic, layout in layouts.items()}
        for each in self.files:
            layout = layouts[each.topic]
            names, options = layout.column_names, layout.file_options
            file = open_file(each.location, layout.fields, names, options, dataflow.log.warn)
            readers.append(FileReader(dataflow, each.topic, file, layout))
            readers[-1].sorter = sorters[each.topic]
        self.new_names = [reader.file.name for reader in readers]
        self._start(readers)

    def poll(self) -> bool:
        return not self.has_ended

    def put(self, offsets: Offsets) -> None:
        # A run ends as soon as its LIMIT is reached, and the driver looks only between two puts.
        queries = self._dataflow.graph.queries.values()
        self._read_for(0 if any(each.query.limit is not None for each in queries) else _PUT_SECONDS)

    def is_behind(self) -> bool:
        return not self.has_ended

    def progress(self) -> tuple[int, int]:
        """Return how many bytes have been read, and how many there are."""
        files = [reader.file for reader in self._readers]
        return sum(file.done for file in files), sum(file.size or 0 for file in files)

    def read_up_to_last_group(self, on_round: Callable[[], None]) -> None:
        """Leave only the files that worker processes may share."""
        while len(self.groups) > 1:
            self._read_round()
            on_round()
        for reader in self.groups[0]:
            for _ in reader.put_in_order():
                on_round()

    def _start(self, readers: Sequence[FileReader]) -> None:
        self._readers, self.groups, self._rounds = readers, in_order(readers), None
        self.has_ended = not self.groups
        for topic in dict.fromkeys(reader.topic for reader in readers):
            for warning in time_warnings(self._dataflow.graph, topic):
                self._dataflow.log.warn(warning)

    def _read_for(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while not self.has_ended:
            self._read_round()
            if monotonic() >= deadline:
                return

    def _read_round(self) -> None:
        """Give the dataflow about one batch, or move on to the next group."""
        context = self._dataflow.context
        self._rounds = self._rounds or rounds(self._dataflow, self.groups[0])
        was_live, context.is_live = context.is_live, context.is_live and not self.is_backlog
        try:
            next(self._rounds)
        except StopIteration:
            del self.groups[0]
            self._rounds, self.has_ended = None, not self.groups
        finally:
            context.is_live = was_live and not context.bounded
