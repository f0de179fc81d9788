"""The pages of a block of columns. Each holds all of the block's records for a range of keys.

A page is a list of encoded columns: its keys, the number of records of each, and then for each
record its time, its window's start and end, whether it is a deletion, and its values. The values of
the key column are left out, because the first two columns give them.

Records are grouped only by a key column that holds text alone or integers alone, apart from NULLs.
Otherwise the block has one page, which is in the order of the log.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate, chain, count, pairwise, repeat
from operator import iadd, itemgetter
from types import NoneType
from typing import Any

from msgspec import Struct

from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.state.blocks.columns import COPY, Encoded, decode, decode_from, plain, plain_counts
from tailrace.state.blocks.compression import ColumnEncoder, Parts, joined_values

TIME, START, END, DELETED, FIRST_VALUE = range(5)

Columns = list[Sequence[Any] | None]  # At the places above. None is a column of NULLs.

_PAGE_RECORDS = 1024  # A page ends with the key that brings it to this many.


class Layout(Struct):
    """What a block's header says of its pages."""

    names: list[str]
    key_place: int | None  # Of the column that records are grouped by.
    key_ranges: list[list[Any]]  # Each page's lowest and highest key. NULL has the last page.

    def page_of(self, key: Any) -> int | None:
        """Return the number of the only page that can hold a key."""
        ranges = self.key_ranges
        keyed = len(ranges) - (ranges[-1][0] is None)
        if key is None:
            return keyed if keyed < len(ranges) else None
        number = bisect_right(ranges, key, hi=keyed, key=lambda each: each[0]) - 1
        return number if number >= 0 and key <= ranges[number][1] else None


class Page:
    """A page, or the part of one from `start` to `stop`. Columns are decoded when asked for."""

    def __init__(
        self, layout: Layout, columns: list[Encoded], start: int = 0, stop: int | None = None
    ) -> None:
        self._layout, self._start, self._stop = layout, start, stop
        self._encoded, self._columns = columns, columns[2:]

    @cached_property
    def keys(self) -> Sequence[Any]:
        return decode(self._encoded[0])

    @cached_property
    def group_lengths(self) -> Sequence[int]:
        return decode(self._encoded[1])

    def part_for(self, key: Any) -> "Page | None":
        """Return the records of a key for which `page_of` has named this page."""
        number = 0 if key is None else bisect_left(self.keys, key)
        if self.keys[number] != key:
            return None
        start, length = sum(self.group_lengths[:number]), self.group_lengths[number]
        part = Page(self._layout, self._encoded, start, start + length)
        part.keys, part.group_lengths = [self.keys[number]], [length]
        return part

    def field(self, place: int) -> Sequence[Any]:
        return decode_from(self._columns, place, self._start, self._stop)

    def key_column(self) -> list[Any]:
        return list(chain.from_iterable(map(repeat, self.keys, self.group_lengths)))

    def column(self, name: str) -> Sequence[Any]:
        """A column that the block does not have is NULL."""
        names = self._layout.names
        if name not in names:
            return [None] * sum(self.group_lengths)
        if (place := names.index(name)) == self._layout.key_place:
            return self.key_column()
        return self.field(FIRST_VALUE + place)

    def columns(self, source: Source, places: Collection[int] | None = None) -> Columns:
        """Return what its records are made of. Values that are not in `places` are left out."""
        bounds = (self.field(START), self.field(END)) if source.window else (None, None)
        values = (
            self.column(column.name) if places is None or at in places else None
            for at, column in enumerate(source.columns)
        )
        return [self.field(TIME), *bounds, self.field(DELETED), *values]


def joined(parts: Sequence[Columns]) -> Columns:
    """Return the columns of several pages, one after the other."""
    alike: Iterator[Any] = zip(*parts, strict=True)
    return [each[0] and reduce(iadd, each, []) for each in alike]


def picked(columns: Columns, indexes: Sequence[int]) -> Columns:
    pick: Any = itemgetter(*indexes, 0)  # With a single index, it would not return a tuple.
    return [each and pick(each)[:-1] for each in columns]


def records_of(columns: Columns, *later_fields: Sequence[Any]) -> list[Record]:
    """`later_fields` are columns of the partitions, offsets and positions, as far as given."""
    times, starts, ends, deleted, *values = (repeat(None) if c is None else c for c in columns)
    windows: Iterable[Any] = starts
    if (own := columns[START]) is not None:
        windows = zip(starts, ends, strict=True)
        if None in own:
            is_unused = own.count(None) == len(own)
            windows = own if is_unused else [None if each[0] is None else each for each in windows]
    fields: Any = zip(*values, strict=False), times, windows, deleted, *later_fields
    return list(map(Record, *fields))


def encode_pages(
    encoder: ColumnEncoder, source: Source, parts: Parts, length: int
) -> tuple[Layout, Encoded, list[list[Encoded]]]:
    """Return the layout, the encoded number of each record's key, and the pages."""
    place = next((at for at, each in enumerate(source.columns) if each.role == "key"), None)
    column = [] if place is None else joined_values(parts, FIRST_VALUE + place)
    places, names = range(FIRST_VALUE + len(source.columns)), column_names(source)
    if place is None or not (groups := _grouped(column, source)):
        page = encoder.encode_all([[None], [length]])
        page += (encoder.encode(parts, at, [(0, length)])[0] for at in places)
        return Layout(names, None, [[None, None]]), plain_counts([0]), [page]
    nulls = groups.pop(None, None)
    keys = sorted(groups)
    indexes = list(map(groups.__getitem__, keys))
    if nulls:
        keys, indexes = [*keys, None], [*indexes, nulls]
    lengths = list(map(len, indexes))
    starts = list(accumulate(lengths, initial=0))
    key_spans = list(pairwise(_page_edges(starts, has_nulls=bool(nulls))))
    spans = [(starts[first], starts[stop]) for first, stop in key_spans]
    order: Any = itemgetter(*reduce(iadd, indexes, [])) if len(keys) > 1 else None
    columns = [encoder.encode([plain([each])], 0, key_spans) for each in (keys, lengths)]
    parts = _without(parts, FIRST_VALUE + place)
    columns += (encoder.encode(parts, at, spans, order) for at in places)
    numbers = itemgetter(*column, keys[0])(dict(zip(keys, count())))[:-1]
    layout = Layout(names, place, [[keys[first], keys[stop - 1]] for first, stop in key_spans])
    [key_numbers] = encoder.encode_values(numbers, [(0, length)], {int})
    return layout, key_numbers, list(map(list, zip(*columns, strict=True)))


def column_names(source: Source | None) -> list[str]:
    return [column.name for column in source.columns] if source else []


def _without(parts: Parts, place: int) -> Parts:
    """Make a column NULL. Its copies, as `AS_VALUE` makes them, get its values instead."""
    changed = [[own[place] if each == [COPY, place] else each for each in own] for own in parts]
    for columns in changed:
        columns[place] = plain([[None]])[0]
    return changed


def _grouped(keys: list[Any], source: Source) -> dict[Any, list[int]] | None:
    """Return the indexes of each key's records, or None if they are to stay in their order."""
    if set(map(type, keys)) - {NoneType} not in ({str}, {int}):
        return None
    # A lookup reads the rows of such a table, and not its log. So groups only save space.
    if source.is_table and not source.window and 2 * len(set(keys)) > len(keys):
        return None
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return groups


def _page_edges(starts: list[int], *, has_nulls: bool) -> Iterator[int]:
    """Yield the number of each page's first key, and then the number of all keys.

    `starts` has the index of each key's first record, and then the number of all records.
    """
    number, keyed = 0, len(starts) - 1 - has_nulls
    while number < keyed:
        yield number
        number = bisect_left(starts, starts[number] + _PAGE_RECORDS)
    yield from range(keyed, len(starts))
