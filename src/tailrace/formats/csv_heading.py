"""The top of a CSV file, as its source's columns and properties say to read it."""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.formats.csv_header import Header, find_header, hinted_separator
from tailrace.formats.csv_lines import ALIGNED, is_padded, is_worded, split_aligned, split_line
from tailrace.formats.csv_records import RecordCutter
from tailrace.formats.decimal_marks import find_marks
from tailrace.model.errors import DataError
from tailrace.model.sources import FileOptions

_CUT_HEAD_CHARACTERS = 2**14


def read_heading(
    lines: Sequence[str], names: Sequence[str], separators: str, options: FileOptions
) -> Header | None:
    """Return how to read the records below these first lines, or None if no line names a column."""
    header = None
    if options.has_header is not False:
        header = _named_header(lines, names, options.separator or separators)
        if header is None and not options.separator:
            header = _named_header(lines, names, ALIGNED)
    if options.has_header is False or _is_bare(lines, names, header, options):
        header = _by_position(lines, names, separators, options)
    elif header is None:
        return None
    else:
        header = header.named(names, options)
    for line in lines[header.line : header.line + options.skip_lines]:
        if _is_record(line, header):
            break
        header = replace(header, line=header.line + 1)
    return _with_marks(header, lines) if header.separator == ";" else header


def _named_header(lines: Sequence[str], names: Sequence[str], separators: str) -> Header | None:
    header = find_header(lines, names, separators)
    if header is None or not names:
        return header
    # One word of a title is too little to go by.
    needed = min(2, len(names)) if header.separator == ALIGNED else 1
    return header if header.count(names) >= needed else None


def _is_bare(
    lines: Sequence[str], names: Sequence[str], header: Header | None, options: FileOptions
) -> bool:
    """Tell whether a DELIMITED source's file is like its topic: records, and no header."""
    if options.has_header or not options.topic_separator:
        return False
    if header and (is_worded(header.cells) or header.count(names) * 2 > len(names)):
        return False
    first = next((line for line in lines if line.strip()), "").rstrip("\r")
    cells = split_line(first, options.separator or options.topic_separator)
    return len(cells) == len(names) and not is_worded(cells)


def _by_position(
    lines: Sequence[str], names: Sequence[str], separators: str, options: FileOptions
) -> Header:
    hint = hinted_separator(lines[0])
    below = [line.rstrip("\r") for line in lines[bool(hint) + options.skip_lines :][:20]]
    first = next(filter(str.strip, below), "")
    separator = options.separator or hint or options.topic_separator
    if not separator:
        fitting = [each for each in separators if len(split_line(first, each)) == len(names)]
        if len(fitting) > 1 and len(names) > 1:
            cause = f"Its fields may be separated by {' or '.join(map(repr, fitting))}."
            raise DataError(cause, fix="Say which with FILE_DELIMITER.")
        separator = (fitting or separators)[0]
    padded = separator != ALIGNED and is_padded(first, separator)
    return Header((), tuple(names), separator, int(bool(hint)), padded, options=options)


def _is_record(line: str, header: Header) -> bool:
    """SKIP_LINES stops at such a line, so that a file with fewer of those lines loses nothing."""
    width, line = len(header.names), line.rstrip("\r")
    is_aligned = header.separator == ALIGNED
    cells = split_aligned(line, width) if is_aligned else split_line(line, header.separator)
    return not is_worded(cells) and (bool(header.cells) or len(cells) >= width)


def _with_marks(header: Header, lines: Sequence[str]) -> Header:
    # The last line may have been cut in the middle of a number.
    is_cut = sum(map(len, lines)) >= _CUT_HEAD_CHARACTERS
    below = "".join(f"{line.rstrip()}\n" for line in lines[header.line : -1 if is_cut else None])
    return replace(header, marks=find_marks(RecordCutter(header).cut(below, 1).columns))
