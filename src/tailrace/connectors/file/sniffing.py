"""What kind of file this is, from its name and its first bytes, and whether it suits its source."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from tailrace.connectors.file.chunks import MOST_RECORD_BYTES
from tailrace.formats.absent import listed
from tailrace.formats.coercion import spellings
from tailrace.formats.json_values import parse_json, shown
from tailrace.formats.registry import suffixes_of
from tailrace.model.errors import DataError
from tailrace.model.sources import FileOptions

if TYPE_CHECKING:
    from tailrace.formats.csv_header import Header

    Layout = Literal["lines", "documents"] | Header

# A page follows the mark or, in a file with no rows, the footer. Both start with this byte.
PARQUET_MARK = b"PAR1\x15"

_JSON_EXTENSIONS = suffixes_of("JSON")
_CSV_EXTENSIONS = suffixes_of("DELIMITED")
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"Obj\x01": "an Avro file",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}


def extension(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]


def sniff(
    head: bytes, suffix: str, names: Sequence[str], options: FileOptions, *, is_all: bool
) -> "Layout | None":
    """Return the layout, or None if more than this head is needed and can be had."""
    _refuse_binary(head)
    whole_lines = head if is_all else head[: head.rfind(b"\n") + 1]
    lines = whole_lines.split(b"\n")
    if options.records_at or (suffix not in _CSV_EXTENSIONS and _spans_lines(head)):
        from tailrace.formats.json_documents import DocumentCutter

        records = DocumentCutter(MOST_RECORD_BYTES).cut(head).texts
        return "documents" if _suits(records, names, is_all) else None
    if not whole_lines.strip(b" \t\r\n[{"):
        return "lines" if is_all else None
    if suffix in _JSON_EXTENSIONS or (suffix not in _CSV_EXTENSIONS and _has_object(lines)):
        return "lines" if _suits(lines, names, is_all) else None
    return _find_header(lines, suffix, names, options, is_all)


def is_csv(head: bytes, suffix: str) -> bool:
    """Tell it without knowing any column."""
    _refuse_binary(head)
    is_json = suffix in _JSON_EXTENSIONS or _spans_lines(head) or _has_object(head.split(b"\n"))
    return suffix in _CSV_EXTENSIONS or not is_json


def separators_for(suffix: str) -> str:
    from tailrace.formats.csv_header import SEPARATORS

    return f"\t{SEPARATORS}" if suffix == ".tsv" else SEPARATORS


def _refuse_binary(head: bytes) -> None:
    if head.startswith(PARQUET_MARK):
        fix = "Give it by its name, with no gzip, to `tailrace run` without --data."
        raise DataError("It is a Parquet file, which is read from its end.", fix=fix)
    for mark, what in _FOREIGN.items():
        if head.startswith(mark) and not head[:100].isascii():
            raise DataError(f"It is {what}.", fix="Give it as CSV or JSON, plain or in gzip.")
    if b"\0" in head[:4] and head[:100].strip(b"\0").count(b"\0") > len(head[:100]) // 4:
        fix = "Name its encoding in the stream, as in ENCODING='utf-16-le', or save it as UTF-8."
        raise DataError("It is not UTF-8 text.", fix=fix)


def _spans_lines(head: bytes) -> bool:
    """Tell an array or a pretty-printed object from JSON Lines whose first line is broken."""
    text = head.lstrip()
    if text.startswith(b"["):
        return text[1:].lstrip().startswith((b"{", b"]", b"null"))
    first, _, rest = text.partition(b"\n")
    goes_on = first.rstrip().endswith((b"{", b"[", b",", b":"))
    return text.startswith(b"{") and goes_on and rest.lstrip()[:1] not in (b"{", b"")


def _has_object(lines: Sequence[bytes]) -> bool:
    return any(line.lstrip().startswith((b'{"', b"{ ", b"{}")) for line in lines[:10])


def _suits(records: Sequence[bytes], names: Sequence[str], is_all: bool) -> bool:
    """Tell whether reading may start: some record has a column, or none has any name."""
    found: dict[str, object] = {}
    for record in records:
        try:
            value = parse_json(record) if record.lstrip().startswith(b"{") else {}
        except ValueError:
            continue
        if not spellings(value).keys().isdisjoint(names):
            return True
        found.update(value)
    if found and names and is_all:
        is_nested = any(isinstance(each, list | dict) for each in found.values())
        hint = " If the records are in an array inside, name it with RECORDS_AT." * is_nested
        raise _mismatch("first records have", list(found), names, hint)
    return not (found and names)


def _find_header(
    lines: Sequence[bytes], suffix: str, names: Sequence[str], options: FileOptions, is_all: bool
) -> "Layout | None":
    from tailrace.formats.csv_header import check_utf8, possible_headers
    from tailrace.formats.csv_heading import read_heading
    from tailrace.formats.csv_lines import is_worded

    texts = [line.decode(errors="surrogateescape") for line in lines]
    if header := read_heading(texts, names, separators_for(suffix), options):
        # The last of the lines is still to come, so SKIP_LINES cannot have looked at it.
        return header if is_all or header.line < len(lines) else None
    if not is_all:
        return None
    widths = possible_headers(texts, options.separator or separators_for(suffix))
    header = max(widths, key=lambda each: sum(map(bool, each.names)), default=None)
    found = header.names if header else ()
    check_utf8(found)
    hint = "" if is_worded(found) else " If it has no header, add FILE_HEADER=FALSE."
    raise _mismatch("header has", found, names, hint)


def _mismatch(subject: str, found: Sequence[str], names: Sequence[str], hint: str) -> DataError:
    return DataError(
        f"Its {subject} {listed(list(map(shown, found)))}, but the columns are {listed(names)}.",
        fix="Check that this is the right file, and that it names its fields as the columns."
        + hint,
    )
