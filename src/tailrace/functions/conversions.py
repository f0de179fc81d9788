"""One value to another type, by Java's rules. What cannot be converted raises ValueError."""

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from math import isfinite, isnan
from typing import NoReturn

from tailrace.functions.labels import quoted, shortened
from tailrace.model.instants import parse_partial_iso
from tailrace.model.types import (
    BOOLEAN,
    DATE,
    DOUBLE,
    EXACT,
    INTEGER_RANGES,
    TIME,
    DecimalType,
    SqlType,
)
from tailrace.model.windows import DAY_MS

_TIME_OF_DAY = r"([01]\d|2[0-3])(?::([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?)?"


def is_true(text: str) -> bool:
    return _abbreviates(text, "true", "yes")


def parse_boolean(text: str) -> bool:
    """Unlike a CAST, which takes every other text for FALSE, refuse what is neither."""
    if not _abbreviates(text, "true", "yes", "false", "no"):
        _refuse(text, BOOLEAN)
    return is_true(text)


def parse_integer(text: str, type_: SqlType) -> int:
    try:
        number = int(text)
    except ValueError:
        _refuse(text, type_)
    low, high = INTEGER_RANGES[type_]
    return number if low <= number <= high and "_" not in text else _refuse(text, type_)


def parse_double(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        _refuse(text, DOUBLE)
    if "_" in text:
        _refuse(text, DOUBLE)
    if not isfinite(number):
        word = text.strip().lstrip("+-")
        if word.isalpha() and word not in ("NaN", "Infinity"):
            _refuse(text, DOUBLE)
    return number


def parse_decimal(text: str, type_: SqlType) -> Decimal:
    """Return the number exactly as it is written. The type is only for the message."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        _refuse(text, type_)
    return number if number.is_finite() and "_" not in text else _refuse(text, type_)


def parse_timestamp(text: str) -> int:
    return parse_partial_iso(text.strip())


def parse_date(text: str) -> int:
    if re.fullmatch(r"\d{4}(-\d\d){0,2}", text.strip()) is None:
        _refuse(text, DATE)
    return parse_timestamp(text) // DAY_MS


def parse_time(text: str) -> int:
    parts = re.fullmatch(_TIME_OF_DAY, text.strip()) or _refuse(text, TIME)
    hours, minutes, seconds, fraction = parts.groups("0")
    return ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 1000 + int(f"{fraction}00"[:3])


def wrapped(number: int, type_: SqlType) -> int:
    """Keep the low bits, as Java's narrowing does."""
    low, high = INTEGER_RANGES[type_]
    return (number - low) % (high - low + 1) + low


def saturated(number: float, type_: SqlType) -> int:
    """Truncate, and stop at the ends of the type's range. NaN is 0."""
    low, high = INTEGER_RANGES[type_]
    return 0 if isnan(number) else int(min(max(number, low), high))


def rounder(type_: DecimalType) -> Callable[[Decimal | int], Decimal]:
    """Return a function that rounds to the type's scale, halves away from zero, if that fits."""
    unit = EXACT.scaleb(1, -type_.scale)
    # The least number that rounds up to one more digit than there is room for.
    limit = EXACT.subtract(EXACT.scaleb(1, type_.precision - type_.scale), unit * Decimal("0.5"))
    floor, quantize, plus = limit.copy_negate(), EXACT.quantize, EXACT.plus

    def rounded(number: Decimal | int) -> Decimal:
        if not floor < number < limit:
            raise ValueError(f"{shortened(str(number))} does not fit {type_}.")
        return plus(quantize(number, unit))  # `plus` drops the sign of a zero.

    return rounded


def shortest_decimal(number: float) -> Decimal:
    """Return the digits that a DOUBLE prints as, so that 1.005 rounds up as it reads."""
    if not isfinite(number):
        raise ValueError("A DECIMAL cannot hold an infinity or NaN.")
    return Decimal(repr(number))


def exact_decimal(number: Decimal | float, type_: DecimalType) -> Decimal:
    """Return the same number in this type, if that loses no digit."""
    exact = shortest_decimal(number) if isinstance(number, float) else number
    result = rounder(type_)(exact)
    if result != exact:
        raise ValueError(f"{shortened(str(number))} has more decimal places than {type_}.")
    return result


def _abbreviates(text: str, *words: str) -> bool:
    start = text.strip().lower()
    return bool(start) and any(word.startswith(start) for word in words)


def _refuse(text: str, type_: SqlType) -> NoReturn:
    raise ValueError(f"{shortened(quoted(text))} is not a valid {type_}.") from None
