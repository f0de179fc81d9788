"""Reading objects with a decoder fitted to the data, and the general coercer for the rest.

Both give the same row, so what has been learned changes only the speed. A rare odd record teaches
nothing, because a looser decoder would slow down every other record.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from types import GenericAlias
from typing import Any

from tailrace.formats.coercion import explain, row_coercer
from tailrace.formats.json_values import REFUSALS
from tailrace.formats.moments import (
    instant_in,
    instant_path,
    kind_of,
    put_instant,
    written_instant,
)
from tailrace.formats.non_finite import clean_row
from tailrace.formats.shapes import ObjectShape
from tailrace.model.records import Batch, Field, Instants, Unreadable

Decode = Callable[[Any], Any]
Origin = Callable[[int], tuple[int, str]]

_RECORDS_PER_FREE_MISS = 32
_MISSES_BEFORE_LEARNING = 32
_MOST_MISSES_PER_REFIT = 1024


class AdaptiveReader(ABC):
    skipped: Any
    fraction: type
    foreign: bool

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self.null_values = max(
            (field.null_values for field in fields), default=()
        )  # All share them.
        self._coerce = row_coercer(fields)
        self._shape = ObjectShape(fields, self)
        self._instant_path = instant_path(fields)
        self._instants: Instants | None = None
        self._row_types: dict[Instants | None, Any] = {}
        self._decoders: dict[tuple[Instants | None, bool], Decode] = {}
        self._all_fitted = False  # The latest records needed no general path.
        self._recent_misses: float = _MISSES_BEFORE_LEARNING
        self._outdated = False
        self._misses_since_refit = 0
        self._misses_per_refit = 1

    @abstractmethod
    def _fit(self, type_: Any) -> Decode:
        """Return a function that decodes this type: a row, or a list of rows."""

    @abstractmethod
    def _parse(self, record: Any) -> Any:
        """Return what the general coercer is given. Raises ValueError."""

    @abstractmethod
    def _text(self, record: Any) -> str:
        """Return a record as the log shows it; it is passed over if that is empty."""

    def read_records(self, records: Sequence[Any], lines: Sequence[int]) -> Batch:
        """Read records one by one; they start on the given lines."""
        batch = self._read(records, lines, self._instants) or self._read(records, lines, None)
        assert batch is not None
        return self._noted(batch)

    def _read_together(self, array: Any, count: int, origin: Origin) -> Batch | None:
        """Read an array of records with one call; None unless they all fit, and are so many."""
        try:
            rows = self._decoder(self._instants, many=True)(array)
        except REFUSALS:
            return None
        return self._noted(Batch(rows, origin, (), self._instants)) if len(rows) == count else None

    def _noted(self, batch: Batch) -> Batch:
        if self._instant_path and batch.rows and not batch.instants:
            text = instant_in(batch.rows[-1], self._instant_path)
            if isinstance(text, str):  # A TIMESTAMP is a number by now, so `_learn` looks at those.
                self._instants = kind_of(text)
        if self._recent_misses:
            kept = min(self._recent_misses, 2 * _MISSES_BEFORE_LEARNING)
            self._recent_misses = max(0, kept - len(batch.rows) / _RECORDS_PER_FREE_MISS)
        return batch

    def _read(
        self, records: Sequence[Any], lines: Sequence[int], instants: Instants | None
    ) -> Batch | None:
        """Return None if some row's instant is not a datetime of the given kind."""
        rows: list[Any] = []
        unreadable = []
        nulled = {}
        gaps: list[int] = []  # For each record that gave no row, the number of rows before it.
        remaining = iter(records)
        self._all_fitted = True
        while True:
            try:
                # If this fails, the rows so far are kept and `remaining` is past the culprit.
                rows.extend(map(self._decoder(instants), remaining))
                break
            except REFUSALS:
                index = len(rows) + len(gaps)
                self._all_fitted = False
            try:
                row, messages = self._read_generally(value := self._parse(records[index]))
            except ValueError as error:
                gaps.append(len(rows))
                if text := self._text(records[index]):
                    unreadable.append(Unreadable(lines[index], explain(error), text))
                continue
            written = written_instant(self._fields, value) if instants else None
            if instants and not put_instant(row, self._instant_path, written, instants):
                return None
            if messages:
                nulled[len(rows)] = messages
            rows.append(row)

        def origin(position: int) -> tuple[int, str]:
            index = position + bisect_right(gaps, position)
            return lines[index], self._text(records[index])

        return Batch(rows, origin, unreadable, instants, nulled=nulled)

    def _decoder(self, instants: Instants | None, *, many: bool = False) -> Decode:
        decode = self._decoders.get((instants, many))
        if decode is None:
            if instants not in self._row_types:
                self._row_types[instants] = self._shape.row_type(instants)
            row = self._row_types[instants]
            decode = self._decoders[instants, many] = self._fit(
                GenericAlias(list, row) if many else row
            )
        return decode

    def _read_generally(self, value: Any) -> tuple[Any, list[str]]:
        """Return a row, and the messages about its values that became NULL."""
        row = self._coerce(value)
        if messages := clean_row(row, self._fields):
            return row, messages  # No decoder could fit it, so there is nothing to learn.
        self._recent_misses += 1
        if self._recent_misses > _MISSES_BEFORE_LEARNING:
            self._learn(value)
        return row, messages

    def _learn(self, value: Any) -> None:
        """Refit ever less eagerly, so that data with no steady shape does not refit for ever."""
        self._outdated |= self._shape.learn(value)
        if (written := written_instant(self._fields, value)) is not None:
            self._instants = kind_of(written)
        self._misses_since_refit += 1
        if self._outdated and self._misses_since_refit >= self._misses_per_refit:
            self._row_types.clear()
            self._decoders.clear()
            self._outdated, self._misses_since_refit = False, 0
            self._misses_per_refit = min(2 * self._misses_per_refit, _MOST_MISSES_PER_REFIT)
