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
from itertools import chain, repeat
from operator import iadd, itemgetter
from types import NoneType
from typing import Any

from msgspec import Struct, msgpack

from tailrace.model.records import Record
from tailrace.model.sources import Source
from tailrace.state.blocks.columns import ColumnEncoder, Encoded, decode, decode_from, transposed
from tailrace.state.blocks.rows import column_names, has_decimals
from tailrace.state.values import pack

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
            windows = [None if each[0] is None else each for each in windows]
    fields: Any = zip(*values, strict=False), times, windows, deleted, *later_fields
    return list(map(Record, *fields))


def encode_pages(
    encoder: ColumnEncoder, source: Source, records: list[Record]
) -> tuple[Layout, Encoded, list[list[Encoded]]]:
    """Return the layout, the encoded number of each record's key, and the pages."""
    place = next((at for at, each in enumerate(source.columns) if each.role == "key"), None)
    keys = [] if place is None else [record.values[place] for record in records]
    groups: dict[Any, list[Record]] = defaultdict(list)
    if set(map(type, keys)) - {NoneType} in ({str}, {int}):
        for key, record in zip(keys, records, strict=True):
            groups[key].append(record)
    else:
        place, keys, groups[None] = None, [None], records
    paged = list(_paged(groups))
    numbers = {key: number for number, key in enumerate(chain.from_iterable(paged))}
    layout = Layout(column_names(source), place, [[each[0], each[-1]] for each in paged])
    serialize, pages = pack if has_decimals(source) else msgpack.encode, []
    for page_keys in paged:
        own = list(map(groups.__getitem__, page_keys))
        columns = _columns(list(chain.from_iterable(own)), source, place)
        heads = map(encoder.encode, (page_keys, list(map(len, own))))
        pages.append([*heads, *encoder.encode_all(columns, serialize)])
    return layout, encoder.encode_counts(list(map(numbers.__getitem__, keys))), pages


def _paged(groups: dict[Any, list[Record]]) -> Iterator[list[Any]]:
    """Yield the keys of each page."""
    keys, taken = list[Any](), 0
    for key in sorted(key for key in groups if key is not None):
        keys.append(key)
        if (taken := taken + len(groups[key])) >= _PAGE_RECORDS:
            yield keys
            keys, taken = [], 0
    if keys:
        yield keys
    if None in groups:
        yield [None]


def _columns(records: list[Record], source: Source, key_place: int | None) -> list[Sequence[Any]]:
    values = transposed([record.values for record in records], len(source.columns))
    if key_place is not None:
        values[key_place] = [None]
    bounds: list[list[Any]] = [[None] * len(records)] * 2
    if source.window:
        bounds = transposed([record.window or (None, None) for record in records], 2)
    times, deleted = [each.time_ms for each in records], [each.deleted for each in records]
    return [times, *bounds, deleted, *values]
