"""Finding a CSV file's header when no column is known, by how well the lines below it fit."""

from collections.abc import Sequence

from tailrace.formats.csv_header import Header, possible_headers
from tailrace.formats.csv_records import RecordCutter
from tailrace.formats.guessing.columns import NUMBER

_LINES_TRIED = 100


def guess_header(lines: Sequence[str], separators: str) -> Header | None:
    """Of equals the first wins."""
    lines = [line.removesuffix("\r") for line in lines[:_LINES_TRIED]]

    def score(header: Header) -> tuple[bool, int, int]:
        below = "".join(f"{line}\n" for line in lines[header.line :])
        records = RecordCutter(header).cut(below, 1)
        names = list(filter(None, header.names))
        is_worded = not all(map(NUMBER.fullmatch, names))
        is_filled = len(names) > 1 and len(names) * 2 > len(header.cells)
        is_table = is_worded and is_filled and len(records.lines) >= len(records.unreadable)
        return is_table, len(records.lines), len(names)

    headers = possible_headers(lines, separators)
    return max((each for each in headers if any(each.names)), key=score, default=None)
