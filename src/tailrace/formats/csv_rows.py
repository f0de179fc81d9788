"""CSV and TSV to rows, a column at a time."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import json

from tailrace.formats.cells import SPREADSHEET_DAYS, cell_reader
from tailrace.formats.coercion import Misfit, row_class
from tailrace.formats.csv_header import Header
from tailrace.formats.csv_records import RecordReader, Records
from tailrace.formats.decimal_marks import is_local_number
from tailrace.formats.json_values import REFUSALS
from tailrace.formats.missing import numeric_marks
from tailrace.formats.moments import parse_all
from tailrace.formats.non_finite import clean_row
from tailrace.formats.scalars import Coercer
from tailrace.formats.shapes import native_type
from tailrace.model.records import Batch, Field, Instants, Unreadable
from tailrace.model.types import DATE, STRING, TIMESTAMP, is_numeric


class CsvReader(RecordReader):
    """Reads the lines below a header. Raises DataError if the header lacks a field."""

    def __init__(self, fields: Sequence[Field], header: Header) -> None:
        self._fields = fields
        self._columns = [_Column(field, header) for field in fields]
        super().__init__(header)
        self._row = row_class(len(fields))
        self._instant = next((index for index, f in enumerate(fields) if f.instant), None)

    def _decoded(self, block: bytes) -> str:
        return block.decode(errors="surrogateescape")

    def _batch(self, records: Records) -> Batch:
        faults: dict[int, str] = {}
        non_finite: set[int] = set()
        instants, times = self._parse_instants(records) or (None, ())
        columns = [
            times if times and place == self._instant else column.read(records, faults, non_finite)
            for place, column in enumerate(self._columns)
        ]
        kept: Sequence[int] = range(len(records.lines))
        unreadable = records.unreadable
        if faults:
            kept = [index for index in kept if index not in faults]
            columns = [[column[index] for index in kept] for column in columns]
            unreadable += [
                Unreadable(records.lines[index], message, records.text(index))
                for index, message in faults.items()
            ]
            unreadable.sort(key=lambda entry: entry.line)
        rows = list(map(self._row, *columns)) if columns else [self._row()] * len(kept)
        places = (bisect_left(kept, index) for index in non_finite.difference(faults))
        nulled = {at: clean_row(rows[at], self._fields) for at in places}
        records.columns = ()  # The batch's `origin` would keep all the cells.
        return Batch(
            rows,
            lambda at: (records.lines[kept[at]], records.text(kept[at])),
            unreadable,
            instants,
            nulled=nulled,
        )

    def _parse_instants(self, records: Records) -> tuple[Instants, Sequence[Any]] | None:
        place = None if self._instant is None else self._columns[self._instant].place
        return parse_all(records.columns[place]) if place is not None and records.lines else None


class _Column:
    def __init__(self, field: Field, header: Header) -> None:
        self._name = field.name
        self.place = header.place(field)
        mark = header.mark(self.place)
        self._read_cell = cell_reader(field, mark, finite=True)
        self._read_non_finite = cell_reader(field, mark)
        if field.type == DATE:
            self._read_cell = self._read_non_finite = partial(_date, self._read_cell)
        self._doubts_points = mark in ("comma", "unknown")
        self._has_no_mark = mark is None and is_numeric(field.type)
        self._null_numbers = numeric_marks(field.null_values).keys()
        self._is_date = field.type == DATE
        self._is_time = field.type == TIMESTAMP
        self._is_text = field.type == STRING
        native = None if self._is_text else native_type(field.type)
        self._decode: Any = native and json.Decoder(list[native | None]).decode  # type: ignore[valid-type]

    def read(self, records: Records, faults: dict[int, str], non_finite: set[int]) -> Sequence[Any]:
        """Return a value for each record; a bad cell gives None and an entry in `faults`.

        A cell with NaN or an infinity gives that, and an entry in `non_finite`.
        """
        if self.place is None:
            return [None] * len(records.lines)
        cells = records.columns[self.place]
        with suppress(*REFUSALS):
            if self._is_text:
                return _texts(cells)
            if self._decode:
                return self._literals(cells)
        values: list[Any] = []
        remaining = iter(cells)
        while True:
            try:
                values.extend(map(self._read_cell, remaining))
                return values
            except ValueError:
                index = len(values)
            try:
                values.append(self._read_non_finite(cells[index]))
                non_finite.add(index)
            except ValueError as error:
                message = str(Misfit(self._name, error))
                if self._has_no_mark and is_local_number(cells[index].strip()):
                    message += " Say what its comma means with DECIMAL_MARK=',' or '.'."
                elif self._is_time and re.fullmatch(r"\s*[345]\d{4}[.,]\d+\s*", cells[index]):
                    message += (
                        " A spreadsheet's time is a DOUBLE with TIMESTAMP_UNIT='SPREADSHEET_DAYS'."
                    )
                faults.setdefault(index, message)
                values.append(None)

    def _literals(self, cells: Sequence[str]) -> list[Any]:
        """Read cells that are all empty or spelled as in JSON, with one call."""
        text = ",".join(cells)
        if "n" in text:
            raise ValueError("only an empty field is NULL")
        if self._doubts_points and "." in text:
            raise ValueError("a point may separate thousands")
        if not all(cells):
            text = ",".join([cell or "null" for cell in cells])
        values: list[Any] = self._decode(f"[{text}]")
        if len(values) != len(cells):
            raise ValueError("a field holds a comma")
        if self._null_numbers and not self._null_numbers.isdisjoint(values):
            raise ValueError("a number is a mark for NULL")
        if self._is_date and max(filter(None, values), default=0) >= SPREADSHEET_DAYS.start:
            raise ValueError("a day may be a spreadsheet's")
        return values


def _date(read: Coercer, text: str) -> Any:
    day = read(text)
    if day is not None and day in SPREADSHEET_DAYS and "-" not in text:
        raise ValueError(
            f"{text} may count days from 1900, as spreadsheets do, or from 1970; "
            "write dates as in 2026-03-02"
        )
    return day


def _texts(cells: Sequence[str]) -> Sequence[str | None]:
    "".join(cells).encode()  # Refuses the stand-ins for bytes that were not UTF-8.
    return cells if all(cells) else [cell or None for cell in cells]
