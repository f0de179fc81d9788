"""Constants: their types, and the conversions that only a constant is allowed."""

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from math import nan

from tailrace.functions import conversions
from tailrace.functions.labels import shortened
from tailrace.model import types
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.instants import epoch_ms
from tailrace.model.text import to_text
from tailrace.model.types import INTEGER_RANGES, DecimalType, SqlType, is_numeric
from tailrace.model.windows import DAY_MS
from tailrace.plan.expressions.type_names import MAX_PRECISION
from tailrace.plan.terms import Value
from tailrace.sql.unicode import checked_text

# For each type other than a number that text can stand for: its parser, and an example for error
# messages.
_FROM_TEXT: dict[SqlType, tuple[Callable[[str], object], str]] = {
    types.BOOLEAN: (conversions.parse_boolean, "TRUE or FALSE"),
    types.TIMESTAMP: (conversions.parse_timestamp, "ISO 8601, like '2026-03-02T10:15:30.250Z'"),
    types.DATE: (conversions.parse_date, "a date like '2026-03-02'"),
    types.TIME: (conversions.parse_time, "a time like '10:15:30'"),
}


def constant(value: object, span: Span) -> Value:
    """Return a Python value that is not nested as a constant of its natural type."""
    match value:
        case None:
            return Value(types.NULL, None)
        case bool():
            return Value(types.BOOLEAN, value)
        case int():
            return _integer(int(value), span)
        case float():
            return Value(types.DOUBLE, float(value))
        case Decimal() if not value.is_finite():
            return Value(types.DOUBLE, nan if value.is_nan() else float(value))
        case Decimal():
            return _decimal(value, span)
        case str():
            text = str.__str__(value)  # This also turns an enum's member into a plain str.
            return Value(types.STRING, checked_text(text, span))
        case bytes() | bytearray():
            return Value(types.BYTES, bytes(value))
    return _moment(value, span)


def _integer(number: int, span: Span) -> Value:
    for type_, (low, high) in INTEGER_RANGES.items():
        if low <= number <= high:
            return Value(type_, number)
    return _decimal(Decimal(number), span)


def _decimal(number: Decimal, span: Span) -> Value:
    exponent = number.as_tuple().exponent
    if isinstance(exponent, int):
        scale = max(-exponent, 0)
        type_ = DecimalType(max(number.adjusted() + 1, 1) + scale, scale)
        if type_.precision <= MAX_PRECISION:
            return Value(type_, conversions.rounder(type_)(number))
    cause = f"{shortened(str(number))} is not a number of at most {MAX_PRECISION} digits."
    raise AnalysisError(cause, span=span, fix="Use a DOUBLE.")


def _moment(value: object, span: Span) -> Value:
    match value:
        case datetime():
            return Value(types.TIMESTAMP, epoch_ms(value))
        case date():
            return Value(types.DATE, epoch_ms(datetime.combine(value, time())) // DAY_MS)
        case time():
            return Value(types.TIME, epoch_ms(datetime.combine(date(1970, 1, 1), value)) % DAY_MS)
    raise AnalysisError(
        f"A Python {type(value).__name__} has no SQL type.",
        span=span,
        fix="Pass None, bool, int, float, Decimal, str, bytes, datetime, date, time, list or dict.",
    )


def from_text(text: str, target: SqlType, span: Span) -> Value | None:
    """Read a string as the target type, if text can stand for that. A number may come out wider."""
    parse, form = _FROM_TEXT.get(target, (None, "a number"))
    try:
        if is_numeric(target):
            return _number_from_text(text, target, span)
        return Value(target, parse(text)) if parse else None
    except ValueError as error:
        raise AnalysisError(str(error), span=span, fix=f"Write {form}.") from None


def _number_from_text(text: str, target: SqlType, span: Span) -> Value:
    if target == types.DOUBLE:
        return Value(target, conversions.parse_double(text))
    number = conversions.parse_decimal(text, target)
    decimal = _decimal(number, span)
    is_whole = target in INTEGER_RANGES and number == int(number)
    return _integer(int(number), span) if is_whole else decimal


def reread(term: Value, target: SqlType, span: Span) -> Value:
    """Convert a constant to or from text, if the values beside it have the target type.

    For example, '3' in a list of integers becomes 3, and 3 in a list of strings becomes '3'.
    """
    if term.value is None or term.type == target:
        return term
    if isinstance(term.value, str):
        return from_text(term.value, target, span) or term
    if target == types.STRING and term.type != types.BYTES and not types.is_nested(term.type):
        return Value(target, to_text(term.value, term.type))
    return term
