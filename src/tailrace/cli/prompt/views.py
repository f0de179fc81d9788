"""All that the shell prints. Control characters are escaped, so data cannot drive the terminal."""

import re
import sys
from collections.abc import Callable, Sequence
from threading import Event

from tailrace.cli.reports import printable, remark
from tailrace.formats.frames import Row
from tailrace.formats.json_values import to_json
from tailrace.formats.table import TableWriter, render
from tailrace.formats.writers import DELETED
from tailrace.model.sources import Column

_CONTROLS_LEFT_BY_JSON = re.compile("[\x7f-\x9f]")


class View:
    """Prints the answer to one statement. Rows may come from another thread."""

    def __init__(self, *, as_table: bool) -> None:
        self.number: int | None = None  # Set if the query runs in the background.
        self.has_begun = False  # It is a query, so it has an end to wait for.
        self.ended = Event()
        self.error: Exception | None = None
        self.on_stop: Callable[[], None] = lambda: None
        self.on_push: Callable[[], None] = lambda: None
        self._as_table = as_table
        self._is_push = False
        self._names: list[str] = []
        self._table: TableWriter | None = None
        self._count = 0

    def say(self, message: str) -> None:
        if self._as_table:
            remark(message)

    def listing(self, rows: Sequence[Row], names: Sequence[str]) -> None:
        table = [list(row.values()) for row in rows]
        self._write(render(names, table) if self._as_table else _json_lines(rows))

    def begin(self, columns: Sequence[Column], *, is_push: bool = False) -> None:
        self.has_begun, self._is_push = True, is_push
        self._names = [column.name for column in columns]
        if self._as_table and columns:
            self._table = TableWriter(columns, self._names, deletes=True)
        if is_push:
            self.on_push()

    def rows(self, rows: Sequence[Row]) -> None:
        if self.ended.is_set():
            return None
        self._count += len(rows)
        if (table := self._table) is None:
            return self._write(_json_lines(rows))
        made = [
            (table.deletion if DELETED in row else table.row)(*map(row.get, self._names))
            for row in rows
        ]
        return self._write(table.encode(made).decode())

    def lines(self, lines: Sequence[str]) -> None:
        """Show lines that a server has already formatted, as for PRINT."""
        if not self.ended.is_set():
            self._count += len(lines)
            self._write("".join(f"{printable(line)}\n" for line in lines))

    def end(self, error: Exception | None = None) -> None:
        if self.ended.is_set():
            return
        self.error = error
        try:
            if error and self.number:
                remark(f"[{self.number}] {error}")
            elif self.has_begun and not error:
                self._write(self._table.closing().decode() if self._table else "")
                state = "Ended after " if self._is_push else ""
                self.say(f"{self._label}{state}{self._count:,} row{'s' * (self._count != 1)}.")
        finally:
            self.ended.set()

    def stop(self) -> None:
        try:
            self.end()
        finally:
            self.on_stop()

    @property
    def _label(self) -> str:
        return f"[{self.number}] " if self.number and self._as_table else ""

    def _write(self, text: str) -> None:
        if label := self._label:
            text = "".join(f"{label}{line}\n" for line in text.split("\n")[:-1])
        sys.stdout.write(text)
        sys.stdout.flush()


def _json_lines(rows: Sequence[Row]) -> str:
    text = b"".join([to_json(row) + b"\n" for row in rows]).decode()
    return _CONTROLS_LEFT_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
