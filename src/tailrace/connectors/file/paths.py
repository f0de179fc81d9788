"""Files, globs and the standard streams as inputs and outputs."""

import os
from collections.abc import Sequence
from typing import Literal

from tailrace.connectors.file.input_file import InputFile
from tailrace.connectors.file.sink import Output
from tailrace.connectors.file.sniffing import PARQUET_MARK, extension
from tailrace.formats.registry import writer_class
from tailrace.model.errors import DataError
from tailrace.model.records import Field
from tailrace.model.sources import Column

__all__ = ["InputFile", "Output", "OutputFormat", "open_input", "open_output"]

OutputFormat = Literal["jsonl", "csv", "table"]


def open_input(
    location: str, fields: Sequence[Field], column_names: Sequence[str]
) -> list[InputFile]:
    """Return an input for each file, in the order of their names. None is kept open until read."""
    return [_kind_of(path)(path, fields, column_names) for path in input_paths(location)]


def _kind_of(path: str) -> type[InputFile]:
    if not is_parquet(path):
        return InputFile
    from tailrace.connectors.file.parquet_file import ParquetFile

    return ParquetFile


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
    if os.path.lexists(path) or not any(mark in path for mark in "*?["):
        return [path]
    from glob import glob

    paths = sorted(match for match in glob(path, recursive=True) if not os.path.isdir(match))
    if not paths:
        raise DataError(f"No file matches {location}.")
    return paths


def open_output(
    location: str,
    format: OutputFormat | None,
    columns: Sequence[Column],
    deletion: Sequence[str] = (),
    *,
    deletes: bool = False,
) -> Output:
    """Return an output. A file that is there stays as it is until the first write or close."""
    if format is None and location == "-" and os.isatty(1):
        format = "table"
    writer = writer_class(format, extension(location))(columns, deletion, deletes)
    return Output(os.path.expanduser(location), writer)
