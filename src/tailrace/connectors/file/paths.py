"""Files, globs and the standard streams as inputs and outputs."""

import os
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from tailrace.connectors.file.input_file import InputFile
from tailrace.connectors.file.output_file import OutputFile
from tailrace.connectors.file.sniffing import PARQUET_MARK, extension
from tailrace.formats.registry import writer_class
from tailrace.model.errors import DataError, UsageError
from tailrace.model.records import Field
from tailrace.model.sources import NO_OPTIONS, Column, FileOptions


def open_file(
    path: str,
    fields: Sequence[Field],
    column_names: Sequence[str],
    options: FileOptions = NO_OPTIONS,
    say: Callable[[str], None] = lambda warning: None,
) -> InputFile:
    """It is not kept open until it is read. `say` is given warnings."""
    if not is_parquet(path):
        return InputFile(path, fields, column_names, options, say)
    from tailrace.connectors.file.parquet_file import ParquetFile  # It imports pyarrow.

    return ParquetFile(path, fields, column_names, options, say)


def is_parquet(path: str) -> bool:
    if path == "-" or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(len(PARQUET_MARK)) == PARQUET_MARK
    except OSError:  # Reading it will say so.
        return False


def input_paths(location: str) -> list[str]:
    if location == "-":
        return [location]
    path = os.path.expanduser(location)
    if os.path.isdir(path):
        pattern = os.path.join(location, "*.jsonl")
        raise DataError(f"{location} is a directory.", fix=f"Name its files, as in '{pattern}'.")
    if not is_glob(path):
        return [path]
    from glob import glob

    paths = sorted(match for match in glob(path, recursive=True) if not os.path.isdir(match))
    if not paths:
        raise DataError(f"No file matches {location}.")
    return paths


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[") and not os.path.lexists(path)


def open_output(
    location: str,
    format: str | None,
    columns: Sequence[Column],
    deletion: Sequence[str] = (),
    *,
    deletes: bool = False,
) -> OutputFile:
    """Return an output. A file that is there stays as it is until the first write or close."""
    if format is None and location == "-" and os.isatty(1):
        format = "table"
    writer = writer_class(format, extension(location))(columns, deletion, deletes)
    return OutputFile(os.path.expanduser(location), writer)


def stamp_of(path: str) -> object:
    """Return a value that changes when a file's text or permissions do, or it comes or goes."""
    try:
        status = os.stat(path)
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_ctime_ns


def check_apart(location: str, others: Iterable[str]) -> None:
    """Refuse to write a file that is also used otherwise, under any name or as standard input."""
    taken = {_identity(each) for each in others if each != "-"}
    if os.path.isfile("/dev/stdin"):
        taken.add(_identity("/dev/stdin"))
    if location != "-" and _identity(location) in taken - {_identity(os.devnull)}:
        cause = f"{location} is written and also read, or written twice."
        raise UsageError(cause, fix="Write to another file.")


def _identity(location: str) -> object:
    """Return a value that all names of one file share, hard links too."""
    try:
        status = os.stat(path := os.path.expanduser(location))
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def matches(location: str, name: str) -> bool:
    """Say whether a file is, or would be, among those of an input's path or glob."""
    path, pattern = (os.path.abspath(os.path.expanduser(each)) for each in (location, name))
    is_below = "**" in name and fnmatchcase(path, pattern.replace("**/", "*"))
    return is_below or PurePath(path).match(pattern)
