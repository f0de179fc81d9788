"""Literals: constants, parameters, counts, durations and intervals."""

import re
from decimal import Decimal
from math import isinf

from tailrace.model.errors import ParseError, Span
from tailrace.model.python_values import builtin
from tailrace.model.types import BIGINT, EXACT, INTEGER_RANGES
from tailrace.model.windows import UNITS_MONTHS, UNITS_MS
from tailrace.sql.cursor import Cursor
from tailrace.sql.expressions import Constant, Interval, Parameter
from tailrace.sql.tokens import PLURAL_UNIT_MS, UNIT_MS, WORD_CONSTANTS, Token, abridge

MAX_DIGITS = 1000

_LOWEST, _HIGHEST = INTEGER_RANGES[BIGINT]
_INTERVAL_UNITS = (*UNITS_MS, "WEEK", *UNITS_MONTHS)
_MOST_MONTHS = 120_000
_AMOUNT = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def constant(cursor: Cursor) -> Constant | None:
    """Read a string, a number with its sign, TRUE, FALSE or NULL, if one comes next."""
    first = cursor.token
    if first.kind == "string":
        return Constant(cursor.advance().text, span=cursor.since(first))
    if first.key in WORD_CONSTANTS:
        return Constant(WORD_CONSTANTS[cursor.advance().key], span=cursor.since(first))
    if first.key in ("-", "+") and cursor.peek(1).kind == "number":
        cursor.advance()
    elif first.kind != "number":
        return None
    digits = cursor.advance().text
    span = cursor.since(first)
    return Constant(_number(first.key, digits, span), span=span)


def parameter(cursor: Cursor) -> Parameter:
    for value in cursor.parameters:
        return Parameter(builtin(value), span=cursor.since(cursor.advance()))
    raise cursor.error("There is no parameter for this ?.", "Pass one value for each ?, in order.")


def count(cursor: Cursor, what: str) -> int:
    """Read a whole number that is not negative."""
    if cursor.token.kind != "number" or not cursor.token.text.isdigit():
        raise cursor.unexpected(what, fix="Write a whole number, with no sign or quotes.")
    token = cursor.advance()
    return _integer("", token.text, cursor.since(token))


def limit(cursor: Cursor, clause: str = "LIMIT") -> int | None:
    """Read LIMIT, or another clause that has a number of rows, if it comes next."""
    if not cursor.accept(clause):
        return None
    if cursor.token.key != "?":
        return count(cursor, "a number of rows")
    given = parameter(cursor)
    if type(given.value) is not int or not 0 <= given.value <= _HIGHEST:
        cause = f"The parameter for {clause} is not a number of rows."
        raise ParseError(cause, span=given.span, fix=f"Pass an int from 0 to {_HIGHEST}.")
    return given.value


def duration_ms(cursor: Cursor) -> int:
    first = cursor.token
    amount = count(cursor, "a duration such as 30 SECONDS")
    unit = cursor.advance().key if cursor.token.key in UNIT_MS else cursor.choose(PLURAL_UNIT_MS)
    return _length_ms(cursor, first, Decimal(amount), unit)


def interval(cursor: Cursor) -> Interval:
    """Read `INTERVAL '5' MINUTE`, `INTERVAL '5 minutes'` or `INTERVAL 5 MINUTE`."""
    first = cursor.advance()
    amount, _, unit = cursor.token.text.strip().upper().partition(" ")
    unit = unit.strip()
    if not _AMOUNT.fullmatch(amount) or (unit and unit.removesuffix("S") not in _INTERVAL_UNITS):
        fix = "Give one number and one unit, as in INTERVAL '5' MINUTE."
        raise cursor.error(f"'{abridge(cursor.token.text.strip())}' is not a number.", fix)
    cursor.advance()
    if not unit:
        is_known = cursor.token.key.removesuffix("S") in _INTERVAL_UNITS
        unit = cursor.advance().key if is_known else cursor.choose(_INTERVAL_UNITS)
    number, unit = Decimal(amount), unit.removesuffix("S")
    if unit in UNITS_MONTHS:
        return Interval(0, months(cursor.since(first), number, unit), span=cursor.since(first))
    number, unit = (EXACT.multiply(number, 7), "DAY") if unit == "WEEK" else (number, unit)
    return Interval(_length_ms(cursor, first, number, unit), span=cursor.since(first))


def months(span: Span, amount: Decimal | int, unit: str) -> int:
    total = EXACT.multiply(amount, UNITS_MONTHS[unit])
    if total.copy_abs() > _MOST_MONTHS or total != int(total):
        cause = "This is not a whole number of months, of up to 10,000 years."
        raise ParseError(cause, span=span, fix="Give the length in days.")
    return int(total)


def _length_ms(cursor: Cursor, first: Token, amount: Decimal, unit: str) -> int:
    length_ms = EXACT.multiply(amount, UNIT_MS[unit])
    if length_ms.copy_abs() > _HIGHEST:
        cause = "This duration is too long: its milliseconds do not fit in a BIGINT."
        fix = f"Use at most {_HIGHEST // UNIT_MS[unit]} {unit}."
        raise ParseError(cause, span=cursor.since(first), fix=fix)
    if length_ms != int(length_ms):
        cause = "This duration is not a whole number of milliseconds."
        raise ParseError(cause, span=cursor.since(first), fix="Round it.")
    return int(length_ms)


def _number(sign: str, digits: str, span: Span) -> int | float | Decimal:
    if digits.isdigit():
        return _integer(sign, digits, span)
    if sum(map(str.isdigit, digits)) > MAX_DIGITS:
        cause = f"This number has more than {MAX_DIGITS} digits."
        raise ParseError(cause, span=span, fix="Round it, or write it with an exponent: 1.5e30.")
    if "e" not in digits.lower():
        exact = Decimal(sign + digits)
        return exact or exact.copy_abs()  # DECIMAL has no negative zero.
    value = float(sign + digits)
    if isinf(value):
        cause = f"{abridge(sign + digits)} is out of range for DOUBLE."
        raise ParseError(cause, span=span, fix="A DOUBLE is between -1.79e308 and 1.79e308.")
    return value


def _integer(sign: str, digits: str, span: Span) -> int:
    significant = digits.lstrip("0") or "0"
    if len(significant) <= MAX_DIGITS and _LOWEST <= int(sign + significant) <= _HIGHEST:
        return int(sign + significant)
    raise ParseError(
        f"{abridge(sign + digits)} is out of range for BIGINT.",
        span=span,
        fix=f"A BIGINT is from {_LOWEST} to {_HIGHEST}. In an expression, add .0 for a DECIMAL.",
    )
