"""Python mappings to rows, by the same rules as JSON objects."""

from collections.abc import Mapping, Sequence
from types import GenericAlias
from typing import Any

from msgspec import convert

from tailrace.formats.adaptive import AdaptiveReader, Decode, Origin
from tailrace.formats.json_values import ENCODER, REFUSALS, shown
from tailrace.model.python_values import builtin
from tailrace.model.records import Batch


class ObjectReader(AdaptiveReader):
    """No list or dict of the caller's becomes a value of a row: each is copied."""

    skipped = Any
    fraction = float
    foreign = True

    def read(self, rows: Sequence[Mapping[str, Any]], first_line: int) -> Batch:
        if rows and type(rows[0]) is not dict:  # Such as dataclasses.
            rows = list(map(builtin, rows))
        batch = self.read_together(rows, lambda at: (first_line + at, self._text(rows[at])))
        return batch or self.read_records(rows, range(first_line, first_line + len(rows)))

    def read_one(self, row: dict[str, Any]) -> Batch:
        """Like `read`, with less to do for each call."""
        try:
            rows = [self._decoder(self._instants)(row)]
        except REFUSALS:
            return self.read_records([row], [1])
        return self._noted(Batch(rows, lambda _: (1, self._text(row)), (), self._instants))

    def read_together(self, rows: Sequence[Mapping[str, Any]], origin: Origin) -> Batch | None:
        """Return None unless all rows fit what the reader has learnt."""
        return self._read_together(rows, len(rows), origin)

    def text_of(self, record: Any) -> str:
        """Return a record as the log shows it."""
        return self._text(record)

    def _fit(self, type_: Any) -> Decode:
        many = isinstance(type_, GenericAlias)

        def decode(value: Any) -> Any:
            if set(map(type, value)) != {dict} if many else not isinstance(value, dict):
                raise ValueError("only in a dict does msgspec notice a name that changes case")
            try:
                return convert(value, type_)
            except (LookupError, TypeError, SystemError) as error:  # From the value's own methods.
                raise ValueError from error

        return decode

    def _parse(self, record: Any) -> Any:
        return record if type(record) is dict else builtin(record)

    def _text(self, record: Any) -> str:
        try:
            return ENCODER.encode(record).decode()
        except (*REFUSALS, TypeError):
            if not isinstance(record, Mapping):
                return shown(record)
            return f"{{{','.join(f'{shown(k)}:{shown(v)}' for k, v in record.items())}}}"
