"""Cutting CSV text into records, each as wide as the header.

A quoted field may hold line breaks. If such a record turns out malformed, only its first line is
given up and reading resumes on the second, so a stray quote costs one record.
"""

import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from tailrace.formats.csv_header import Header
from tailrace.formats.csv_lines import ALIGNED, split_aligned
from tailrace.model.records import Batch, Unreadable

MOST_LINES_PER_RECORD = 1000
MOST_CHARACTERS_PER_RECORD = 16 * 2**20


class Records(Struct):
    columns: Sequence[Sequence[str]]  # The header's, each with a cell per record.
    lines: Sequence[int]  # The line on which each record starts.
    unreadable: list[Unreadable]
    texts: Sequence[str] | str  # Each record's text, or all of them if each is one line.

    def text(self, index: int) -> str:
        if isinstance(self.texts, str):
            self.texts = self.texts.split("\n")
        return _logged(self.texts[index])


class RecordCutter:
    def __init__(self, header: Header) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS_PER_RECORD))
        self._header = header
        self._width = max(place for place, name in enumerate(header.names, 1) if name or place == 1)
        # A row that is empty or repeats the header starts with one of these.
        self._suspects = {"", *header.cells[:1], *(f"\ufeff{cell}" for cell in header.cells[:1])}
        self._prefixes = header.options.skip_prefixes
        self._held: list[str] = []  # The lines of a record whose quote is still open.
        self.lines = 0  # In the latest text.

    def cut(self, text: str, first_line: int, *, is_last: bool = False) -> Records:
        """Cut whole lines. Only the last of the input may lack its line break."""
        if text and not text.endswith("\n"):
            text = text.removesuffix("\r") + "\n"
        self.lines = text.count("\n")
        plain = text.replace("\r\n", "\n") if "\r" in text else text
        columns = None if self._held or not text else self._cut_evenly(plain)
        if columns is not None:
            return Records(columns, range(first_line, first_line + len(columns[0])), [], plain)
        text = text if self._held or '"' in text else plain  # A quoted line break stays as it is.
        held, self._held = self._held, []
        lines = held + [f"{line}\n" for line in text.split("\n")[:-1]]
        return self._cut_one_by_one(lines, first_line - len(held), is_last)

    def _cut_evenly(self, text: str) -> Sequence[Sequence[str]] | None:
        """Return the columns if every line is an ordinary record."""
        if self._header.separator == ALIGNED or any(prefix in text for prefix in self._prefixes):
            return None
        if '"' in text or "\r" in text or self._header.padded:
            columns = self._parse_columns(text)
        else:
            columns = self._split_columns(text)
        if len(columns) < self._width or not self._suspects.isdisjoint(columns[0]):
            return None
        if any(map(any, columns[len(self._header.names) :])):
            return None
        return None if len(columns) == 1 and not all(map(str.strip, columns[0])) else columns

    def _split_columns(self, text: str) -> Sequence[Sequence[str]]:
        separator = self._header.separator
        width = text.count(separator, 0, text.index("\n")) + 1
        # Each line break becomes a cell, and all of those must fall in one column.
        marked = text.replace("\n", f"{separator}\n{separator}")
        count = (len(marked) - len(text)) // 2
        cells = marked.split(separator)
        cells.pop()
        if len(cells) != count * (width + 1) or cells[width :: width + 1].count("\n") != count:
            return []
        return [cells[place :: width + 1] for place in range(width)]

    def _parse_columns(self, text: str) -> Sequence[Sequence[str]]:
        lines = text.split("\n")[:-1]
        try:
            columns = list(zip(*self._parse(lines), strict=True))
        except (csv.Error, ValueError):
            return []
        return columns if columns and len(columns[0]) == len(lines) else []

    def _parse(self, lines: Iterable[str]) -> Any:
        header = self._header
        return csv.reader(
            lines, delimiter=header.separator, skipinitialspace=header.padded, strict=True
        )

    def _cut_one_by_one(self, lines: list[str], first_line: int, is_last: bool) -> Records:
        rows, numbers, texts, unreadable = [], [], [], []
        start = 0
        while start < len(lines):
            try:
                cells, end = self._next_record(lines, start, is_last)
            except _Unfinished:
                self._held = lines[start:]
                break
            except ValueError as error:
                unreadable.append(Unreadable(first_line + start, str(error), _logged(lines[start])))
                start += 1
                continue
            if cells:
                rows.append(cells)
                numbers.append(first_line + start)
                texts.append("".join(lines[start:end]))
            start = end
        columns = list(zip(*rows, strict=False)) or [()] * self._width
        return Records(columns, numbers, unreadable, texts)

    def _next_record(self, lines: list[str], start: int, is_last: bool) -> tuple[list[str], int]:
        """Return a record's cells, or none if it is to be passed over, and where it ends."""
        line = lines[start]
        if self._prefixes and line.lstrip(f' "{self._header.separator}').startswith(self._prefixes):
            return [], start + 1
        if self._header.separator == ALIGNED:
            cells, end = split_aligned(line, self._width), start + 1
        elif '"' in line or "\r" in line or self._header.padded:
            cells, end = self._quoted_record(lines, start, is_last)
        else:
            cells, end = line[:-1].split(self._header.separator), start + 1
        if not any(cells) or (len(cells) == 1 and cells[0].isspace()) or self._is_header(cells):
            return [], end
        if len(cells) < self._width or any(cells[len(self._header.names) :]):
            if end > start + 1:
                raise ValueError(_OPEN_QUOTE)
            has_one_more = self._header.cells and len(cells) == len(self._header.names) + 1
            hint = " If every row starts with a name, add ROW_NAMES=TRUE." if has_one_more else ""
            raise ValueError(f"Expected {self._width} fields, but found {len(cells)}.{hint}")
        return cells, end

    def _quoted_record(self, lines: list[str], start: int, is_last: bool) -> tuple[list[str], int]:
        reach = min(len(lines), start + MOST_LINES_PER_RECORD)
        reader = self._parse(map(lines.__getitem__, range(start, reach)))
        try:
            return next(reader), start + reader.line_num
        except csv.Error as error:
            ran_out = "end of data" in str(error)
            if ran_out and not is_last and reach - start < MOST_LINES_PER_RECORD:
                raise _Unfinished from None
            if ran_out or reader.line_num > 1:
                raise ValueError(_OPEN_QUOTE) from None
            raise ValueError(_STRAY_RETURN if "new-line" in str(error) else _STRAY_QUOTE) from None

    def _is_header(self, cells: list[str]) -> bool:
        if cells[0] not in self._suspects:
            return False
        written = cells[0].lstrip("\ufeff"), *cells[1 : self._width]
        return written == self._header.cells[: self._width]


class _Unfinished(Exception):
    """A record goes on in text that has not been read yet."""


_OPEN_QUOTE = f"A quote opens a field and is not closed within {MOST_LINES_PER_RECORD:,} lines."
_STRAY_QUOTE = 'Text follows a closing quote; a quote inside a quoted field is written as "".'
_STRAY_RETURN = "A field holds a carriage return, but is not quoted."


def closes_every_quote(block: bytes, separator: str) -> bool:
    """Tell whether each quote opens a field that is closed on the same line, or lies in one."""
    if b'"' not in block:
        return True
    field = rb'(?<![^%b\n])(?:"[^"\n]*+")++' % re.escape(separator.encode())
    return re.fullmatch(rb'(?:[^"]*+%b)*+[^"]*+' % field, block) is not None


class RecordReader(ABC):
    """Reads the lines below a header. A subclass says how bytes become text, and records rows."""

    def __init__(self, header: Header) -> None:
        self._cutter = RecordCutter(header)
        self.lines = 0  # In the latest block.

    def read(self, block: bytes, first_line: int) -> Batch:
        """Read whole lines. A record whose quote is still open waits for the next block."""
        records = self._cutter.cut(self._decoded(block), first_line)
        self.lines = self._cutter.lines
        return self._batch(records)

    def finish(self, next_line: int) -> Batch:
        """Read what has been waiting for a closing quote."""
        return self._batch(self._cutter.cut("", next_line, is_last=True))

    @abstractmethod
    def _decoded(self, block: bytes) -> str: ...

    @abstractmethod
    def _batch(self, records: Records) -> Batch: ...


def _logged(text: str) -> str:
    return text.rstrip("\r\n").encode(errors="surrogateescape").decode(errors="replace")
