"""Parsed JSON, text and Python values to SQL's scalar types.

Each function here takes a value that is not None, and raises ValueError if it does not fit.
"""

from binascii import a2b_base64
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from math import inf
from typing import Any, NoReturn

from tailrace.formats.json_values import ENCODER, REFUSALS, non_finite_text, shown
from tailrace.formats.missing import NotFinite, check_usual_mark, with_marks
from tailrace.model import types
from tailrace.model.instants import epoch_ms, parse_iso
from tailrace.model.types import EXACT, INTEGER_RANGES, DecimalType, SqlType, is_numeric
from tailrace.model.windows import DAY_MS

NOT_UTF8 = "the text is not valid UTF-8; save it so, or name a file's ENCODING in the stream"

Coercer = Callable[[Any], Any]

WHOLE_RANGES: dict[SqlType, tuple[int, int]] = {
    **INTEGER_RANGES,
    types.TIMESTAMP: INTEGER_RANGES[types.BIGINT],
    types.DATE: INTEGER_RANGES[types.INTEGER],
    types.TIME: (0, DAY_MS - 1),
}

_EPOCH = date(1970, 1, 1)
_NUMBERS = (int, Decimal, float)
_PLAIN_DIGITS = 20
_NON_FINITE = ("nan", "inf", "infinity")


def scalar_coercer(type_: SqlType, marks: tuple[str, ...] = ()) -> Coercer:
    """`marks` are the source's own for a missing number."""
    if marks and is_numeric(type_):
        return with_marks(scalar_coercer(type_), marks)
    if isinstance(type_, DecimalType):
        return _decimal(type_)
    if type_ == types.TIMESTAMP:
        return _timestamp
    if type_ in WHOLE_RANGES:
        return partial(_whole, type_, *WHOLE_RANGES[type_])
    others: dict[SqlType, Coercer] = {
        types.BOOLEAN: _boolean,
        types.DOUBLE: _double,
        types.BYTES: _bytes,
    }
    return others.get(type_, _string)


def refuse(value: Any, type_: object) -> NoReturn:
    raise ValueError(f"expected {type_}, but found {shown(value)}")


def _out_of_range(value: Any, type_: SqlType) -> NoReturn:
    raise ValueError(f"{shown(value)} is out of range for {type_}")


def _check_finite(value: Any, type_: SqlType) -> None:
    """Raise NotFinite if a value that does not fit a numeric type is NaN, infinite or a mark."""
    if is_numeric(type_) and isinstance(value, str | float | Decimal):
        text = str(value).strip().lower()
        if (text[1:] if text.startswith(("+", "-")) else text) in _NON_FINITE:
            raise NotFinite(float(text))
        check_usual_mark(value)


def _boolean(value: Any) -> bool:
    return value if isinstance(value, bool) else refuse(value, types.BOOLEAN)


def _timestamp(value: Any) -> int:
    if type(value) is str and value[10:11] in ("T", " "):
        try:
            return parse_iso(value)
        except ValueError:
            pass
    return _whole(types.TIMESTAMP, *WHOLE_RANGES[types.TIMESTAMP], value)


def _whole(type_: SqlType, low: int, high: int, value: Any) -> int:
    number: Any
    if isinstance(value, str):
        is_plain = len(value) < _PLAIN_DIGITS and value.isdecimal()
        number = int(value) if is_plain else _whole_of_text(value, type_)
    elif isinstance(value, _NUMBERS) and not isinstance(value, bool):
        number = value
    else:
        number = _whole_of_moment(value, type_)
    # Compared first, because 1e999999999 must never become an int.
    try:
        if low - 1 < number < high + 1:
            if (whole := int(number)) != number and type_ in INTEGER_RANGES:
                refuse(value, type_)
            return whole
    except ArithmeticError:  # A Decimal NaN.
        pass
    _check_finite(value, type_)
    return _out_of_range(value, type_)


def _whole_of_text(text: str, type_: SqlType) -> int:
    """Take 3 and 3.0, but not 1.77E+12, which is what a spreadsheet leaves of a long number."""
    digits, _, fraction = text.strip().partition(".")
    try:
        if "_" not in digits and not fraction.strip("0"):
            return int(digits)
    except ValueError:
        pass
    try:
        if type_ == types.TIME:
            return _whole_of_moment(time.fromisoformat(text.strip()), type_)
        if type_ not in INTEGER_RANGES:
            return _whole_of_iso(text.strip(), type_)
    except ValueError:
        refuse(text, f"{type_} as ISO 8601 text or a whole number")
    _check_finite(text, type_)
    refuse(text, type_)


def _whole_of_iso(text: str, type_: SqlType) -> int:
    if len(text) == len("2026-01-31"):
        return _whole_of_moment(date.fromisoformat(text), type_)
    if type_ == types.DATE:
        return _whole_of_moment(datetime.fromisoformat(text), type_)
    return parse_iso(text)


def _whole_of_moment(value: Any, type_: SqlType) -> int:
    if isinstance(value, time) and type_ == types.TIME and not value.utcoffset():
        seconds = (value.hour * 60 + value.minute) * 60 + value.second
        return seconds * 1000 + value.microsecond // 1000
    if isinstance(value, date) and type_ == types.DATE:
        return value.toordinal() - _EPOCH.toordinal()
    if isinstance(value, date) and type_ in (types.TIMESTAMP, types.BIGINT):
        return epoch_ms(value if isinstance(value, datetime) else datetime.combine(value, time()))
    refuse(value, type_)


def _double(value: Any) -> float:
    if type(value) is Decimal:  # A fraction in JSON, which needs neither of the tests below.
        pass
    elif isinstance(value, str):
        if "_" in value:
            refuse(value, types.DOUBLE)
    elif isinstance(value, bool) or not isinstance(value, _NUMBERS):
        refuse(value, types.DOUBLE)
    try:
        number = float(value)
    except ValueError:
        check_usual_mark(value)
        refuse(value, types.DOUBLE)
    except OverflowError:
        number = inf if value > 0 else -inf
    if number - number:  # It is 0.0 for a finite number, and NaN for any other.
        raise NotFinite(number)
    return number


def _decimal(type_: DecimalType) -> Coercer:
    unit, quantize = Decimal(1).scaleb(-type_.scale, EXACT), EXACT.quantize
    whole_digits = type_.precision - type_.scale

    def coerce(value: Any) -> Decimal:
        number = value if type(value) is Decimal else _exact_number(value, type_)
        if not number.is_finite():
            _check_finite(value, type_)
            refuse(value, type_)
        if not number:
            return unit * 0
        if number.adjusted() >= whole_digits:
            _out_of_range(value, type_)
        scaled = quantize(number, unit)
        if scaled != number:
            raise ValueError(f"{shown(value)} has more decimal places than {type_} holds")
        return scaled

    return coerce


def _exact_number(value: Any, type_: DecimalType) -> Decimal:
    try:
        if isinstance(value, float):
            return Decimal(str(value))  # 0.1 means 0.1, not the double nearest to it.
        if type(value) is int or (isinstance(value, str) and "_" not in value):
            return Decimal(value)
    except ArithmeticError:
        check_usual_mark(value)
    refuse(value, type_)


def _bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    try:
        return a2b_base64(value + "=" * (-len(value) % 4), strict_mode=True)
    except (ValueError, TypeError):
        refuse(value, "BYTES as base64 text")


def _string(value: Any) -> str:
    if isinstance(value, str):
        return str.__str__(value) if value.isascii() else _unicode(value)
    if isinstance(value, float):
        return repr(float(value)) if value - value == 0 else non_finite_text(value)
    if isinstance(value, date | time):
        return value.isoformat()
    try:
        if isinstance(value, bytes | bytearray):
            return value.decode()
        text = ENCODER.encode(value).decode()
    except (*REFUSALS, TypeError):
        refuse(value, types.STRING)
    return text[1:-1] if text.startswith('"') else text  # A UUID, say, comes quoted.


def _unicode(text: str) -> str:
    try:
        return text.encode().decode()
    except UnicodeEncodeError:
        raise ValueError(NOT_UTF8) from None
