"""Rows as dicts, and results as tables. A library is imported only to make its table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import islice, repeat
from typing import Any

from tailrace.formats.frame_columns import arrow_type, pandas_column, polars_column
from tailrace.formats.writers import DELETED
from tailrace.model.errors import UsageError
from tailrace.model.python_values import builtin
from tailrace.model.sources import Column
from tailrace.model.types import BOOLEAN

_CHUNK_ROWS = 4096
_CACHED_ROWS = 512  # These stay in the processor's cache while each of their columns is read.

Row = dict[str, Any]


def to_rows(data: Any) -> Iterator[list[Row]]:
    """Yield the rows of one dict or an iterable of dicts, some thousands at a time."""
    if isinstance(data, Mapping):
        return iter([[data if isinstance(data, dict) else dict(data)]])
    if hasattr(type(data), "__dataclass_fields__") and not isinstance(data, Iterable):
        return iter([[builtin(data)]])
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise UsageError(
            f"Rows cannot be read from {type(data).__name__}.",
            fix="Give dicts or dataclasses, or a pandas, Polars or Arrow table.",
        )
    rows = iter(data)
    return iter(lambda: list(islice(rows, _CHUNK_ROWS)), [])


class Rows(list[Row]):
    """Result rows as dicts of SQL values, with the columns that give a table its types.

    In a table, TIMESTAMP, DATE and TIME are the library's own types; a TIMESTAMP is in UTC.
    """

    def __init__(self, rows: Iterable[Row] = (), columns: Sequence[Column] = ()) -> None:
        super().__init__(rows)
        self.columns = tuple(columns)

    def __str__(self) -> str:
        from tailrace.formats.display import as_text  # Few runs need it.

        return as_text(self, self.columns)

    def _repr_html_(self) -> str:
        """Jupyter shows this."""
        from tailrace.formats.display import as_html

        return as_html(self, self.columns)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """IPython shows this."""
        printer.text(str(self))

    def to_pandas(self) -> Any:
        pandas = _library("pandas")
        return pandas.DataFrame(
            {c.name: pandas_column(pandas, c.type, values) for c, values in self._by_column()}
        )

    def to_polars(self) -> Any:
        polars = _library("polars")
        return polars.DataFrame(
            [polars_column(polars, c.name, c.type, values) for c, values in self._by_column()]
        )

    def to_arrow(self) -> Any:
        arrow = _library("pyarrow")
        return arrow.table(
            {
                c.name: arrow.array(values, arrow_type(arrow, c.type))
                for c, values in self._by_column()
            }
        )

    def _by_column(self) -> Iterator[tuple[Column, list[Any]]]:
        names = dict.fromkeys([*(column.name for column in self.columns), DELETED])
        values: dict[str, list[Any]] = {name: [] for name in names}
        for start in range(0, len(self), _CACHED_ROWS):
            some = self[start : start + _CACHED_ROWS]
            for name, own in values.items():
                own += map(dict.get, some, repeat(name))
        columns = list(self.columns)
        if all(column.name != DELETED for column in columns) and set(values[DELETED]) - {None}:
            columns.append(Column(DELETED, BOOLEAN))
        return ((column, values[column.name]) for column in columns)


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(f"{name} is not installed.", fix=f"Run: pip install {name}") from None
