"""pandas, Polars and Arrow tables in and out. A library is imported only to make its table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import islice
from typing import Any

from tailrace.formats.frame_columns import arrow_type, pandas_column, polars_type, typed_values
from tailrace.formats.writers import DELETED
from tailrace.model.errors import UsageError
from tailrace.model.python_values import builtin
from tailrace.model.sources import Column
from tailrace.model.types import BOOLEAN

_CHUNK_ROWS = 4096

Row = dict[str, Any]


def is_frame(data: Any) -> bool:
    """Tell a table, whose rows all have the same fields, from dicts."""
    return hasattr(data, "columns") or hasattr(data, "schema")


def to_rows(data: Any) -> Iterator[list[Row]]:
    """Yield the rows of one dict, an iterable of dicts, or a table, some thousands at a time."""
    if isinstance(data, Mapping):
        return iter([[data if isinstance(data, dict) else dict(data)]])
    if hasattr(type(data), "__dataclass_fields__") and not isinstance(data, Iterable):
        return iter([[builtin(data)]])
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if "pandas" in libraries and hasattr(data, "columns"):
        return _pandas_rows(data)
    if "polars" in libraries and hasattr(data, "collect"):
        data = data.collect()
    if "polars" in libraries and hasattr(data, "iter_slices"):
        return (part.to_dicts() for part in data.iter_slices(_CHUNK_ROWS))
    if "pyarrow" in libraries and hasattr(data, "schema"):
        return _arrow_rows([data] if hasattr(data, "num_rows") else data)
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise UsageError(
            f"Rows cannot be read from {type(data).__name__}.",
            fix="Give dicts or dataclasses, or a pandas, Polars or Arrow table.",
        )
    rows = iter(data)
    return iter(lambda: list(islice(rows, _CHUNK_ROWS)), [])


def _pandas_rows(frame: Any) -> Iterator[list[Row]]:
    # A named index is data, such as the time of a series; row numbers are not.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(level=levels)
    names = list(map(str, frame.columns))
    for start in range(0, len(frame), _CHUNK_ROWS):
        columns = [_pandas_values(c) for _, c in frame.iloc[start : start + _CHUNK_ROWS].items()]
        yield [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _pandas_values(column: Any) -> list[Any]:
    values: list[Any] = column.tolist()
    for index in column.isna().to_numpy().nonzero()[0].tolist():
        values[index] = None
    return values


def _arrow_rows(tables: Iterable[Any]) -> Iterator[list[Row]]:
    for table in tables:
        for start in range(0, table.num_rows, _CHUNK_ROWS):
            yield table.slice(start, _CHUNK_ROWS).to_pylist()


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
            [
                polars.Series(
                    c.name, typed_values(c.type, values, entries=True), polars_type(polars, c.type)
                )
                for c, values in self._by_column()
            ]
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
        columns = list(self.columns)
        if all(c.name != DELETED for c in columns) and any(DELETED in row for row in self):
            columns.append(Column(DELETED, BOOLEAN))
        return ((column, [row.get(column.name) for row in self]) for column in columns)


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UsageError(f"{name} is not installed.", fix=f"Run: pip install {name}") from None
