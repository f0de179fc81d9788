"""Finding the table in a text when no column is known: its separator, header and first record.

The records are found first, as the many lines of one width that hold readings. The header is the
best of the worded lines just above them, and what lies between the two is units.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from tailrace.formats.csv_header import Header, headers_in, hinted_separator, possible_headers
from tailrace.formats.csv_lines import (
    ALIGNED,
    ALIGNED_WAYS,
    is_moment,
    is_reading,
    is_worded,
)
from tailrace.formats.csv_records import RecordCutter
from tailrace.formats.guessing.bodies import Body
from tailrace.formats.guessing.names import likeness
from tailrace.formats.missing import is_usual_mark

_LINES_TRIED = 1000
_CHARACTERS_TRIED = 2**17
_HEADING_LINES = 12  # How far above the first record a header may be.
_MOST_WORDS_IN_NAME = 6  # Of the first column. With more, the line is prose.
_MOST_RECORDS_IN_TITLE = 2
_TEXT_LINES_TRIED = 100


class Table(Struct, frozen=True):
    separator: str
    header: Header | None
    first: int  # The index of the first line below the header and its units.
    body: Body | None = None  # None if no line holds a reading.


def guess_table(lines: Sequence[str], separators: str) -> Table | None:
    sizes = accumulate(map(len, lines[:_LINES_TRIED]))
    count = max(sum(size <= _CHARACTERS_TRIED for size in sizes), _HEADING_LINES)
    lines = [line.removesuffix("\r") for line in lines[:count]]
    hint = next(filter(None, map(hinted_separator, lines[:_HEADING_LINES])), None)
    tables = [_table(body) for body in _bodies(lines, hint or separators + ALIGNED)]
    best = max(tables, key=_merit, default=None)
    plain = _text_table(lines, hint or separators)
    if best is None or (
        plain and best.separator == ALIGNED and not best.header and _is_wide(plain)
    ):
        return plain
    return plain if plain and not _is_dense(best) and (_is_wide(plain) or not best.header) else best


def _bodies(lines: Sequence[str], separators: str) -> Iterator[Body]:
    for separator in dict.fromkeys(separators):
        for way in ALIGNED_WAYS if separator == ALIGNED else [0]:
            if any(separator in line for line in lines):
                body = Body(lines, separator, way)
                if body.width > 1 and body.records:
                    yield body


def _is_wide(table: Table) -> bool:
    return table.header is not None and len(table.header.names) > 1


def _is_dense(table: Table) -> bool:
    """Tell whether most lines from the first record on are records, but for a short footer."""
    assert table.body is not None
    below = table.body.lines[table.first : table.body.records[-1] + 1]
    return len(table.body.records) * 2 > sum(line.strip()[:1] not in "#" for line in below)


def _merit(table: Table) -> tuple[int, ...]:
    body = table.body
    assert body is not None
    cells = [cell for row in (body.rows[n] for n in body.records[:50]) for cell in row]
    others = set(";\t|,") - {table.separator}
    # With the wrong separator, the right one is left inside the cells.
    is_clean = all(is_reading(cell) or others.isdisjoint(cell) for cell in cells)
    is_exact = table.header is not None and len(table.header.names) >= body.width
    is_spaced = table.separator == ALIGNED
    is_sure = is_exact and (is_clean or not is_spaced)
    return (
        _is_dense(table),
        is_sure,
        is_clean,
        table.header is not None,
        not is_spaced,
        len(body.records),
    )


def _text_table(lines: Sequence[str], separators: str) -> Table | None:
    """Find a header by how well the lines below it fit, whatever they hold. The first wins."""

    def merit(header: Header) -> tuple[bool, int, int]:
        below = "".join(f"{line}\n" for line in lines[header.line : _TEXT_LINES_TRIED])
        records = RecordCutter(header).cut(below, 1)
        names = list(filter(None, header.names))
        is_filled = len(names) > 1 and len(names) * 2 > len(header.cells)
        return (
            is_filled and len(records.lines) >= len(records.unreadable),
            len(records.lines),
            len(names),
        )

    headers = [each for each in possible_headers(lines, separators) if any(each.names)]
    header = max(headers, key=merit, default=None)
    if header is None or not is_worded(header.names):
        return None
    return Table(header.separator, header, header.line)


def _table(body: Body) -> Table:
    """Take the first records that have a header above them."""
    for count, first in enumerate(body.records[: _MOST_RECORDS_IN_TITLE + 1]):
        start = body.records[count - 1] + 1 if count else 0
        if count * 2 <= len(body.records) and (found := _headers(body, start, first)):
            header = max(found, key=lambda each: _header_merit(body, each, first))
            units = (n for n in range(header.line, first) if not _is_units(body, n))
            return Table(body.separator, header, next(units, first), body)
    return Table(body.separator, None, body.records[0], body)


def _headers(body: Body, start: int, stop: int) -> list[Header]:
    above = [n for n in range(start, stop) if any(map(str.strip, body.rows[n]))]
    found = (
        header
        for n in above[-_HEADING_LINES:]
        if not hinted_separator(body.lines[n])
        for header in headers_in(body.lines[n], body.separator, n + 1)
    )
    return [header for header in found if _fits(body, header)]


def _fits(body: Body, header: Header) -> bool:
    filled = [name for name in header.names if name]
    used = len(body.used)
    if (
        len(filled) < max(used / 2, 1)
        or any(header.names[body.width :])
        or any(map(is_moment, filled))
    ):
        return False
    if sum(map(is_reading, filled)) * 2 > len(filled) and not likeness(filled[0]):
        return False
    if is_reading(filled[0].split()[0]) and body.separator == ALIGNED:
        return False
    return len(header.names) >= min(used, max(body.width - 1, 2))


def _is_units(body: Body, index: int) -> bool:
    """A line with no word where readings belong is a record that lacks its readings."""
    cells = body.rows[index]
    if not any(cells) or len(cells) != body.width or body.lines[index][:1] == "#":
        return is_worded(cells)
    is_empty = all(
        is_usual_mark(cells[n]) and cells[n].strip(" -") == cells[n] for n in body.numeric
    )
    return is_worded(cells) and not is_empty


def _header_merit(body: Body, header: Header, first: int) -> tuple[int, ...]:
    names = header.names
    unnamed = [n for n in body.used if n >= len(names) or not names[n]]
    return (
        len(unnamed) <= 1,
        len(names[0].split()) <= _MOST_WORDS_IN_NAME,
        not names[0].startswith("#") or names[0] == "#",
        all(is_worded(body.rows[n]) for n in range(header.line, first)),
        len(names) >= body.width,
        any(likeness(names[n]) for n in body.timed if n < len(names)),
        len({name for name in names if name and not is_reading(name)}) * 2 > body.width,
        not any(map(is_reading, names)),
        sum(map(bool, names)),
    )
