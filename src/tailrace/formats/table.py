"""Rows as a table for a terminal, written as they come.

Widths are taken from the first rows. A later value that is wider is never cut: its column grows.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from unicodedata import category, east_asian_width

from tailrace.formats.json_values import to_json
from tailrace.formats.writers import DELETED, Writer
from tailrace.model import types
from tailrace.model.sources import Column
from tailrace.model.types import SqlType
from tailrace.model.windows import DAY_MS

_TIME_NAMES = ("WINDOWSTART", "WINDOWEND", "ROWTIME")
_EPOCH = datetime(1970, 1, 1)
_WIDEST_PADDING = 60  # One long value should not push every other row off the screen.


def render(
    names: Sequence[str], rows: Sequence[Sequence[Any]], kinds: Sequence[SqlType] = ()
) -> str:
    """Return a whole table; each of its lines ends with a line break."""
    return _Grid(names, kinds or [None] * len(names), widest=None).lines(rows)


class TableWriter(Writer):
    format_name = "a text table"
    splittable = False

    def __init__(self, columns: Sequence[Column], deletion: Sequence[str], deletes: bool) -> None:
        super().__init__(columns, deletion, deletes)
        self._grid = _Grid(self._names, [column.type for column in columns], _WIDEST_PADDING)

    def encode(self, rows: Sequence[Any]) -> bytes:
        return self._grid.lines(self._cells(rows)).encode() if rows else b""

    def closing(self) -> bytes:
        return self._grid.lines([]).encode()


class _Grid:
    def __init__(
        self, names: Sequence[str], kinds: Sequence[SqlType | None], widest: int | None
    ) -> None:
        self._names = [_escaped(name) for name in names]
        self._kinds = [
            types.TIMESTAMP if name in _TIME_NAMES and kind in (None, types.BIGINT) else kind
            for name, kind in zip(names, kinds, strict=True)
        ]
        self._widths = list(map(_width, self._names))
        self._widest = widest
        self._to_the_right: list[bool] | None = None  # None until the heading is out.

    def lines(self, rows: Sequence[Sequence[Any]]) -> str:
        """A row with one value too many is marked as a deletion if that value is true."""
        texts = [list(map(cell_text, row, self._kinds)) for row in rows]
        for place, column in enumerate(zip(*texts, strict=True)):
            needed = max(map(_width, column))
            self._widths[place] = max(self._widths[place], min(needed, self._widest or needed))
        lines = self._heading(rows) if self._to_the_right is None else []
        for row, cells in zip(rows, texts, strict=True):
            mark = f"  ({DELETED[1:]})" if any(row[len(cells) :]) else ""
            lines.append(self._line(cells) + mark)
        return "".join(f"{line}\n" for line in lines)

    def _heading(self, rows: Sequence[Sequence[Any]]) -> list[str]:
        self._to_the_right = [
            types.is_numeric(kind) if kind else any(_is_number(row[place]) for row in rows)
            for place, kind in enumerate(self._kinds)
        ]
        return [self._line(self._names), "-+-".join("-" * width for width in self._widths)]

    def _line(self, cells: Sequence[str]) -> str:
        padded = []
        for cell, width, right in zip(cells, self._widths, self._to_the_right or (), strict=True):
            padding = " " * (width - _width(cell))
            padded.append(padding + cell if right else cell + padding)
        return " | ".join(padded).rstrip()


def _is_number(value: Any) -> bool:
    return type(value) in (int, float, Decimal)


def cell_text(value: Any, kind: SqlType | None) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return _escaped(value)
    if kind in (types.TIMESTAMP, types.DATE, types.TIME) and isinstance(value, int):
        return _moment_text(value, kind)
    return _escaped(to_json(value).decode().strip('"'))


def _moment_text(value: int, kind: SqlType | None) -> str:
    try:
        moment = _EPOCH + timedelta(milliseconds=value * DAY_MS if kind == types.DATE else value)
    except OverflowError:
        return str(value)
    text = moment.isoformat(" ", "milliseconds").removesuffix(".000")
    day, _, clock = text.partition(" ")
    return day if kind == types.DATE else clock if kind == types.TIME else text


def _escaped(text: str) -> str:
    """Spell out control characters, so that data cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if category(c) in ("Mn", "Me") else 2 if east_asian_width(c) in "WF" else 1 for c in text
    )
