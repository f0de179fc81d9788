"""Finding a CSV file's header, and with it the separator and the place of each column."""

import csv
from collections.abc import Sequence

from msgspec import Struct

from tailrace.formats.decimal_marks import Mark
from tailrace.model.errors import DataError, suggest
from tailrace.model.records import Field

SEPARATORS = ",;\t|"

_LINES_SEARCHED = 50


class Header(Struct, frozen=True):
    cells: tuple[str, ...]
    separator: str = ","
    line: int = 1
    padded: bool = False  # A blank follows every separator.
    marks: tuple[Mark, ...] = ()  # Of each column, between semicolons.

    @property
    def names(self) -> list[str]:
        return [cell.strip() for cell in self.cells]

    def mark(self, place: int | None) -> Mark | None:
        """Return a column's decimal mark, or None if numbers are written as in SQL."""
        if self.separator != ";" or place is None:
            return None
        return self.marks[place] if place < len(self.marks) else "unknown"

    def count(self, names: Sequence[str]) -> int:
        """Return how many of these columns the header has."""
        return len({name.upper() for name in self.names} & {name.upper() for name in names})

    def place(self, field: Field) -> int | None:
        """Return the index of a field's cells, or None if it is optional and not there."""
        names = self.names
        places = [place for place, name in enumerate(names) if name == field.name] or [
            place for place, name in enumerate(names) if name.upper() == field.name.upper()
        ]
        if len(places) > 1:
            raise DataError(
                f"The header has column {field.name} {len(places)} times.",
                fix="Rename or remove all but one.",
            )
        if not places and not field.optional:
            raise DataError(
                f"The header has no column {field.name}.",
                fix=suggest(field.name, map(printable, names), "header's columns"),
            )
        return places[0] if places else None


def possible_headers(lines: Sequence[str], separators: str) -> list[Header]:
    candidates = []
    for number, line in enumerate(lines[:_LINES_SEARCHED], 1):
        hint = line.strip(' "\r')
        if hint.lower().startswith("sep=") and len(hint) == len("sep=;"):
            separators = hint[-1]
        elif line.strip(f"{SEPARATORS} \r"):
            candidates += [_as_header(line, separator, number) for separator in separators]
    return candidates


def find_header(lines: Sequence[str], names: Sequence[str], separators: str) -> Header | None:
    """Return the line that names most of these columns, so that a title above it does no harm."""
    candidates = possible_headers(lines, separators)
    best = max(candidates, key=lambda header: header.count(names), default=None)
    if best is None:
        return None
    # Among equals the widest wins: a title may be just the name of a column.
    score = best.count(names)
    equals = [header for header in candidates if header.count(names) == score]
    return max(equals, key=lambda header: sum(map(bool, header.names)))


def _as_header(line: str, separator: str, number: int) -> Header:
    line = line.rstrip("\r")
    padded = 0 < line.count(separator) == line.count(f"{separator} ")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=padded))
    except csv.Error:
        cells = line.split(separator)
    return Header(tuple(cells), separator, number, padded)


def printable(name: str) -> str:
    """Return a name from a file as a message may show it."""
    return name[:60] if name.isprintable() else ascii(name[:60])
