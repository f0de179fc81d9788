"""Tells an earlier result from other data in the same format, by the names of its columns.

A query that was edited still has some of its columns, spelled as before. Raw data has other names,
or the same ones in another letter case, since unquoted names are written in capitals.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from io import StringIO

from msgspec import Raw, json

from tailrace.connectors.file.sniffing import extension
from tailrace.model.errors import UsageError

_COLUMNS_SHOWN = 5


def check_columns(path: str, head: bytes, format_name: str, names: Sequence[str]) -> None:
    """`head` is the start of the file, which is in that format."""
    old = _names_in(path, head, format_name)
    folded = {name.upper() for name in names}
    is_respelled = any(it not in names and it.upper() in folded for it in old)
    if old and (is_respelled or set(old).isdisjoint(names)):
        shown = ", ".join(map(repr, old[:_COLUMNS_SHOWN])) + ", ..." * (len(old) > _COLUMNS_SHOWN)
        cause = f"{path} has the columns {shown}, which this query does not write."
        fix = "Write to another file, or remove this one first."
        raise UsageError(f"{cause} It is left as it is.", fix=fix)


def _names_in(path: str, head: bytes, format_name: str) -> list[str]:
    """Return nothing if the file was cut short before its names."""
    text = head.decode("utf-8-sig", errors="replace").lstrip()
    if format_name == "Parquet":
        from tailrace.formats.parquet import libraries

        with suppress(ValueError, OSError):
            return list(libraries()[1].read_schema(path).names)
        return []
    if format_name == "a text table":
        return [it.strip() for it in text.partition("\n")[0].split("|")]
    if format_name == "CSV":
        import csv

        separator = "\t" if extension(path) == ".tsv" else ","
        header = next(csv.reader(StringIO(text, newline=""), delimiter=separator), [])
        return header if "\n" in text else header[:-1]
    with suppress(ValueError):
        return list(
            json.decode(
                text.lstrip("[ \r\n").partition("\n")[0].rstrip(",]\r"), type=dict[str, Raw]
            )
        )
    # The first record is spread over lines, shares its line or is cut short. Take its first name.
    first = re.match(r'[\[\s]*\{\s*"([^"\\]*)"', text)
    return [first[1]] if first else []
