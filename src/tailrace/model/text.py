"""Values as text, the way Java writes them, since that is what ksqlDB's users get."""

from binascii import b2a_base64
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from math import isfinite
from typing import Any

from tailrace.model.types import (
    BOOLEAN,
    BYTES,
    DATE,
    DOUBLE,
    TIME,
    TIMESTAMP,
    ArrayType,
    DecimalType,
    MapType,
    SqlType,
    StructType,
)
from tailrace.model.windows import DAY_MS

_EPOCH_ORDINAL = 719_163
_DAYS_IN_400_YEARS = 146_097
_NOT_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}


def to_text(value: Any, type_: SqlType) -> str:
    """Return what CAST to STRING gives; for NULL, the `null` that stands inside an array."""
    return "null" if value is None else text_writer(type_)(value)


def text_writer(type_: SqlType) -> Callable[[Any], str]:
    """Return the function that writes this type's values, NULL aside."""
    match type_:
        case DecimalType():
            return decimal_text
        case ArrayType(item=item):
            return lambda items: f"[{', '.join(to_text(part, item) for part in items)}]"
        case MapType() as map_type:
            return lambda entries: _map_text(entries, map_type)
        case StructType() as struct_type:
            return lambda fields: _struct_text(fields, struct_type)
    return _WRITERS.get(type_, str)


def double_text(number: float) -> str:
    """Return the shortest digits that read back: `0.001` to `9999999.0`, else like `1.0E7`."""
    if 1e-3 <= abs(number) < 1e7 or number == 0:
        return repr(number)
    if not isfinite(number):
        return _NOT_FINITE[repr(number)]
    digits = repr(abs(number)).partition("e")[0].replace(".", "").strip("0")
    if len(digits) == 1:
        # Java writes two digits at least, and the nearest two: 4.9E-324, not 5.0E-324.
        mantissa, _, exponent = f"{number:.1e}".partition("e")
        return f"{mantissa}E{int(exponent)}"
    sign = "-" if number < 0 else ""
    return f"{sign}{digits[0]}.{digits[1:]}E{Decimal(repr(number)).adjusted()}"


def decimal_text(number: Decimal) -> str:
    return f"{number:f}"


def date_text(days: int) -> str:
    # The calendar repeats every 400 years, which reaches the years that `date` cannot hold.
    cycles, ordinal = divmod(days + _EPOCH_ORDINAL - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(ordinal + 1)
    year = day.year + 400 * cycles
    sign = "-" if year < 0 else "+" if year > 9999 else ""
    return f"{sign}{abs(year):04}-{day.month:02}-{day.day:02}"


def time_text(time_ms: int) -> str:
    """Return `10:15`, `10:15:30` or `10:15:30.250`: the shortest that loses nothing."""
    return _clock_text(time_ms).removesuffix(".000").removesuffix(":00")


def timestamp_text(time_ms: int) -> str:
    days, of_day_ms = divmod(time_ms, DAY_MS)
    return f"{date_text(days)}T{_clock_text(of_day_ms)}"


def _clock_text(time_ms: int) -> str:
    seconds = time_ms // 1000
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{time_ms % 1000:03}"


def _map_text(entries: dict[Any, Any], type_: MapType) -> str:
    pairs = (f"{to_text(k, type_.key)}={to_text(v, type_.value)}" for k, v in entries.items())
    return f"{{{', '.join(pairs)}}}"


def _struct_text(fields: dict[str, Any], type_: StructType) -> str:
    # Unlike a map, a struct leaves out what is NULL and has no space after its commas.
    present = ((name, part) for name, part in type_.fields if fields[name] is not None)
    return (
        f"Struct{{{','.join(f'{name}={to_text(fields[name], part)}' for name, part in present)}}}"
    )


_WRITERS: dict[SqlType, Callable[[Any], str]] = {
    BOOLEAN: lambda value: "true" if value else "false",
    BYTES: lambda value: b2a_base64(value, newline=False).decode(),
    DOUBLE: double_text,
    DATE: date_text,
    TIME: time_text,
    TIMESTAMP: timestamp_text,
}
