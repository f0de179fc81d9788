"""Sample records, with the type that each of their columns is given."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from typing import Any

from msgspec import Struct

from tailrace.formats.cells import cell_reader
from tailrace.formats.coercion import coercer
from tailrace.formats.csv_header import MOST_COLUMNS, Header, check_utf8
from tailrace.formats.decimal_marks import Mark
from tailrace.formats.guessing.clocks import are_half_days, are_zones
from tailrace.formats.guessing.columns import fits, members, type_of_cells, type_of_values
from tailrace.formats.guessing.layouts import GuessedLayout
from tailrace.formats.guessing.marks import guess_marks
from tailrace.formats.guessing.names import is_zone_name
from tailrace.formats.guessing.outliers import Found, outliers
from tailrace.formats.json_values import shown
from tailrace.formats.missing import is_usual_mark
from tailrace.formats.non_finite import cleaned
from tailrace.model.errors import DataError
from tailrace.model.records import Field
from tailrace.model.sources import NO_OPTIONS, FileOptions
from tailrace.model.types import STRING, TIMESTAMP, SqlType, StructType

FIRST_RECORDS = 10_000  # With no count given, these are all kept, and of the rest the outliers.

_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*( ?(?:[^\W\d]|[%°])[^\s\d]{0,7}\d?)")


class Sample(Struct):
    columns: dict[str, SqlType]
    rows: list[dict[str, Any]]  # Of SQL values.
    faults: list[str]
    is_whole: bool
    null_values: tuple[str, ...] = ()
    options: FileOptions = NO_OPTIONS
    doubts: list[str] = []
    titles: str = ""  # The text above the header.
    units: dict[str, str] = {}  # The text below each column's name.
    written: list[dict[str, Any]] = []  # The records as the file has them.
    nested: list["Sample"] = []  # If the file is one JSON document: of each array of objects in it.


def of_typed(columns: dict[str, SqlType], records: Iterator[Found], count: int) -> Sample:
    objects, faults, is_whole = _first(records, count)
    return Sample(columns, _rows(objects, _reader(columns, ()), faults), faults, is_whole)


def of_objects(records: Iterator[Found], count: int | None) -> Sample:
    objects, faults, is_whole = _first(records, count)
    if len(found := members(objects)) > MOST_COLUMNS:
        fix = "Put names that are data inside an object of their own, which becomes a MAP."
        raise DataError(f"Its records have {len(found):,} different names.", fix=fix)
    check_utf8(list(found))
    marks, doubts = guess_marks(found)
    columns = {name: type_of_values(values, marks=marks) for name, values in found.items()}
    _keep_split_times_as_text(columns, found)
    for name in (name for name in columns if columns[name] == STRING):
        if why := _about_units([str(value) for value in found[name] if value is not None]):
            doubts.append(f"{name} is a STRING, as {why}.")
    rows = _rows(objects, _reader(columns, marks), faults)
    return Sample(columns, rows, faults, is_whole, marks, doubts=doubts, written=objects)


def of_cells(
    layout: GuessedLayout, header: Header, records: Iterator[Found], count: int | None
) -> Sample:
    objects, faults, is_whole = _first(records, count)
    by_name = {n: [each[n] for each in objects] for n in layout.names if n in header.names}
    marks, mark_doubts = guess_marks(by_name)
    decimal_marks = {name: header.mark(header.names.index(name)) for name in by_name}
    columns = {n: type_of_cells(by_name[n], decimal_marks[n], marks) for n in by_name}
    _keep_split_times_as_text(columns, by_name)
    readers, doubts = {}, layout.doubts + mark_doubts
    for name, cells in by_name.items():
        mark = decimal_marks[name]
        readers[name] = cell_reader(Field(name, columns[name], null_values=marks), mark)
        if columns[name] == STRING and (
            why := _about_units(cells) or _why_not_numbers(cells, mark)
        ):
            doubts.append(f"{name} is a STRING, as {why}.")
    struct = StructType(tuple(columns.items()))
    rows = _rows(
        objects,
        lambda cells: cleaned({n: readers[n](cells[n]) for n in readers}, struct, "", []),
        faults,
    )
    titles = "\n".join(layout.titles)
    return Sample(
        columns,
        rows,
        faults,
        is_whole,
        marks,
        layout.options,
        doubts,
        titles,
        layout.units,
        objects,
    )


def _keep_split_times_as_text(columns: dict[str, SqlType], values: dict[str, list[Any]]) -> None:
    """A time whose zone, or whose AM or PM, is in another column is read with it as one text."""
    for name, following in zip_longest(columns, list(columns)[1:]):
        if columns[name] == TIMESTAMP and (
            any(are_zones(values[n]) for n in columns if n == following or is_zone_name(n))
            or any(are_half_days(values[n]) for n in columns if columns[n] == STRING)
        ):
            columns[name] = STRING


def _about_units(cells: list[str]) -> str | None:
    texts = [cell.strip() for cell in cells if not is_usual_mark(cell)]
    found = list(filter(None, map(_WITH_UNIT.fullmatch, texts)))
    if len(found) * 2 <= len(texts):
        return None
    if len(units := sorted({each[1] for each in found})) > 1:
        return f"its numbers have several units, such as {units[0].strip()} and {units[1].strip()}"
    if not units[0].isprintable() or "'" in units[0]:
        return "its numbers have a unit"
    number = f"REPLACE(column, '{units[0]}', '')"
    if any(re.search(r"\d,\d\d?(?!\d)", text) for text in texts):
        number = f"REPLACE({number}, ',', '.')"
    return f"its numbers have a unit. Read them with CAST({number} AS DOUBLE)"


def _why_not_numbers(cells: list[str], mark: Mark | None) -> str | None:
    if type_of_cells(cells, "comma") != STRING:
        sign = "points" if mark else "commas"
        return f"its {sign} may or may not mean thousands. Make it a DOUBLE, and add DECIMAL_MARK"
    texts = [cell.strip() for cell in cells if not is_usual_mark(cell)]
    odd = [text for text in texts if not fits(float, [text.replace(",", ".") if mark else text])]
    if not 0 < len(odd) * 2 <= len(texts):
        return None
    return f"{shown(odd[0])} is not a number. If it marks a missing one, add it to NULL_VALUES"


def _first(
    records: Iterator[Found], count: int | None
) -> tuple[list[dict[str, Any]], list[str], bool]:
    found = list(islice(records, count or FIRST_RECORDS))
    if count is None:
        found += list(outliers(found, records))
    objects = [each for each in found if isinstance(each, dict)]
    return objects, [each for each in found if isinstance(each, str)], next(records, None) is None


def _reader(columns: dict[str, SqlType], marks: tuple[str, ...]) -> Callable[[Any], Any]:
    struct = StructType(tuple(columns.items()))
    coerce = coercer(struct, marks=marks)
    return lambda record: cleaned(coerce(record), struct, "", [])


def _rows(objects: list[Any], read: Callable[[Any], Any], faults: list[str]) -> list[Any]:
    rows = []
    for each in objects:
        try:
            rows.append(read(each))
        except ValueError as error:
            faults.append(str(error))
    return rows
