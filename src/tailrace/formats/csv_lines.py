"""One line of a table: its cells, and whether they look like readings or like words."""

import csv
import re
from collections.abc import Sequence

ALIGNED = " "  # As a separator, it stands for any run of blanks.

_DATE = r"\d{1,4}[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d{1,4}"
_QUOTED = r'"((?:[^"]|"")*)"(?!\S)'
# Ways to cut an aligned line: at every blank, but not within a date and time, or at wider gaps.
_ALIGNED_CELLS = (
    rf"{_QUOTED}|(\S+)",
    rf"{_QUOTED}|({_DATE} +\d\d?[:.]\d\d\S*(?: [AaPp][Mm]\b)?|\S+)",
    rf"{_QUOTED}|(\S+(?: \S+)*)",
)
_NUMBER = r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?"
_MOMENT = (
    r"(?:[A-Za-z]{3,9},? +){0,2}"  # A weekday or a month.
    rf"(?:{_DATE}|\d\d?:\d\d|\d\d?,? (?:[A-Za-z]{{3,9}} )?\d\d|\d{{8}}[T ]\d)[^,;|\t]{{0,30}}"
    r"(?:, ?\d[^,;|\t]*)?"
)


def split_line(line: str, separator: str, *, padded: bool = False) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=padded))
    except csv.Error:
        return line.split(separator)


def is_padded(line: str, separator: str) -> bool:
    """Tell whether a blank follows every separator."""
    return 0 < line.count(separator) == line.count(f"{separator} ")


def aligned_cells(line: str, way: int) -> list[str]:
    found = re.findall(_ALIGNED_CELLS[way], line)
    return [plain or quoted.replace('""', '"') for quoted, plain in found]


ALIGNED_WAYS = range(len(_ALIGNED_CELLS))


def split_aligned(line: str, width: int) -> list[str]:
    """Cut a line in the first way that gives so many cells, or else at every blank."""
    if '"' not in line and len(cells := line.split()) == width:
        return cells
    ways = (aligned_cells(line, way) for way in ALIGNED_WAYS)
    return next((cells for cells in ways if len(cells) == width), aligned_cells(line, 0))


def is_moment(cell: str) -> bool:
    return re.fullmatch(_MOMENT, cell.strip()) is not None


def is_reading(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a time."""
    return re.fullmatch(_NUMBER, cell.strip()) is not None or is_moment(cell)


def is_worded(cells: Sequence[str]) -> bool:
    """Tell a line of names or units from a record. A few of its cells may be numbers."""
    filled = [cell for cell in cells if cell.strip()]
    if any(map(is_moment, filled)) or any(map(is_reading, cells[:1])):
        return False
    return sum(map(is_reading, filled)) * 4 <= len(filled)
