"""A result as a table: as text for `print`, and as HTML for a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from tailrace.formats.table import cell_text, render
from tailrace.formats.writers import DELETED
from tailrace.model.sources import Column

_MOST_ROWS = 60  # Of more, the first and the last half of so many are shown.

_Rows = Sequence[Mapping[str, Any]]


def as_text(rows: _Rows, columns: Sequence[Column]) -> str:
    cells = [[*(row.get(c.name) for c in columns), row.get(DELETED)] for row in _shown(rows)]
    table = render([c.name for c in columns], cells, [c.type for c in columns])
    lines = table.splitlines() if columns else []
    if len(rows) > _MOST_ROWS:
        lines.insert(len(lines) - _MOST_ROWS // 2, "...")
    return "\n".join([*lines, _count(rows)])


def as_html(rows: _Rows, columns: Sequence[Column]) -> str:
    def line(tag: str, texts: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"

    def texts(row: Mapping[str, Any]) -> list[str]:
        marks = ["(deleted)"] if row.get(DELETED) else []
        return [cell_text(row.get(each.name), each.type) for each in columns] + marks

    body = [line("td", texts(row)) for row in _shown(rows)]
    if len(rows) > _MOST_ROWS:
        body.insert(_MOST_ROWS // 2, line("td", ["..."] * len(columns)))
    head = line("th", [each.name for each in columns])
    # The classes keep Jupyter from reading the text between two dollar signs as a formula.
    table = '<table class="tex2jax_ignore mathjax_ignore">'
    return (
        f"{table}<thead>{head}</thead><tbody>{''.join(body)}</tbody></table><p>{_count(rows)}</p>"
    )


def _shown(rows: _Rows) -> _Rows:
    half = _MOST_ROWS // 2
    return rows if len(rows) <= _MOST_ROWS else [*rows[:half], *rows[-half:]]


def _count(rows: _Rows) -> str:
    return "(1 row)" if len(rows) == 1 else f"({len(rows):,} rows)"
