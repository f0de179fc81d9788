"""Finding a CSV file's header, and with it the separator and the place of each column."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tailrace.formats.csv_lines import ALIGNED, aligned_cells, is_padded, split_line
from tailrace.formats.decimal_marks import Mark
from tailrace.model.errors import DataError, suggest
from tailrace.model.records import Field
from tailrace.model.sources import NO_OPTIONS, FileOptions

SEPARATORS = ",;\t|"
MOST_COLUMNS = 2000

_LINES_SEARCHED = 50


class Header(Struct, frozen=True):
    """How a file's lines are cut, and what their cells are called."""

    cells: tuple[str, ...]  # As they are written. A file with no header has none.
    names: tuple[str, ...]  # Of each cell of a record. An empty name is a cell that is not read.
    separator: str = ","
    line: int = 1  # The last line above the records.
    padded: bool = False  # A blank follows every separator.
    marks: tuple[Mark, ...] = ()  # Of each column, between semicolons.
    options: FileOptions = NO_OPTIONS

    def mark(self, place: int | None) -> Mark | None:
        """Return a column's decimal mark, or None if numbers are written as in SQL."""
        if self.options.decimal_mark:
            return "comma" if self.options.decimal_mark == "," else "grouped"
        if self.separator != ";" or place is None:
            return None
        return self.marks[place] if place < len(self.marks) else "unknown"

    def count(self, names: Sequence[str]) -> int:
        """Return how many of these columns the header has."""
        own = [*self.names, *map(uncommented, self.names[:1])]
        return len({name.upper() for name in own} & {name.upper() for name in names})

    def named(self, columns: Sequence[str], options: FileOptions) -> "Header":
        """Give a cell whose name is empty or repeated its `distinct_names`, if that is a column."""
        wanted = {name.upper() for name in columns}
        written = {name.upper() for name in self.names}
        names = [""] * options.row_names + list(self.names)
        numbers = (re.fullmatch(r"COLUMN_(\d{1,4})", name) for name in wanted)
        width = min(max((int(found[1]) for found in numbers if found), default=0), MOST_COLUMNS)
        beyond = [""] * (width - len(names))
        for place, name in enumerate(distinct_names(names + beyond)):
            is_free = name.upper() not in written
            if name.upper() in wanted and is_free and not _is_column(names, place, wanted):
                names += [""] * (place + 1 - len(names))
                names[place] = name
        return replace(self, names=tuple(names), options=options)

    def place(self, field: Field) -> int | None:
        """Return the index of a field's cells, or None if it is optional and not there."""
        names = self.names
        places = [place for place, name in enumerate(names) if name == field.name] or [
            place
            for place, name in enumerate(names)
            if name.upper() == field.name.upper() and name not in field.taken
        ]
        if len(places) > 1:
            second = distinct_names(names)[places[1]]
            raise DataError(
                f"The header has column {field.name} {len(places)} times.",
                fix=f"Declare the others too, starting with {second}, or rename them in the file.",
            )
        if not places and not field.optional:
            check_utf8(names)
            raise DataError(
                f"The header has no column {field.name}.",
                fix=suggest(field.name, map(printable, distinct_names(names)), "header's columns"),
            )
        return places[0] if places else None


def _is_column(names: Sequence[str], place: int, wanted: set[str]) -> bool:
    """Tell whether a cell is the first with its name, and a column has that name."""
    return (
        place < len(names) and names[place].upper() in wanted and names.index(names[place]) == place
    )


def uncommented(name: str) -> str:
    """Return the first name of a header that is written as a comment, as in `#time`."""
    return name.removeprefix("#").strip() or name


def distinct_names(names: Sequence[str]) -> list[str]:
    """Name an unnamed third cell `column_3`, and the second cell that is called `v` `v_2`."""
    taken, seen, found = {name.upper() for name in names}, Counter[str](), []
    for place, written in enumerate(names, 1):
        name = base = (uncommented(written) if place == 1 else written) or f"column_{place}"
        seen[base] += 1
        while (seen[base] > 1 and name == base) or (name != written and name.upper() in taken):
            seen[base] = max(seen[base], 2) + (name != base)
            name = f"{base}_{seen[base]}"
        taken.add(name.upper())
        found.append(name)
    return found


def check_utf8(names: Sequence[str]) -> None:
    try:
        "".join(names).encode()
    except UnicodeEncodeError:
        raise DataError(
            "It is not UTF-8 text.",
            fix="Name its encoding in the stream, as in ENCODING='windows-1252', or save it as "
            "UTF-8. `tailrace infer` takes --encoding.",
        ) from None


def hinted_separator(line: str) -> str | None:
    """Return the separator that a spreadsheet's `sep=;` line names."""
    found = re.fullmatch(r'(?i) *"?sep=([^"\r])"?[,;\t ]*\r?', line)
    return found[1] if found else None


def possible_headers(
    lines: Sequence[str], separators: str, start: int = 0, stop: int = _LINES_SEARCHED
) -> Iterator[Header]:
    for number, line in enumerate(lines[start:stop], start + 1):
        if hint := hinted_separator(line):
            separators = hint
        elif line.strip(f"{SEPARATORS} \r"):
            for separator in separators:
                yield from headers_in(line.rstrip("\r"), separator, number)


def find_header(lines: Sequence[str], names: Sequence[str], separators: str) -> Header | None:
    """Return the line that names most of these columns, so that a title above it does no harm."""
    candidates = list(possible_headers(lines, separators))
    score = max((header.count(names) for header in candidates), default=0)
    if score < len(wanted := {name.upper() for name in names}):
        # Further down, only a line that holds more of the names is worth cutting into cells.
        for index in range(_LINES_SEARCHED, len(lines)):
            if sum(map(lines[index].upper().__contains__, wanted)) > score:
                candidates += (found := list(possible_headers(lines, separators, index, index + 1)))
                score = max([score, *(header.count(names) for header in found)])
    # Among equals the widest wins: a title may be just the name of a column.
    equals = [header for header in candidates if header.count(names) == score]
    uncommented_equals = [each for each in equals if not re.match(r"#\s*\w", each.names[0])]
    return max(uncommented_equals or equals, key=_filled_count, default=None)


def _filled_count(header: Header) -> int:
    return sum(map(bool, header.names))


def headers_in(line: str, separator: str, number: int) -> list[Header]:
    """Return the ways to read a line as a header."""
    padded = separator != ALIGNED and is_padded(line, separator)
    if separator == ALIGNED:
        ways = [aligned_cells(re.sub(r"^#\s", "", line), way) for way in (0, -1)]
    else:
        ways = [split_line(line, separator, padded=padded)]
    return [
        Header(tuple(cells), tuple(map(str.strip, cells)), separator, number, padded)
        for cells in ways
        if cells
    ]


def printable(name: str) -> str:
    """Return a name from a file as a message may show it."""
    return name[:60] if name.isprintable() else ascii(name[:60])
