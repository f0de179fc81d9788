"""SQL types and values as those of pandas, Polars and Arrow. The library is passed in."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from tailrace.model import types
from tailrace.model.types import ArrayType, DecimalType, MapType, SqlType, StructType

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DECIMAL128_DIGITS = 38
_DECIMAL256_DIGITS = 76

# Those of pandas that have a NULL, so that a column's type does not depend on its values.
_PANDAS_TYPES: dict[SqlType, str] = {
    types.BOOLEAN: "boolean",
    types.INTEGER: "Int32",
    types.BIGINT: "Int64",
    types.DOUBLE: "float64",
    types.STRING: "string",
}


def pandas_column(pandas: Any, type_: SqlType, values: list[Any]) -> Any:
    if type_ == types.TIMESTAMP:
        return pandas.Series(values, dtype="Int64").astype("datetime64[ms]").dt.tz_localize("UTC")
    return pandas.Series(typed_values(type_, values), dtype=_PANDAS_TYPES.get(type_, object))


def polars_column(polars: Any, name: str, type_: SqlType, values: list[Any]) -> Any:
    if type_ == types.TIMESTAMP:
        return polars.Series(name, values, polars.Int64).cast(polars_type(polars, type_))
    return polars.Series(
        name, typed_values(type_, values, entries=True), polars_type(polars, type_)
    )


def arrow_type(arrow: Any, type_: SqlType) -> Any:
    match type_:
        case DecimalType(precision, scale) if precision <= _DECIMAL128_DIGITS:
            return arrow.decimal128(precision, scale)
        case DecimalType(precision, scale):
            return arrow.decimal256(min(precision, _DECIMAL256_DIGITS), scale)
        case ArrayType(item):
            return arrow.list_(arrow_type(arrow, item))
        case MapType(key, value):
            return arrow.map_(arrow_type(arrow, key), arrow_type(arrow, value))
        case StructType(fields):
            return arrow.struct([(name, arrow_type(arrow, field)) for name, field in fields])
    return {
        types.BOOLEAN: arrow.bool_(),
        types.INTEGER: arrow.int32(),
        types.BIGINT: arrow.int64(),
        types.DOUBLE: arrow.float64(),
        types.STRING: arrow.string(),
        types.BYTES: arrow.binary(),
        types.TIMESTAMP: arrow.timestamp("ms", "UTC"),
        types.DATE: arrow.date32(),
        types.TIME: arrow.time32("ms"),
    }.get(type_, arrow.null())


def polars_type(polars: Any, type_: SqlType) -> Any:
    match type_:
        case DecimalType(precision, scale):
            return polars.Decimal(min(precision, _DECIMAL128_DIGITS), scale)
        case ArrayType(item):
            return polars.List(polars_type(polars, item))
        case MapType(key, value):
            return polars_type(polars, ArrayType(StructType((("key", key), ("value", value)))))
        case StructType(fields):
            return polars.Struct({name: polars_type(polars, field) for name, field in fields})
    return {
        types.BOOLEAN: polars.Boolean,
        types.INTEGER: polars.Int32,
        types.BIGINT: polars.Int64,
        types.DOUBLE: polars.Float64,
        types.STRING: polars.String,
        types.BYTES: polars.Binary,
        types.TIMESTAMP: polars.Datetime("ms", "UTC"),
        types.DATE: polars.Date,
        types.TIME: polars.Time,
    }.get(type_, polars.Null)


def typed_values(type_: SqlType, values: list[Any], *, entries: bool = False) -> list[Any]:
    """Return values with times as Python's own, and maps as lists of entries if asked."""
    if type_ in (types.TIMESTAMP, types.DATE, types.TIME) or types.is_nested(type_):
        return [_typed(type_, value, entries) for value in values]
    return values


def _typed(type_: SqlType, value: Any, entries: bool) -> Any:
    if value is None:
        return None
    match type_:
        case ArrayType(item):
            return [_typed(item, each, entries) for each in value]
        case MapType(key, item):
            pairs = [(_typed(key, k, entries), _typed(item, v, entries)) for k, v in value.items()]
            return [{"key": k, "value": v} for k, v in pairs] if entries else dict(pairs)
        case StructType(fields):
            return {name: _typed(field, value[name], entries) for name, field in fields}
    return _moment(type_, value) if type_ in (types.TIMESTAMP, types.DATE, types.TIME) else value


def _moment(type_: SqlType, value: int) -> datetime | date | time:
    if type_ == types.DATE:
        return _EPOCH.date() + timedelta(days=value)
    moment = _EPOCH + timedelta(milliseconds=value)
    return moment.time() if type_ == types.TIME else moment
