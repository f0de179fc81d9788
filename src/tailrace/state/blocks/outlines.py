"""What is known of a block without decoding it. Each field is a column of the table `blocks`."""

from collections.abc import Sequence

from msgspec import Struct

from tailrace.model.flat_records import START, TIME, FlatSegment
from tailrace.model.windows import Range

_LARGEST = 2**63 - 1  # Of SQLite's integers.


class Outline(Struct):
    id: int
    run: int
    first: int  # The range of its positions.
    last: int
    began_ms: int  # When its first segment was appended, and when its last was.
    appended_ms: int
    oldest_ms: int  # The range of its records' times.
    newest_ms: int
    first_window: int | None  # The range of its windows' starts.
    last_window: int | None
    count: int  # Of records.
    segments: int
    raw_size: int  # The bytes that it takes as rows, and those of its data as it is stored.
    size: int = 0
    is_merged: bool = False


OUTLINE_COLUMNS = Outline.__struct_fields__


def outline_of(segment: FlatSegment, run: int, appended_ms: int, raw_size: int) -> Outline:
    """Return the outline of a new block, which has no id yet."""
    records = segment.records
    times, starts = records.column(TIME), set(records.column(START)) - {None}
    span = stored_range((min(times), max(times))) if times else (_LARGEST, -1)
    first_window, last_window = stored_range((min(starts), max(starts))) if starts else (None, None)
    return Outline(
        *(0, run, segment.start[0], segment.end[0], appended_ms, appended_ms, *span),
        *(first_window, last_window, len(records), 1, raw_size),
    )


def merged_outline(blocks: Sequence[Outline]) -> Outline:
    """Return the outline of a block that holds all that some consecutive ones did."""
    return Outline(
        id=blocks[-1].id,
        run=blocks[-1].run,
        first=blocks[0].first,
        last=blocks[-1].last,
        began_ms=blocks[0].began_ms,
        appended_ms=blocks[-1].appended_ms,
        oldest_ms=min(each.oldest_ms for each in blocks),
        newest_ms=max(each.newest_ms for each in blocks),
        first_window=min(
            (b.first_window for b in blocks if b.first_window is not None), default=None
        ),
        last_window=max((b.last_window for b in blocks if b.last_window is not None), default=None),
        count=sum(each.count for each in blocks),
        segments=sum(each.segments for each in blocks),
        raw_size=sum(each.raw_size for each in blocks),
        is_merged=True,
    )


def stored_range(bounds: Range) -> Range:
    """Return a range of times within the integers that SQLite has."""
    low, high = bounds
    if -_LARGEST <= low <= high <= _LARGEST:
        return bounds
    return max(-_LARGEST, min(low, _LARGEST)), max(-_LARGEST, min(high, _LARGEST))
