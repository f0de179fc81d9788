"""Reading objects with a decoder fitted to the data, and the general coercer for the rest.

Both give the same row, so what has been learned changes only the speed. A rare odd record teaches
nothing, because a looser decoder would slow down every other record.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

from tailrace.formats.coercion import explain, row_coercer
from tailrace.formats.json_values import REFUSALS
from tailrace.formats.moments import instant_path, instant_text, kind_of, parse_instant
from tailrace.formats.shapes import ObjectShape
from tailrace.model.records import Batch, Field, Instants, Unreadable

Decode = Callable[[Any], Any]

_RECORDS_PER_FREE_MISS = 32
_MISSES_BEFORE_LEARNING = 32
_MOST_MISSES_PER_REFIT = 1024


class AdaptiveReader(ABC):
    skipped: Any
    fraction: type

    def __init__(self, fields: Sequence[Field]) -> None:
        self._coerce = row_coercer(fields)
        self._shape = ObjectShape(fields, self)
        self._instant_path = instant_path(fields)
        self._instants: Instants | None = None
        self._decoders: dict[Instants | None, Decode] = {}
        self._recent_misses: float = _MISSES_BEFORE_LEARNING
        self._outdated = False
        self._misses_since_refit = 0
        self._misses_per_refit = 1

    @abstractmethod
    def _fit(self, row_type: Any) -> Decode:
        """Return a function from a record to a row of this type."""

    @abstractmethod
    def _parse(self, record: Any) -> Any:
        """Return what the general coercer is given. Raises ValueError."""

    @abstractmethod
    def _text(self, record: Any) -> str:
        """Return a record as the log shows it; it is passed over if that is empty."""

    def read_records(self, records: Sequence[Any], lines: Sequence[int]) -> Batch:
        """Read records that start on the given lines."""
        batch = self._read(records, lines, self._instants) or self._read(records, lines, None)
        assert batch is not None
        if self._instant_path and batch.rows and not batch.instants:
            self._instants = kind_of(instant_text(batch.rows[-1], self._instant_path))
        if self._recent_misses:
            kept = min(self._recent_misses, 2 * _MISSES_BEFORE_LEARNING)
            self._recent_misses = max(0, kept - len(records) / _RECORDS_PER_FREE_MISS)
        return batch

    def _read(
        self, records: Sequence[Any], lines: Sequence[int], instants: Instants | None
    ) -> Batch | None:
        """Return None if some row's instant is not a datetime of the given kind."""
        rows: list[Any] = []
        unreadable = []
        gaps: list[int] = []  # For each record that gave no row, the number of rows before it.
        remaining = iter(records)
        while True:
            try:
                # If this fails, the rows so far are kept and `remaining` is past the culprit.
                rows.extend(map(self._decoder(instants), remaining))
                break
            except REFUSALS:
                index = len(rows) + len(gaps)
            try:
                row = self._read_generally(records[index])
            except ValueError as error:
                gaps.append(len(rows))
                if text := self._text(records[index]):
                    unreadable.append(Unreadable(lines[index], explain(error), text))
                continue
            if instants and not parse_instant(row, self._instant_path, instants):
                return None
            rows.append(row)

        def origin(position: int) -> tuple[int, str]:
            index = position + bisect_right(gaps, position)
            return lines[index], self._text(records[index])

        return Batch(rows, origin, unreadable, instants)

    def _decoder(self, instants: Instants | None) -> Decode:
        if instants not in self._decoders:
            self._decoders[instants] = self._fit(self._shape.row_type(instants))
        return self._decoders[instants]

    def _read_generally(self, record: Any) -> Any:
        value = self._parse(record)
        row = self._coerce(value)
        self._recent_misses += 1
        if self._recent_misses > _MISSES_BEFORE_LEARNING:
            self._learn(value)
        return row

    def _learn(self, value: Any) -> None:
        """Refit ever less eagerly, so that data with no steady shape does not refit for ever."""
        self._outdated |= self._shape.learn(value)
        self._misses_since_refit += 1
        if self._outdated and self._misses_since_refit >= self._misses_per_refit:
            self._decoders.clear()
            self._outdated, self._misses_since_refit = False, 0
            self._misses_per_refit = min(2 * self._misses_per_refit, _MOST_MISSES_PER_REFIT)
