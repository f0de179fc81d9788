"""A pandas, Polars or Arrow table as input. Its library is already imported by whoever made it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, Self

from tailrace.formats.parquet import without_nanoseconds


class Frame(ABC):
    """The few things that reading needs of a table, whichever library it is from."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def values(self, place: int) -> list[Any]:
        """Return a column as Python's values, with None for each that is missing."""

    @abstractmethod
    def epoch_ms(self, place: int) -> list[int | None] | None:
        """Return a column as milliseconds, or None if it does not hold timestamps."""

    @abstractmethod
    def arrow(self, place: int) -> Any:
        """Return a column as an Arrow array. Raises an ArrowException if it has mixed types."""

    def slice(self, start: int, count: int) -> Self:
        return type(self)(self.table.slice(start, count))

    def take(self, indexes: Sequence[int]) -> Self:
        return type(self)(self.table.take(indexes))

    def dicts(self, places: Sequence[int] | None = None) -> list[dict[str, Any]]:
        """Return the rows, with all columns or with some."""
        places = range(len(self.names)) if places is None else places
        names = [self.names[place] for place in places]
        rows = zip(*map(self.values, places), strict=True) if places else [()] * len(self)
        return [dict(zip(names, row, strict=True)) for row in rows]


class ArrowFrame(Frame):
    @property
    def names(self) -> list[str]:
        return list(self.table.schema.names)

    def values(self, place: int) -> list[Any]:
        column = self.arrow(place)
        if (coarser := without_nanoseconds(column.type)) != column.type:
            column = column.cast(coarser, safe=False)
        values: list[Any] = column.to_pylist()
        return values

    def epoch_ms(self, place: int) -> list[int | None] | None:
        arrow, column = import_module("pyarrow"), self.arrow(place)
        return as_epoch_ms(column).to_pylist() if arrow.types.is_timestamp(column.type) else None

    def arrow(self, place: int) -> Any:
        return self.table.column(place)


class PolarsFrame(Frame):
    @property
    def names(self) -> list[str]:
        return list(self.table.columns)

    def values(self, place: int) -> list[Any]:
        values: list[Any] = self.table.to_series(place).to_list()
        return values

    def epoch_ms(self, place: int) -> list[int | None] | None:
        column = self.table.to_series(place)
        is_timestamp = column.dtype == import_module("polars").Datetime
        return column.dt.epoch("ms").to_list() if is_timestamp else None

    def arrow(self, place: int) -> Any:
        return self.table.to_series(place).to_arrow()

    def take(self, indexes: Sequence[int]) -> Self:
        return type(self)(self.table[indexes])


class PandasFrame(Frame):
    @property
    def names(self) -> list[str]:
        return list(map(str, self.table.columns))

    def values(self, place: int) -> list[Any]:
        column = self.table.iloc[:, place]
        return _with_none(column.tolist(), column)

    def epoch_ms(self, place: int) -> list[int | None] | None:
        column = self.table.iloc[:, place]
        if not hasattr(column.array, "asi8") or column.dtype.kind != "M":
            return None
        return _with_none(column.array.as_unit("ms").asi8.tolist(), column)

    def arrow(self, place: int) -> Any:
        return import_module("pyarrow").array(self.table.iloc[:, place], from_pandas=True)

    def slice(self, start: int, count: int) -> Self:
        return type(self)(self.table.iloc[start : start + count])


def frames_of(data: Any) -> Iterator[Frame] | None:
    """Return the parts of a table, or None for anything that is not one."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if "pandas" in libraries and hasattr(data, "columns"):
        # A named index is data, such as the time of a series; row numbers are not.
        levels = [name for name in data.index.names if name is not None and name not in data]
        return iter([PandasFrame(data.reset_index(level=levels) if levels else data)])
    if "polars" in libraries and hasattr(data, "collect"):
        data = data.collect()
    if "polars" in libraries and hasattr(data, "iter_slices"):
        return iter([PolarsFrame(data)])
    if "pyarrow" in libraries and hasattr(data, "schema"):
        return map(ArrowFrame, [data] if hasattr(data, "num_rows") else data)
    return None


def as_epoch_ms(timestamps: Any) -> Any:
    arrow = import_module("pyarrow")
    return timestamps.cast(arrow.timestamp("ms"), safe=False).cast(arrow.int64())


def _with_none(values: list[Any], column: Any) -> list[Any]:
    for index in column.isna().to_numpy().nonzero()[0].tolist():
        values[index] = None
    return values
