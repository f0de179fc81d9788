"""Python mappings to rows, by the same rules as JSON objects."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import convert

from tailrace.formats.adaptive import AdaptiveReader, Decode
from tailrace.formats.json_values import ENCODER, REFUSALS
from tailrace.model.records import Batch


class ObjectReader(AdaptiveReader):
    """No list or dict of the caller's becomes a value of a row: each is copied."""

    skipped = Any
    fraction = float
    plain_text = staticmethod(str.__str__)

    def read(self, rows: Sequence[Mapping[str, Any]], first_line: int) -> Batch:
        batch = self._read_together(
            rows, len(rows), lambda at: (first_line + at, self._text(rows[at]))
        )
        return batch or self.read_records(rows, range(first_line, first_line + len(rows)))

    def _fit(self, type_: Any) -> Decode:
        return lambda value: convert(value, type_)

    def _parse(self, record: Any) -> Any:
        return record

    def _text(self, record: Any) -> str:
        try:
            return ENCODER.encode(record).decode()
        except (*REFUSALS, TypeError):
            from reprlib import Repr

            brief = Repr()
            brief.maxdict = brief.maxlist = brief.maxstring = brief.maxother = 100
            return brief.repr(record)
