"""Finds in a block the records that a pull query asks for, and decodes as little else as it can."""

from collections.abc import Iterable, Sequence
from typing import Any

from tailrace.model.keys import key_of
from tailrace.model.records import Record
from tailrace.model.scans import ScanRequest
from tailrace.state.blocks.merged import ColumnBlock
from tailrace.state.blocks.pages import Page
from tailrace.state.blocks.rows import RowBlock


class Search:
    """The records come in the order of the log, and have only the keys that were asked for."""

    def __init__(self, request: ScanRequest) -> None:
        self._request, self._source, self._places = request, request.source, request.columns
        columns = enumerate(request.source.columns)
        self._key_places = [at for at, column in columns if column.role == "key"]
        self._keys = None if request.keys is None else set(map(key_of, request.keys))
        self._firsts = {key_of(key[:1]) for key in request.keys or ()}
        if self._keys is not None and self._places is not None:
            self._places = self._places.union(self._key_places)

    def in_rows(self, block: RowBlock) -> list[Record]:
        return self._of_keys(block.read(self._source).records)

    def in_columns(self, block: ColumnBlock) -> list[Record]:
        if self._keys is None or block.layout.key_place is None:
            pages = block.pages()
            return self._in_order(block, pages, [self._records(page) for page in pages])
        numbers = {key: block.layout.page_of(key) for key in self._firsts}
        found = {key: number for key, number in numbers.items() if number is not None}
        if len(found) == 1 and not self._request.wants_offsets:
            [(key, number)] = found.items()
            part = block.page(number).part_for(key)
            return self._of_keys(list(filter(None, self._records(part) or ()))) if part else []
        pages, wanted = block.pages() if found else [], set(found.values())
        records = [self._records(page) if n in wanted else None for n, page in enumerate(pages)]
        return self._in_order(block, pages, records)

    def _records(self, page: Page) -> Sequence[Record | None] | None:
        """Return a page's records, with None for each that fails the test, or None if all do."""
        if (test := self._request.test) is None:
            return page.records(self._source, self._places)
        columns = (page.column(self._source.columns[at].name) for at in test.places)
        if not any(passed := test.passes(*columns)):
            return None
        records = page.records(self._source, self._places)
        return [each if ok else None for each, ok in zip(records, passed, strict=True)]

    def _in_order(
        self,
        block: ColumnBlock,
        pages: list[Page],
        found: Sequence[Sequence[Record | None] | None],
    ) -> list[Record]:
        if not any(found):
            return []
        grouped: list[Record | None] = []
        for page, records in zip(pages, found, strict=True):
            grouped += records or [None] * sum(page.group_lengths)
        ordered: Iterable[Any] = map(grouped.__getitem__, block.order(pages))
        if self._request.wants_offsets:
            ordered = list(ordered)
            for record, partition, offset in zip(ordered, *block.numbers(), strict=True):
                if record is not None:
                    record.partition, record.offset = partition, offset
        return self._of_keys(list(filter(None, ordered)))

    def _of_keys(self, records: list[Record]) -> list[Record]:
        keys, places = self._keys, self._key_places
        if keys is None:
            return records
        if len(places) == 1 and all(type(key) in (str, int) for key in keys):
            return [each for each in records if each.values[places[0]] in keys]
        return [each for each in records if key_of([each.values[at] for at in places]) in keys]
