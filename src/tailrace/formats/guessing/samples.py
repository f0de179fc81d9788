"""Sample records, with the type that each of their columns is given."""

from collections.abc import Callable, Iterator
from itertools import islice, zip_longest
from typing import Any

from msgspec import Struct

from tailrace.formats.cells import cell_reader
from tailrace.formats.coercion import coercer
from tailrace.formats.csv_header import MOST_COLUMNS, Header, check_utf8
from tailrace.formats.decimal_marks import Mark
from tailrace.formats.guessing.columns import fits, members, type_of_cells, type_of_values
from tailrace.formats.guessing.layouts import GuessedLayout
from tailrace.formats.guessing.marks import guess_marks
from tailrace.formats.json_values import shown
from tailrace.formats.missing import is_usual_mark
from tailrace.formats.non_finite import cleaned
from tailrace.model.errors import DataError
from tailrace.model.records import Field
from tailrace.model.sources import NO_OPTIONS, FileOptions
from tailrace.model.types import STRING, TIMESTAMP, SqlType, StructType
from tailrace.model.zone_names import REGIONS

# A record as its format gives it, or why it cannot be read.
Found = dict[str, Any] | str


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
    nested: list["Sample"] = []  # If the file is one JSON document: of each array of objects in it.


def of_typed(columns: dict[str, SqlType], records: Iterator[Found], count: int) -> Sample:
    objects, faults, is_whole = _first(records, count)
    return Sample(columns, _rows(objects, _reader(columns, ()), faults), faults, is_whole)


def of_objects(records: Iterator[Found], count: int) -> Sample:
    objects, faults, is_whole = _first(records, count)
    if len(found := members(objects)) > MOST_COLUMNS:
        fix = "Put names that are data inside an object of their own, which becomes a MAP."
        raise DataError(f"Its records have {len(found):,} different names.", fix=fix)
    check_utf8(list(found))
    marks = tuple(guess_marks(found.values()))
    columns = {name: type_of_values(values, marks=marks) for name, values in found.items()}
    return Sample(columns, _rows(objects, _reader(columns, marks), faults), faults, is_whole, marks)


def of_cells(layout: GuessedLayout, header: Header, records: Iterator[Found], count: int) -> Sample:
    objects, faults, is_whole = _first(records, count)
    by_name = {n: [each[n] for each in objects] for n in layout.names if n in header.names}
    marks = tuple(guess_marks(by_name.values()))
    columns, readers, doubts = {}, {}, layout.doubts
    for (name, cells), following in zip_longest(by_name.items(), list(by_name.values())[1:]):
        mark = header.mark(header.names.index(name))
        columns[name] = type_of_cells(cells, mark, marks)
        if columns[name] == TIMESTAMP and following and set(following) <= REGIONS.keys():
            columns[name] = STRING  # The next column has its zone, so the two are read as one text.
        readers[name] = cell_reader(Field(name, columns[name], null_values=marks), mark)
        if columns[name] == STRING and (why := _why_not_numbers(cells, mark)):
            doubts.append(f"{name} is a STRING, as {why}.")
    struct = StructType(tuple(columns.items()))
    rows = _rows(
        objects,
        lambda cells: cleaned({n: readers[n](cells[n]) for n in readers}, struct, "", []),
        faults,
    )
    titles = "\n".join(layout.titles)
    return Sample(
        columns, rows, faults, is_whole, marks, layout.options, doubts, titles, layout.units
    )


def _why_not_numbers(cells: list[str], mark: Mark | None) -> str | None:
    if type_of_cells(cells, "comma") != STRING:
        sign = "points" if mark else "commas"
        return f"its {sign} may or may not mean thousands. Make it a DOUBLE, and add DECIMAL_MARK"
    texts = [cell.strip() for cell in cells if not is_usual_mark(cell)]
    odd = [text for text in texts if not fits(float, [text.replace(",", ".") if mark else text])]
    if not 0 < len(odd) * 2 <= len(texts):
        return None
    return f"{shown(odd[0])} is not a number. If it marks a missing one, add it to NULL_VALUES"


def _first(records: Iterator[Found], count: int) -> tuple[list[dict[str, Any]], list[str], bool]:
    found = list(islice(records, count))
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
