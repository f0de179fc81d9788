"""Which files may be written, so that a slip in a path destroys nothing.

A name must not promise a format that is not the one written, as `app.sqlite` does. A file that is
already there must be empty, or start as a file of the format being written does. The start is
enough, and it may break off anywhere, because a run that was killed leaves such a file.
"""

import os
import re
from collections.abc import Callable, Sequence
from io import StringIO

from msgspec import Raw, json

from tailrace.connectors.file.old_columns import check_columns
from tailrace.connectors.file.sniffing import PARQUET_MARK, extension
from tailrace.model.errors import UsageError

_HEAD_BYTES = 64 * 2**10

_FOREIGN_SUFFIXES = {
    "a database": ".sqlite .sqlite3 .db .db3 .s3db .duckdb .ddb .mdb .accdb .dbf",
    "a database's own file": ".db-wal .db-shm .db-journal .sqlite-wal .sqlite-shm .wal .lock",
    "a spreadsheet": ".xlsx .xlsm .xlsb .xls .ods",
    "a binary format": (
        ".avro .orc .arrow .arrows .feather .ipc .pq .parq .h5 .hdf5 .nc .mat .npy .npz .pkl"
        " .pickle .msgpack .cbor .bson .pb .rds .dta .sav"
    ),
    "an archive or a compression other than gzip": (
        ".zip .tar .tgz .7z .rar .zst .zstd .xz .lzma .bz2 .lz4 .br .snappy"
    ),
    "a document or an image": ".pdf .doc .docx .odt .rtf .pptx .png .jpg .jpeg .gif .svg",
    "markup or settings": ".xml .html .htm .yaml .yml .toml .ini .properties .pem",
    "a program": ".sql .py .sh .js .ipynb",
}


def is_file(path: str) -> bool:
    """Tell a file, which need not exist yet, from a pipe, a device or a standard stream."""
    if path == "-" or os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return False
    return os.path.isfile(path) or not os.path.exists(path)


def check_suffix(path: str, format_name: str) -> None:
    suffix = extension(path)
    named = next((k for k, known in _FOREIGN_SUFFIXES.items() if suffix in known.split()), None)
    if named:
        fix = "End its name in .jsonl, .json, .csv, .tsv or .parquet."
        if named == "a database":
            fix = f"Write sqlite:///{path}?table=NAME for SQLite. For a file: {fix}"
        cause = f"{path} is named as {named}, and tailrace does not write {suffix} files."
        raise UsageError(cause, fix=fix)
    if suffix == ".parquet" and format_name != "Parquet":
        cause = f"{path} is named as Parquet, but would get {format_name}."
        raise UsageError(cause, fix="Give it another name.")


def check_content(path: str, format_name: str, column_names: Sequence[str] = ()) -> None:
    """Raises UsageError if the file holds something else, and OSError if it is unreadable."""
    if not (is_file(path) and os.path.exists(path)):
        return
    with open(path, "rb") as file:
        head: bytes | None = file.read(_HEAD_BYTES)
    is_gzip = path.lower().endswith(".gz")
    if head and is_gzip:
        head = _unzipped(head)
    if head is None or (head and not _RECOGNISERS[format_name](head, path, column_names)):
        wanted = f"{format_name} in gzip" if is_gzip else format_name
        cause = f"{path} exists and does not hold {wanted}, so it is left as it is."
        raise UsageError(cause, fix="Write to another file, or remove this one first.")
    if head and column_names:
        check_columns(path, head, format_name, column_names)


def _unzipped(head: bytes) -> bytes | None:
    import zlib

    text = b""
    try:
        while head and len(text) < _HEAD_BYTES:  # Each write of a durable output is one member.
            member = zlib.decompressobj(wbits=31)
            text += member.decompress(head, _HEAD_BYTES)
            head = member.unused_data
    except zlib.error:
        return None
    return text


def _is_json_lines(head: bytes, *_: object) -> bool:
    line, is_whole, _rest = head.lstrip().partition(b"\n")
    if not is_whole:
        return not line or line.startswith(b'{"')
    try:
        json.decode(line, type=dict[str, Raw])
    except ValueError:
        return False
    return True


def _is_log(head: bytes, *_: object) -> bool:
    return re.match(rb'\{"reason":"\w+","topic":', head) is not None


def _is_history(head: bytes, *_: object) -> bool:
    """prompt_toolkit writes a comment with the time, and then each line after a plus sign."""
    return re.match(rb"\s*(#.*\n)?\+", head) is not None


def _is_json_array(head: bytes, *_: object) -> bool:
    return re.match(rb"\s*\[\s*(\{|\]\s*\Z|\Z)", head) is not None


def _is_parquet(head: bytes, *_: object) -> bool:
    return PARQUET_MARK.startswith(head[: len(PARQUET_MARK)])


def _is_table(head: bytes, path: str, names: Sequence[str]) -> bool:
    """A heading above a line of dashes. With one column, so is many a document's title."""
    heading, ruler, *_ = [*head.decode(errors="replace").split("\n"), ""]
    is_ruled = re.fullmatch(r"-+(\+-+)*", ruler) is not None
    return is_ruled and ("+" in ruler or [heading.strip()] == list(names))


def _is_csv(head: bytes, path: str, names: Sequence[str]) -> bool:
    """Any text is CSV of one column, so that counts only under a name that says CSV."""
    import csv

    if re.search(rb"[\0-\x08\x0e-\x1f]", head.partition(b"\n")[0]):
        return False
    text = StringIO(head.decode("utf-8-sig", errors="replace"), newline="")
    separator = "\t" if extension(path) == ".tsv" else ","
    rows = [row for row in csv.reader(text, delimiter=separator) if row]
    if not rows or rows[0][: len(names)] == list(names):
        return True
    if b"\0" in head or re.match(rb"\s*[\[{<]", head):
        return False
    whole_rows = rows if head.endswith(b"\n") and len(head) < _HEAD_BYTES else rows[:-1]
    is_even = all(len(row) == len(rows[0]) for row in whole_rows)
    return is_even and (extension(path) in (".csv", ".tsv") or min(len(rows), len(rows[0])) > 1)


_RECOGNISERS: dict[str, Callable[[bytes, str, Sequence[str]], bool]] = {
    "JSON Lines": _is_json_lines,
    "a JSON array": _is_json_array,
    "CSV": _is_csv,
    "Parquet": _is_parquet,
    "a text table": _is_table,
    "a log of skipped records": _is_log,
    "a shell's history": _is_history,
}
