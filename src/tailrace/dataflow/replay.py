"""Gives queries what their logs hold, row by row, in the order in which a live query saw it.

`fetch` needs the logs to itself, and only finds the blocks. `replay` decodes them and runs the
queries. `model.positions` explains the order.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from heapq import merge
from itertools import groupby, islice, pairwise
from operator import length_hint
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from tailrace.dataflow.collectors import Collector
from tailrace.dataflow.cursors import describe_record
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.origins import Origins
from tailrace.dataflow.processing_log import ProcessingLog
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.positions import LAST, Marker, ReadOffset, Segment
from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.plan.steps import scans


class StoredSegment(Protocol):
    """A block of a log, which may still be encoded."""

    id: int  # It rises, across all logs, in the order in which blocks were written.

    @property
    def run(self) -> int:
        """The blocks of one run of a log are in the order of their positions."""

    def read(self, source: Source | None) -> Segment:
        """Return its entries. Each record has a value for each of the source's columns."""


class ReadableLog(Protocol):
    @property
    def last_position(self) -> int: ...

    def bound(self, after: int, most_records: int) -> int:
        """Return the position up to which it has about so many entries, or LAST if it has fewer."""

    def between(self, after: int, through: int) -> Sequence[StoredSegment]:
        """Return the blocks that have an entry past one position and not past the other."""


MAX_DECODED_RECORDS = 32_768

Logs = Callable[[str], ReadableLog]  # By the name of a source, or TICKS, or FINISHES.


def is_read(logs: Logs, offset: ReadOffset) -> bool:
    """Whether an offset is at the end of each of its logs."""
    return all(logs(name).last_position <= at for name, at in offset.positions.items())


def own_dataflow(outer: Dataflow, running: RunningQuery, log: ProcessingLog) -> Dataflow:
    """Return a dataflow with just one query. Its code is made now, as that looks at the other."""
    dataflow = Dataflow(outer.clock, log=log, outer=outer.graph, budget=outer.budget)
    dataflow.origins = outer.origins
    for scan in scans(running.query.root):
        dataflow.graph.nodes[scan.source.name] = TopicNode(scan.source, dataflow.context)
    dataflow.graph.queries[running.id] = running
    for name in running.source_names:
        dataflow.program.record_taker(name, running)
    return dataflow


class Fetched(Struct):
    """The blocks of one log, of which one query is to be given some positions."""

    running: RunningQuery
    offset: ReadOffset
    name: str
    blocks: Sequence[StoredSegment]
    after: int = 0
    through: int = LAST
    is_substitute: bool = False


def fetch(
    logs: Logs, readers: Sequence[tuple[RunningQuery, ReadOffset]], limit: int, most_records: int
) -> list[Fetched]:
    """Find the next blocks for some queries, up to a position, and move their offsets past them."""
    for running, offset in readers:
        for name, (after, last) in offset.substitutes.items():
            through = min(last, logs(name).bound(after, most_records))
            offset.substitutes[name] = through, last
            if through == last:
                del offset.substitutes[name]
            blocks = logs(name).between(after, through)
            return [Fetched(running, offset, name, blocks, after, through, is_substitute=True)]
    unread = [
        (running, offset, name, after)
        for running, offset in readers
        for name, after in offset.positions.items()
        if after < min(limit, logs(name).last_position)
    ]
    through = min([limit, *(logs(name).bound(after, most_records) for *_, name, after in unread)])
    for _, offset in readers:
        offset.positions = {name: max(at, through) for name, at in offset.positions.items()}
    return [
        Fetched(running, offset, name, logs(name).between(after, through), after, through)
        for running, offset, name, after in unread
        if after < through
    ]


class _Part(Struct):
    """What a query is to be given of one block."""

    fetched: Fetched
    source: Source | None
    segment: Segment
    is_hidden: bool


# The function that gives an entry to its query, the entry, and its block.
_Entry = tuple[Callable[[Any], None], Record | Marker, _Part]


def replay(dataflow: Dataflow, fetched: Sequence[Fetched]) -> None:
    parts, count = [], 0
    for part in (part for each in fetched for part in _parts(dataflow, each)):
        parts.append(part)
        if (count := count + len(part.segment.records)) > MAX_DECODED_RECORDS:
            parts.clear()
            _replay_in_steps(dataflow, fetched)
            return
    if len(fetched) == 1 and _is_in_order(parts):
        for part in parts:
            _run(dataflow, part, _entries(dataflow, part), dataflow.regenerations)
        return
    entries = [entry for part in parts for entry in _entries(dataflow, part)]
    entries.sort(key=_order_among(dataflow, fetched))
    _run_all(dataflow, entries, dataflow.regenerations)


def _replay_in_steps(dataflow: Dataflow, fetched: Sequence[Fetched]) -> None:
    """One position can have any number of rows. So this decodes each block when it is reached."""
    order, generation = _order_among(dataflow, fetched), dataflow.regenerations

    def in_order(run: Fetched) -> Iterator[_Entry]:
        for part in _parts(dataflow, run):
            yield from sorted(_entries(dataflow, part), key=order)

    runs = (
        in_order(replace(each, blocks=list(blocks)))
        for each in fetched
        for _, blocks in groupby(each.blocks, lambda block: block.run)
    )
    entries = merge(*runs, key=order)
    while some := list(islice(entries, MAX_DECODED_RECORDS // 4 + 1)):
        _run_all(dataflow, some, generation)


def _run_all(dataflow: Dataflow, entries: list[_Entry], generation: int) -> None:
    """`generation` is the dataflow's number of regenerations when the entries were made."""
    for _, alike in groupby(entries, _conditions):
        run = list(alike)
        _run(dataflow, run[0][2], run, generation)


def _order_among(dataflow: Dataflow, fetched: Sequence[Fetched]) -> Callable[[_Entry], Any]:
    dataflow.compile()
    is_alone = all(each.running is fetched[0].running for each in fetched)
    return partial(_order, {} if is_alone else dataflow.step_numbers)


def _parts(dataflow: Dataflow, fetched: Fetched) -> Iterator[_Part]:
    node, offset = dataflow.graph.nodes.get(fetched.name), fetched.offset
    source, after, through = node.source if node else None, fetched.after, fetched.through
    for block in fetched.blocks:
        segment, is_history = block.read(source), block.id <= offset.history_through
        records, markers = segment.records, segment.markers
        if segment.first <= after or segment.last > through:
            records = [each for each in records if after < each.position[0] <= through]
            markers = [each for each in markers if after < each.position[0] <= through]
        if fetched.is_substitute:
            records, markers = [each for each in records if not each.deleted], []
        elif is_history and offset.start_ms and source and not source.is_table:
            records = [each for each in records if each.time_ms >= offset.start_ms]
        if records or markers:
            kept = Segment(segment.arrival, records, markers)
            yield _Part(fetched, source, kept, is_history and offset.hides_history)


def _is_in_order(parts: list[_Part]) -> bool:
    if any(part.segment.markers for part in parts):
        return False
    return all(one.segment.last < next_.segment.first for one, next_ in pairwise(parts))


def _entries(dataflow: Dataflow, part: _Part) -> list[_Entry]:
    running, name, segment = part.fetched.running, part.fetched.name, part.segment
    mark = partial(_mark, dataflow, running, name)
    entries: list[_Entry] = [(mark, marker, part) for marker in segment.markers]
    if segment.records:
        take = dataflow.program.record_taker(name, running)
        entries += [(take, record, part) for record in segment.records]
    return entries


def _order(step_numbers: dict[RunningQuery, int], entry: _Entry) -> tuple[int, ...]:
    """A query takes a step of time after all the rows that the same step has caused upstream.

    Queries that read together take it in the order of their `step_numbers`, as live ones do.
    """
    _, item, part = entry
    running = part.fetched.running
    return (*item.position, running.number if part.source else step_numbers.get(running, LAST + 1))


def _conditions(entry: _Entry) -> object:
    return entry[2].segment.arrival, entry[2].is_hidden


def _mark(dataflow: Dataflow, running: RunningQuery, name: str, marker: Marker) -> None:
    if marker.kind == "tick" or marker.kind == "finish" or marker.kind == "files read":
        dataflow.step_time(running, marker.kind)
        return
    for _, consumer in dataflow.program.leaves(running, name):
        if marker.kind == "closed":
            for listener in consumer.close_listeners:
                listener(marker.before_ms)
        else:
            is_progress = marker.kind == "progress"
            keyed = consumer.progress_listeners if is_progress else consumer.key_close_listeners
            for key_listener in keyed:
                key_listener(marker.key, marker.before_ms)


def _run(dataflow: Dataflow, first: _Part, entries: list[_Entry], generation: int) -> None:
    """Give entries that arrived together to their queries, in one turn."""
    context, cursor, sink = (
        dataflow.context,
        _Cursor(entries, dataflow.origins),
        first.fetched.running.sink,
    )
    muted = sink.muted() if first.is_hidden and isinstance(sink, Collector) else nullcontext()
    context.is_substitute = first.fetched.is_substitute
    context.replaying = first.fetched.running.number
    try:
        with muted, dataflow.turn(cursor, first.segment.arrival, rows=len(entries)):
            if dataflow.regenerations != generation:
                entries[:] = (_with_new_code(dataflow, each) for each in entries)
            if first.fetched.offset.keeps_positions:
                for give, item, _ in cursor.entries:
                    context.cause = item.position
                    give(item)
            else:
                for give, item, _ in cursor.entries:
                    context.take_position()
                    give(item)
    finally:
        context.is_substitute = False


def _with_new_code(dataflow: Dataflow, entry: _Entry) -> _Entry:
    _, item, part = entry
    if isinstance(item, Marker):
        return entry
    return dataflow.program.record_taker(part.fetched.name, part.fetched.running), item, part


class _Cursor:
    def __init__(self, entries: list[_Entry], origins: Origins) -> None:
        self._entries, self.entries, self._origins = entries, iter(entries), origins

    def where(self) -> tuple[str, str, Any]:
        item, part = self._current()
        if part.source is None or isinstance(item, Marker):
            return "", "", item.position
        return part.source.topic, self._place(item)[0], (item.partition, item.offset)

    def origin(self) -> tuple[int, str | None]:
        item, part = self._current()
        if part.source is None or isinstance(item, Marker):
            return 0, None
        return self._place(item)[1], describe_record(part.source, item)

    def _place(self, record: Record) -> tuple[str, int]:
        """Return its file and line if this run read it, and else its partition and offset."""
        return self._origins.find(record.position[0]) or (str(record.partition), record.offset)

    def _current(self) -> tuple[Record | Marker, _Part]:
        return self._entries[len(self._entries) - length_hint(self.entries) - 1][1:]
