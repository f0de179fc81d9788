"""Reads the JSON Lines of an insert: names may be quoted, and a row must name some column."""

import re
from collections.abc import Sequence
from operator import attrgetter

from msgspec import DecodeError
from msgspec.structs import replace

from tailrace.formats.coercion import no_column_message, spellings
from tailrace.formats.json_lines import JsonReader
from tailrace.formats.json_values import parse_json
from tailrace.model.records import Batch, Field, Unreadable
from tailrace.server.names import Names

# A JSON string that starts with a backtick or a double quote, however that is escaped.
_QUOTED = re.compile(rb'"(?:`|\\"|\\u0060|\\u0022)')
_QUOTED_NAME = re.compile(rb'[{,]\s*%b(?:[^"\\]|\\.)*+"\s*:' % _QUOTED.pattern)


class RowReader:
    """A JSON Lines reader that accepts quoted names, and refuses rows that name no column."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._reader = JsonReader(fields)
        self._names = Names((field.name, field.type) for field in fields)
        self._columns = dict.fromkeys(field.name for field in fields if not field.optional)
        self._getters = [
            attrgetter(f"c{place}") for place, field in enumerate(fields) if not field.optional
        ]

    @property
    def lines(self) -> int:
        """The number of lines in the latest block."""
        return self._reader.lines

    def read(self, block: bytes, first_line: int) -> Batch:
        faults: list[Unreadable] = []
        if (b"`" in block or b"\\" in block) and _QUOTED.search(block):
            block = self._unquoted(block, first_line, faults)
        batch = self._without_empty_rows(self._reader.read(block, first_line), faults)
        if faults:
            faults = sorted([*batch.unreadable, *faults], key=attrgetter("line"))
            return replace(batch, unreadable=faults)
        return batch

    def _unquoted(self, block: bytes, first_line: int, faults: list[Unreadable]) -> bytes:
        """Remove the quotes from names. A bad line becomes blank, so line numbers stay right."""
        lines = block.split(b"\n")
        for index, line in enumerate(lines):
            if _QUOTED_NAME.search(line):
                try:
                    lines[index] = bytes(self._names.plain(line.removeprefix(b"\xef\xbb\xbf")))
                except (ValueError, DecodeError, RecursionError) as error:
                    message = f"{str(error).rstrip('.')}."
                    faults.append(Unreadable(first_line + index, message, text_of(line)))
                    lines[index] = b""
        return b"\n".join(lines)

    def _without_empty_rows(self, batch: Batch, faults: list[Unreadable]) -> Batch:
        rows = batch.rows
        # Most often some column has a value in every row, and one quick pass shows that.
        if not self._getters or any(None not in map(value, rows) for value in self._getters):
            return batch
        suspects: Sequence[int] = range(len(rows))
        for value in self._getters:
            suspects = [index for index in suspects if value(rows[index]) is None]
        empty = set()
        for index in suspects:
            line, text = batch.origin(index)
            if self._columns.keys().isdisjoint(spellings(parse_json((text or "{}").encode()))):
                empty.add(index)
                faults.append(Unreadable(line, no_column_message(self._columns), text or ""))
        if not empty:
            return batch
        kept = [index for index in range(len(rows)) if index not in empty]
        nulled = {place: batch.nulled[i] for place, i in enumerate(kept) if i in batch.nulled}
        return replace(
            batch,
            rows=[rows[i] for i in kept],
            origin=lambda i: batch.origin(kept[i]),
            nulled=nulled,
        )


def text_of(line: bytes) -> str:
    """Return a line as the log shows it. It is empty if the line is blank, and so no record."""
    return line.decode("utf-8-sig", "replace").strip()
