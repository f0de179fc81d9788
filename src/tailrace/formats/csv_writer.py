"""Result rows to CSV or TSV, a column at a time."""

import re
from collections.abc import Sequence
from typing import Any

from tailrace.formats.cells import SPREADSHEET_DAYS, cell_writer, quoted
from tailrace.formats.iso_times import TIME_TYPES, iso_texts
from tailrace.formats.json_values import ENCODER, non_finite_text
from tailrace.formats.scalars import WHOLE_RANGES
from tailrace.formats.writers import DELETED, Writer
from tailrace.model.sources import Column
from tailrace.model.text import text_writer
from tailrace.model.types import BOOLEAN, BYTES, DATE, DOUBLE, STRING, SqlType

# A spreadsheet runs a cell that starts so, unless it is just a number.
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[-+](?!\d*\.?\d+\Z))")
_FORMULA_START = re.compile(r"\n[-+=@\s]")
# A blank line would be no record, and PostgreSQL's COPY takes the other for the end of the file.
_QUOTED_WHEN_ALONE = {"": '""', "\\.": '"\\."'}


class CsvWriter(Writer):
    format_name = "CSV"
    _separator = ","
    has_numeric_times = False  # For a file that was begun in stored format 1, which had those.

    def __init__(self, columns: Sequence[Column], deletion: Sequence[str], deletes: bool) -> None:
        super().__init__(columns, deletion, deletes)
        self._types = [column.type for column in columns] + [BOOLEAN] * self._deletes

    @property
    def has_times(self) -> bool:
        return any(each in TIME_TYPES for each in self._types)

    def encode(self, rows: Sequence[Any]) -> bytes:
        if not rows:
            return b""
        columns = list(map(self._column, self._types, zip(*self._cells(rows), strict=True)))
        if len(columns) == 1:
            columns = [[_QUOTED_WHEN_ALONE.get(cell, cell) for cell in columns[0]]]
        lines = map(self._separator.join, zip(*columns, strict=True))
        return ("\n".join(lines) + "\n").encode(errors="replace")

    def opening(self, data: bytes) -> bytes:
        names = self._column(STRING, self._names + [DELETED] * self._deletes)
        return f"{self._separator.join(names)}\n".encode(errors="replace") + data

    def _column(self, type_: SqlType, values: Sequence[Any]) -> Sequence[str]:
        if type_ in TIME_TYPES and not self.has_numeric_times:
            return iso_texts(type_, values, null="")
        if type_ == DATE:  # Written as numbers, these would not be read back.
            return [
                text_writer(DATE)(day) if day is not None and day in SPREADSHEET_DAYS else cell
                for day, cell in zip(values, _numbers(values), strict=True)
            ]
        if type_ == DOUBLE or type_ in WHOLE_RANGES:
            return _numbers(values)
        cells: Sequence[str]
        if type_ == STRING:
            cells = values if all(values) else [value or "" for value in values]
        else:
            write = cell_writer(type_)
            cells = ["" if value is None else write(value) for value in values]
        if type_ in (STRING, BYTES) and _FORMULA_START.search(
            "\n" + "\n".join(filter(None, cells))
        ):
            cells = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells]
        may_have_empty_text = type_ == STRING and cells is not values
        if self._needs_quotes("".join(cells)):
            cells = [quoted(cell) if self._needs_quotes(cell) else cell for cell in cells]
        if may_have_empty_text and self._separator == "," and "" in values:
            # PostgreSQL's COPY reads an empty cell as NULL, unless it is quoted.
            return ['""' if it == "" else cell for it, cell in zip(values, cells, strict=True)]
        return cells

    def _needs_quotes(self, text: str) -> bool:
        return self._separator in text or '"' in text or "\n" in text or "\r" in text


class TsvWriter(CsvWriter):
    _separator = "\t"


def _numbers(values: Sequence[Any]) -> list[str]:
    text = ENCODER.encode(values).decode()
    cells = text[1:-1].split(",")
    if "n" not in text:
        return cells
    return [
        cell if cell != "null" else "" if value is None else non_finite_text(value)
        for cell, value in zip(cells, values, strict=True)
    ]
