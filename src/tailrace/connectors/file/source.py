"""All of a run's files as one source, read from their start to their end."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Self

from tailrace.connectors.file.merging import Limit, in_order, rounds
from tailrace.connectors.file.paths import open_file
from tailrace.connectors.file.readers import FileReader, sorter_for
from tailrace.connectors.protocols import Input, Offsets, Source
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.file_times import time_warnings
from tailrace.dataflow.own_order import is_order_wanted, with_held_rows
from tailrace.dataflow.time_order import has_timed_stream, keeps_own_order
from tailrace.operators.base import FOREVER

_PUT_SECONDS = 0.02


class FileSource(Source):
    """A file never keeps its reader waiting, so `put` reads it, and `poll` has nothing to do."""

    is_live = False
    has_engine_alone = False  # No client and no other source waits while it reads.
    is_backlog = True  # Its records were there before the run, as against just being written.
    is_capped = False  # That backlog would have been live input, had an earlier run gone on.

    def __init__(self, names: Sequence[str], files: Sequence[Input], dataflow: Dataflow) -> None:
        self.names: Sequence[str] = list(dict.fromkeys(names))
        self.files, self.has_ended = files, False
        self.new_names: list[str] = []  # Of the files that no earlier run has read from.
        self.groups: list[list[FileReader]] = []  # Yet to be read. Each one's files are merged.
        self._dataflow = dataflow
        self._readers: Sequence[FileReader] = []
        self._rounds: Iterator[None] | None = None
        self._limit: Limit | None = None  # Set while its streams wait for a broker's backlog.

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

    def close(self) -> None:
        self._rounds = None  # If it was stopped early, no later row may be held for its end.

    def is_behind(self) -> bool:
        return not self.has_ended

    def as_waiting(self) -> Self | None:
        topics = {each.topic for each in self.files}
        return self if has_timed_stream(self._dataflow.graph, topics) else None

    @property
    def is_waiting(self) -> bool:
        limit = self._limit
        return limit is not None and limit.next_ms > limit.bound_ms

    def wait(self, *, waits: bool) -> None:
        if self._limit:  # The merge that is under way still has it.
            self._limit.bound_ms = FOREVER
        self._limit = Limit() if waits else None
        if waits:
            self.groups = in_order(self._readers, tables_first=True)

    @contextmanager
    def merging(self, offsets: Offsets) -> Iterator[Callable[[int], int]]:
        yield self._put_until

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
        self._readers, self._rounds, self._limit = readers, None, self._limit and Limit()
        self.groups = in_order(readers, tables_first=self._limit is not None)
        self.has_ended = not (self.groups or self._limit)
        graph, surveyors = self._dataflow.graph, {}
        for topic, layout in {reader.topic: reader.layout for reader in readers}.items():
            for warning in time_warnings(graph, topic):
                self._dataflow.log.warn(warning)
            if self.is_backlog and keeps_own_order(graph, topic) and is_order_wanted(graph, topic):
                surveyors[topic] = sorter_for(self._dataflow, layout, insists=True)
        for reader in readers:
            reader.surveyor = surveyors.get(reader.topic)

    def _rounds_of(self, readers: list[FileReader], limit: Limit | None) -> Iterator[None]:
        for reader in readers:
            yield from reader.put_in_order()
        topics = dict.fromkeys(reader.topic for reader in readers if reader.is_out_of_order)
        yield from with_held_rows(self._dataflow, topics, rounds(self._dataflow, readers, limit))

    def _read_for(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while not (self.has_ended or self.is_waiting):
            self._read_round()
            if monotonic() >= deadline:
                break
        if self.has_ended and self.is_backlog:
            self._dataflow.end_files()

    def _put_until(self, time_ms: int) -> int:
        assert self._limit is not None
        self._limit.bound_ms = time_ms
        self._read_for(inf)
        return self._limit.next_ms

    def _read_round(self) -> None:
        """Give the dataflow about one batch, or move on to the next group."""
        context, limit = self._dataflow.context, self._limit
        first = self.groups[0][0] if self.groups else None
        if limit and not (first and (first.is_table or first.is_timed)):
            limit.next_ms = FOREVER  # The rest, and its end, are left to a `put` of its own.
            return
        if first is None:
            self.has_ended = True
            return
        limit = None if first.is_table else limit
        self._rounds = self._rounds or self._rounds_of(self.groups[0], limit)
        was_live, context.is_live = context.is_live, context.is_live and not self.is_backlog
        after_ms, context.arrived_after_ms = (
            context.arrived_after_ms,
            0 if self.is_capped else FOREVER,
        )
        try:
            next(self._rounds)
        except StopIteration:
            del self.groups[0]
            self._rounds, self.has_ended = None, not (self.groups or self._limit)
        finally:
            context.is_live = was_live and not context.bounded
            context.arrived_after_ms = after_ms
