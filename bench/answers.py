"""Whether two JSON Lines files hold the same rows: order and name case aside, doubles to 1e-9."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

TOLERANCE = 1e-9


def difference(expected_path: Path, actual_path: Path, totals_by: str | None = None) -> str | None:
    """Describe the first difference, if there is one.

    With `totals_by`, the actual rows are first added up for each value of that column. That is how
    a query whose windows go by the clock is checked.
    """
    expected, actual = _read(expected_path), _read(actual_path)
    if totals_by and set(expected.columns) <= set(actual.columns):
        actual = actual.select(expected.columns).group_by(totals_by).sum()
    if expected.height != actual.height:
        return f"{actual.height:,} rows, not {expected.height:,}"
    if set(expected.columns) != set(actual.columns):
        return f"the columns are {sorted(actual.columns)}, not {sorted(expected.columns)}"
    if expected.is_empty():
        return None
    # Doubles sort last, so that their rounding does not decide which rows are paired.
    names = sorted(expected.columns, key=lambda name: expected[name].dtype.is_float())
    expected, actual = expected.select(names).sort(names), actual.select(names).sort(names)
    for name in names:
        wrong = (~_agree(expected[name], actual[name])).arg_true()
        if len(wrong):
            return f"{actual.row(wrong[0], named=True)}, not {expected.row(wrong[0], named=True)}"
    return None


def _agree(expected: pl.Series, actual: pl.Series) -> pl.Series:
    if expected.dtype.is_float() and actual.dtype.is_numeric():
        close = actual.is_close(expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        return close.fill_null(expected.is_null() & actual.is_null())
    if expected.dtype.is_numeric() != actual.dtype.is_numeric():
        return expected.is_null() & actual.is_null()
    return expected.eq_missing(actual)


def _read(path: Path) -> pl.DataFrame:
    if not path.exists() or not path.stat().st_size:
        return pl.DataFrame()
    frame = pl.read_ndjson(path, infer_schema_length=None)
    return pl.DataFrame([leaf for column in frame for leaf in _leaves(column, column.name)])


def _leaves(column: pl.Series, name: str) -> Iterator[pl.Series]:
    if isinstance(column.dtype, pl.Struct):
        for member in column.struct.unnest():
            yield from _leaves(member, f"{name}.{member.name}")
    else:
        yield column.alias(name.lower())
