"""From the table that was found in a text to column names and the properties that read it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from tailrace.formats.csv_header import check_utf8, distinct_names
from tailrace.formats.csv_lines import ALIGNED, is_moment, is_reading
from tailrace.formats.decimal_marks import WITH_COMMAS, WITH_POINTS, find_marks, is_local_number
from tailrace.formats.guessing.bodies import Body
from tailrace.formats.guessing.names import likeness
from tailrace.formats.guessing.tables import Table, guess_table
from tailrace.model.errors import DataError
from tailrace.model.sources import FileOptions

_MOST_FOOTER_LINES = 30


class GuessedLayout(Struct):
    names: list[str]  # Of the columns.
    options: FileOptions
    titles: Sequence[str] = ()  # The lines above the header.
    units: dict[str, str] = {}  # What stands below each column's name.
    doubts: list[str] = []


def guess_layout(lines: Sequence[str], separators: str, *, is_whole: bool) -> GuessedLayout:
    """`is_whole` says that the lines reach the end of the file, so that a footer is among them."""
    table = guess_table(lines, separators)
    if table is None:
        if not all(map(is_reading, filter(str.strip, lines))):
            raise DataError("It has no header.", fix="Add a first line that names the columns.")
        return GuessedLayout(["column_1"], FileOptions(has_header=False))
    header, body = table.header, table.body
    written = list(header.names) if header else []
    check_utf8(written)
    if body is None:
        pairs = zip(distinct_names(written), written, strict=True)
        return GuessedLayout([name for name, own in pairs if own], FileOptions())
    row_names = _has_row_names(written, body)
    written = [""] * row_names + written
    written += [""] * (body.width - len(written))
    every = distinct_names(written)[: body.width]
    records = [body.rows[n][: body.width] for n in body.records if n >= table.first]
    columns = list(zip(*records, strict=True))
    names = [
        name
        for name, own, cells in zip(every, written, columns, strict=False)
        if own or not (header and _is_filler(cells))
    ]
    top = header.line if header else 0
    grouped = _mark_beside_thousands(columns, table.separator)
    options = FileOptions(
        separator=table.separator if table.separator == ALIGNED or not header else None,
        has_header=None if header else False,
        row_names=row_names,
        skip_lines=table.first - top if any(map(any, body.rows[top : table.first])) else 0,
        skip_prefixes=_skipped_prefixes(lines[table.first :], body, is_whole),
        decimal_mark=grouped or (None if table.separator == ";" else _decimal_mark(columns)),
    )
    below = [row for row in body.rows[top : table.first] if header and len(row) == len(every)]
    units = dict(zip(every, map(" ".join, zip(*below, strict=True)), strict=False))
    titles = lines[: top - 1 if header else table.first]
    doubts = _doubts(table, options)
    if grouped:
        example = "1.449" if grouped == "," else "1,449"
        doubts.append(
            f"DECIMAL_MARK is set so that {example} is 1449, as the other numbers suggest."
        )
    return GuessedLayout(names, options, titles, units, doubts)


def _has_row_names(names: Sequence[str], body: Body) -> bool:
    """Tell whether the cell that the header lacks is the first of each record, and not the last."""
    is_padded = len(names) == body.width and not names[-1]  # As a spreadsheet saves it again.
    if not (is_padded or len(names) == body.width - 1) or not any(body.columns[-1]):
        return False
    for place in (place for place, name in enumerate(names) if likeness(name)):
        if place in body.timed or place + 1 in body.timed:
            return place not in body.timed
    first = [body.rows[n][0] for n in body.records]
    return not is_padded and len(set(first)) == len(first)


def _is_filler(cells: Sequence[str]) -> bool:
    """Tell whether a column is empty, or just numbers the rows."""
    if not all(cell.strip().isdecimal() and len(cell) < 9 for cell in cells):
        return not any(map(str.strip, cells))
    return all(int(after) - int(before) == 1 for before, after in pairwise(cells))


def _mark_beside_thousands(columns: Sequence[Sequence[str]], separator: str) -> str | None:
    """Return the decimal mark, if no fraction shows it but some column groups thousands."""
    if set(find_marks(columns)) != {"unknown"} or any(map(_has_fraction, columns)):
        return None
    mark, grouped = (",", WITH_POINTS) if separator == ";" else (".", WITH_COMMAS)
    return mark if any(_groups_thousands(cells, grouped) for cells in columns) else None


def _has_fraction(cells: Sequence[str]) -> bool:
    return any(re.fullmatch(r"\s*[-+]?[\d.,]*\d[.,]\d\d?\s*", cell) for cell in cells)


def _groups_thousands(cells: Sequence[str], grouped: re.Pattern[str]) -> bool:
    """1.240 beside 966 is no fraction: a writer that keeps that zero would write 966.000."""
    numbers = [cell.strip() for cell in cells if is_reading(cell)]
    large = list(filter(grouped.fullmatch, numbers))
    small = [text for text in numbers if re.fullmatch(r"[-+]?\d{1,3}", text)]
    if len(large) + len(small) < len(numbers):
        return False
    has_millions = any(len(re.findall("[.,]", text)) > 1 for text in large)
    return has_millions or (any(map(int, small)) and any(text[-1] == "0" for text in large))


def _decimal_mark(columns: Sequence[Sequence[str]]) -> str | None:
    """Return the mark, if some number has a comma and the others show what it means."""
    numeric = [cells for cells in columns if sum(map(is_reading, cells)) * 2 > len(cells)]
    local = [cells for cells in numeric if any(is_local_number(cell.strip()) for cell in cells)]
    if any(re.search(r",\d{3}\.\d", cell) for cells in local for cell in cells):
        return "."
    for evidence in (local, numeric) if local else ():
        if marks := set(find_marks(evidence)) - {"unknown"}:
            return None if len(marks) > 1 else "," if "comma" in marks else "."
    return None


def _skipped_prefixes(lines: Sequence[str], body: Body, is_whole: bool) -> tuple[str, ...]:
    """Return how the comments among the records start, and the lines of a footer."""
    starts = [line.lstrip(f' "{body.separator}').rstrip() for line in lines]
    end = len(lines)
    while is_whole and end > max(len(lines) - _MOST_FOOTER_LINES, 0):
        if body.is_record(lines[end - 1].rstrip("\r")):
            break
        end -= 1
    prefixes: dict[str, None] = {}
    if body.timed and any(
        line[:1] == "#" and not any(map(is_moment, body.cut(line))) for line in lines
    ):
        prefixes["#"] = None
    for line, start in zip(lines[end:], starts[end:], strict=True):
        cells = body.cut(line)
        prefix = re.split(r'[\d,;|"\t]|  ', start)[0][:24].strip()
        is_row = len(cells) == body.width and (
            not body.timed or any(is_moment(cells[n]) for n in body.timed)
        )
        is_new = prefix and prefix.isprintable() and not prefix.startswith(tuple(prefixes))
        if is_new and not is_row and not any(each.startswith(prefix) for each in starts[:end]):
            prefixes[prefix] = None
    return tuple(prefixes)


def _doubts(table: Table, options: FileOptions) -> list[str]:
    doubts = []
    if table.header is None:
        doubts.append("No header was found, so the columns are numbered. Rename them as you like.")
    elif not all(map(str.isalpha, table.header.names)) and any(map(is_reading, table.header.names)):
        doubts.append(
            f"Line {table.header.line} was taken for the header, though it holds a number."
        )
    if table.body and table.body.records[0] < table.first:
        line = table.body.records[0] + 1
        doubts.append(f"Line {line} looks like a record, but is above the header and is not read.")
    if options.row_names:
        doubts.append("The header is one name short. Each row's first cell is taken for its name.")
    if options.skip_lines:
        lines = f"{options.skip_lines} line{'s' * (options.skip_lines > 1)}"
        doubts.append(f"SKIP_LINES leaves out {lines} above the first record, as titles or units.")
    if options.skip_prefixes:
        doubts.append("SKIP_PREFIXES leaves out lines that were taken for comments or a footer.")
    return doubts
