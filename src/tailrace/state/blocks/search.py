"""Finds in a block the records that a pull query asks for, and decodes as little else as it can."""

from collections.abc import Iterator, Sequence
from itertools import compress, count

from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.state.blocks.merged import ColumnBlock
from tailrace.state.blocks.pages import START, Columns, Page, joined, picked, records_of

_BATCH_RECORDS = 512  # Records are made a few at a time, so that they are used while in the cache.


class Search:
    """Records come in the order of the log, or by window, and have only the keys asked for."""

    def __init__(self, request: ScanRequest) -> None:
        self._request, self._source, self._places = request, request.source, request.columns
        columns = enumerate(request.source.columns)
        self._key_places = [at for at, column in columns if column.role == "key"]
        self._keys = None if request.keys is None else set(map(key_of, request.keys))
        self._firsts = {key_of(key[:1]) for key in request.keys or ()}
        self._are_keys_plain = all(type(key) in (str, int) for key in self._keys or ())
        if self._keys is not None and self._places is not None:
            self._places = self._places.union(self._key_places)

    def in_rows(self, records: list[Record]) -> Iterator[list[Record]]:
        return iter([self._of_keys(list(records))])

    def in_columns(self, block: ColumnBlock) -> Iterator[list[Record]]:
        """The block is read at once. Only the records are made later, batch by batch."""
        if self._keys is None or block.layout.key_place is None:
            pages = block.pages()
            return self._masked(block, pages, list(map(self._passing, pages)))
        numbers = {key: block.layout.page_of(key) for key in self._firsts}
        found = {key: number for key, number in numbers.items() if number is not None}
        if len(found) == 1 and not self._request.wants_offsets:
            [(key, number)] = found.items()
            part = block.page(number).part_for(key)
            columns = part and part.columns(self._source, self._places)
            return iter([self._of_keys(records_of(columns))] if columns else [])
        pages = block.pages() if found else []
        wanted = set(found.values())
        masks = [self._with_keys(page) if n in wanted else () for n, page in enumerate(pages)]
        return self._masked(block, pages, masks)

    def _passing(self, page: Page) -> Sequence[object] | None:
        """Return whether each record of a page passes the test, or None if there is no test."""
        if (test := self._request.test) is None:
            return None
        return test.passes(*(page.column(self._source.columns[at].name) for at in test.places))

    def _with_keys(self, page: Page) -> list[bool]:
        return list(map(self._firsts.__contains__, page.key_column()))

    def _masked(
        self, block: ColumnBlock, pages: list[Page], masks: Sequence[Sequence[object] | None]
    ) -> Iterator[list[Record]]:
        """Return the records of some pages for which a mask is true. None is true of all."""
        parts: list[Columns] = []
        grouped: list[int] = []  # The index of each record that is picked, among all the pages'.
        start = 0
        for page, mask in zip(pages, masks, strict=True):
            length = sum(page.group_lengths)
            if mask is None:
                parts.append(page.columns(self._source, self._places))
            elif any(mask):
                columns = page.columns(self._source, self._places)
                parts.append([each and list(compress(each, mask)) for each in columns])
                grouped += compress(count(start), mask)
            start += length
        if not parts:
            return iter([])
        columns, request = joined(parts), self._request
        starts = columns[START]
        if grouped and starts and not request.reads_log and not request.wants_offsets:
            # A table's rows need only be in the order of their windows, which is quicker to find.
            return self._batches(columns, sorted(range(len(starts)), key=starts.__getitem__), None)
        order = block.order(pages)
        numbers = list(block.numbers()) if request.wants_offsets else None
        if grouped:
            indexes = dict(zip(grouped, count()))
            is_picked = list(map(indexes.__contains__, order))
            numbers = numbers and [list(compress(each, is_picked)) for each in numbers]
            order = list(map(indexes.__getitem__, compress(order, is_picked)))
        return self._batches(columns, order, numbers)

    def _batches(
        self, columns: Columns, order: Sequence[int], numbers: Sequence[Sequence[int]] | None
    ) -> Iterator[list[Record]]:
        """`numbers` are the partitions and the offsets, which are in order already."""
        for start in range(0, len(order), _BATCH_RECORDS):
            some = picked(columns, order[start : (stop := start + _BATCH_RECORDS)])
            yield self._of_keys(records_of(some, *(each[start:stop] for each in numbers or ())))

    def _of_keys(self, records: list[Record]) -> list[Record]:
        keys, places = self._keys, self._key_places
        if keys is None:
            return records
        if self._are_keys_plain:
            return [each for each in records if each.values[places[0]] in keys]
        return [each for each in records if key_of([each.values[at] for at in places]) in keys]
