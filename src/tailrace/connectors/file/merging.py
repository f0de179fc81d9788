"""Gives files to the dataflow: one as it stands, and several merged by event time."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, groupby, repeat
from operator import length_hint
from typing import Any

from tailrace.connectors.file.readers import FileReader, Slice
from tailrace.dataflow.cursors import PairCursor
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.merge import merged_order, take_ready
from tailrace.dataflow.origins import FilePart
from tailrace.operators.base import FOREVER

# With more files than this, each is opened only when the merge reaches its first record.
_MAX_OPEN_AT_ONCE = 16
# Larger batches cost less per row. The files of a merge share these, as it holds a batch of each.
_BLOCKS_AT_ONCE = 4
_ROWS_PER_FRAME = 2**18


class _MergedCursor:
    def __init__(self, parts: Sequence[Slice], order: list[int]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(part.stop - part.start for part in parts)]
        self._order = order
        self.order = iter(order)

    def where(self) -> tuple[str, str, Any]:
        reader, _ = self._row()
        return reader.topic, reader.file.name, (self, length_hint(self.order))

    def origin(self) -> tuple[int, str | None]:
        reader, index = self._row()
        line, text = reader.batch.origin(index)
        return line + reader.lines_before, text

    def _row(self) -> tuple[FileReader, int]:
        index = self._order[len(self._order) - length_hint(self.order) - 1]
        place = bisect_right(self._starts, index) - 1
        return self._parts[place].reader, self._parts[place].start + index - self._starts[place]


class Limit:
    """Holds a merge at a time: no row with a watermark above `bound_ms` is taken."""

    def __init__(self) -> None:
        self.bound_ms = -1
        self.next_ms = -1  # No row that is left has a lower watermark.


def in_order(
    readers: Sequence[FileReader], *, tables_first: bool = False
) -> list[list[FileReader]]:
    """Return groups of files to merge: tables with no time, all that have a time, then the rest."""
    readers = sorted(readers, key=lambda reader: not reader.is_table)
    groups = [[reader] for reader in readers if reader.is_table and not reader.is_timed]
    timed = (reader for reader in readers if reader.is_timed)
    groups += (list(each) for _, each in groupby(timed, lambda it: tables_first and it.is_table))
    return groups + [[reader] for reader in readers if not (reader.is_table or reader.is_timed)]


def rounds(
    dataflow: Dataflow, readers: Sequence[FileReader], limit: Limit | None = None
) -> Iterator[None]:
    """Give the engine all rows of some files, pausing after each batch. Ties go to the first."""
    for reader in readers:
        for _ in reader.put_in_order():
            yield
    is_alone = len(readers) == 1 and limit is None
    if is_alone and _suits_columns(dataflow, readers[0]):
        yield from _put_columns(dataflow, readers[0])
        return
    for reader in readers:
        reader.file.blocks_per_read = max(_BLOCKS_AT_ONCE // len(readers), 1)
    if is_alone:
        while readers[0].load():
            _put_alone(dataflow, readers[0].rest)
            yield
        return
    rank = {reader: place for place, reader in enumerate(readers)}
    lazily = len(readers) > _MAX_OPEN_AT_ONCE
    waiting = sorted(
        ((reader.first_ms() if lazily else -1, rank[reader]) for reader in readers), reverse=True
    )
    active: list[FileReader] = []
    while True:
        active = [
            reader for reader in active if reader.taken < len(reader.batch.rows) or reader.load()
        ]
        while waiting and all(waiting[-1][0] <= reader.watermarks[-1] for reader in active):
            if (reader := readers[waiting.pop()[1]]).load():
                active.append(reader)
        if not active:
            return
        active.sort(key=rank.__getitem__)
        bound_ms = limit.bound_ms if limit else FOREVER
        if len(active) == 2 and not (waiting or limit) and _suit_pair_loop(dataflow, active):
            _put_pair(dataflow, *active)
        elif parts := [it for it in take_ready(active, bound_ms)[0] if it.stop > it.start]:
            _put_together(dataflow, parts)
        if limit:
            unopened_ms = waiting[-1][0] if waiting else FOREVER
            limit.next_ms = min(unopened_ms, *(reader.next_ms for reader in active))
        yield


def _suits_columns(dataflow: Dataflow, reader: FileReader) -> bool:
    if not reader.file.has_columns or reader.sorter or dataflow.origins.is_wanted:
        return False
    from tailrace.dataflow.column_windows import ColumnWindows

    return ColumnWindows.of(dataflow, reader.topic) is not None


def _put_columns(dataflow: Dataflow, reader: FileReader) -> Iterator[None]:
    from tailrace.dataflow.frame_feeds import FrameFeed

    first_line = 1
    for frame in reader.file.frames(_ROWS_PER_FRAME):
        feed = FrameFeed(frame, reader.topic, reader.file.name, first_line)
        while not feed.has_ended:
            feed.step(dataflow)
            yield
        first_line += len(frame)


@contextmanager
def _noting_origins(
    dataflow: Dataflow, parts: Sequence[Slice], order: Sequence[int]
) -> Iterator[None]:
    first = dataflow.context.position + 1
    yield
    is_even = len({len(part.reader.layout.writers) for part in parts}) == 1
    if dataflow.origins.is_wanted and is_even:
        files = [FilePart(part.reader.file.name, part.lines()) for part in parts]
        dataflow.origins.add(range(first, dataflow.context.position + 1), files, order)


def _put_alone(dataflow: Dataflow, part: Slice) -> None:
    reader, cursor = part.reader, part.cursor()
    some = cursor.batch
    with dataflow.turn(cursor, rows=len(some.rows)) as program:
        rows = dataflow.log.with_nulled(cursor.rows, some.nulled)
        with _noting_origins(dataflow, [part], range(len(some.rows))):
            program.row_loop((reader.layout, some.instants))(rows, some.beside)
    reader.taken = part.stop


def _suit_pair_loop(dataflow: Dataflow, readers: Sequence[FileReader]) -> bool:
    """That loop takes bare rows. It may read a time twice, which an hour that repeats forbids."""
    has_more = any(each.batch.beside or each.batch.nulled or each.regions for each in readers)
    return not (has_more or dataflow.origins.is_wanted)


def _put_pair(dataflow: Dataflow, *readers: FileReader) -> None:
    first, second = (reader.rest.cursor() for reader in readers)
    cursor, limits = PairCursor(first, second), [reader.limit_ms for reader in readers]
    with dataflow.turn(cursor, rows=len(first.batch.rows) + len(second.batch.rows)) as program:
        program.pair_loop(*((each.layout, each.batch.instants) for each in readers))(
            cursor, *limits
        )
    for reader, count in zip(readers, cursor.rows_left(), strict=True):
        reader.taken = len(reader.batch.rows) - count


def _put_together(dataflow: Dataflow, parts: list[Slice]) -> None:
    if len(parts) == 1:
        _put_alone(dataflow, parts[0])
        return
    rows: list[Any] = []
    beside: list[Any] = []
    watermarks: list[int] = []
    nulled: dict[int, Sequence[str]] = {}
    shapes, ends = [], []
    for shape, alike in groupby(
        parts, lambda part: (part.reader.layout, part.reader.batch.instants)
    ):
        for part in alike:
            if part.reader.batch.beside:
                beside += repeat(None, len(rows) - len(beside))
                beside += part.reader.batch.beside[part.start : part.stop]
            nulled |= part.reader.batch.nulled_in(part.start, part.stop, len(rows))
            rows += part.reader.batch.rows[part.start : part.stop]
            watermarks += part.reader.watermarks[part.start : part.stop]
            part.reader.taken = part.stop
        shapes.append(shape)
        ends.append(len(rows))
    order = merged_order(watermarks)
    if nulled:
        nulled = {place: nulled[index] for place, index in enumerate(order) if index in nulled}
    cursor = _MergedCursor(parts, order)
    with dataflow.turn(cursor, rows=len(rows)) as program, _noting_origins(dataflow, parts, order):
        program.merged_loop(shapes)(
            dataflow.log.with_nulled(cursor.order, nulled), rows, beside, *ends
        )
