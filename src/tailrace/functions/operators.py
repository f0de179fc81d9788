"""Arithmetic and concatenation.

Arithmetic on a NULL gives NULL, so no template here tests for one, except that of ||. Given a None,
each of the others must raise, as the compiler counts on that to save the test.

An int needs no conversion to meet a float or a Decimal. Templates run under
the EXACT context, where + - * and % give a Decimal the exponent that its type calls for.
"""

from decimal import Decimal
from math import copysign, fmod, inf, nan
from typing import NoReturn

from msgspec.structs import replace

from tailrace.functions.routines import Routine
from tailrace.model.types import DOUBLE, EXACT, INTEGER_RANGES, STRING, DecimalType, SqlType
from tailrace.model.widening import as_decimal, common_type

_MIN_QUOTIENT_SCALE = 6
_NEGATION = "unary -"
# The labels of the routines in this file that give NULL for a NULL.
ARITHMETIC = frozenset({*"+-*/%", _NEGATION})


def arithmetic_type(operator: str, left: SqlType, right: SqlType) -> SqlType:
    """Return the type of `left operator right`, for two numbers."""
    common = common_type(left, right)
    assert common is not None
    if not isinstance(common, DecimalType):
        return common
    a, b = as_decimal(left), as_decimal(right)
    a_whole, b_whole = a.precision - a.scale, b.precision - b.scale
    if operator == "*":
        return DecimalType(a.precision + b.precision + 1, a.scale + b.scale)
    if operator == "/":
        scale = max(_MIN_QUOTIENT_SCALE, a.scale + b.precision + 1)
        return DecimalType(a_whole + b.scale + scale, scale)
    if operator == "%":
        return DecimalType(min(a_whole, b_whole) + common.scale, common.scale)
    return DecimalType(common.precision + 1, common.scale)


def arithmetic(operator: str, type_: SqlType, *, right_is_positive: bool = False) -> Routine:
    """Return + - * / or % with a result of this type. A DOUBLE one must not be given a Decimal."""
    assert operator in "+-*/%"
    if isinstance(type_, DecimalType):
        return _on_decimals(operator, type_)
    if type_ == DOUBLE:
        return _on_doubles(operator, right_is_positive)
    return _on_integers(operator, type_, right_is_positive)


def negation(type_: SqlType) -> Routine:
    if type_ not in INTEGER_RANGES:
        return _infallible(_NEGATION, type_, "-{0}")
    template = f"-{{0}} if {{0}} != {INTEGER_RANGES[type_][0]} else {{overflow}}(-{{0}}, {{type}})"
    return _routine(_NEGATION, type_, template, overflow=_overflow, type=type_)


def joined_strings() -> Routine:
    """Return the + of strings, which like any other + gives NULL for a NULL."""
    return _infallible("+", STRING, "{0} + {1}")


def concatenation(type_: SqlType) -> Routine:
    """Return || for STRING or BYTES. It is CONCAT, so it passes over a NULL."""
    empty = "''" if type_ == STRING else "b''"
    template = f"({{0}} or {empty}) + ({{1}} or {empty})"
    return Routine(label="||", type=type_, template=template, can_fail=False, nullable=False)


def _routine(label: str, type_: SqlType, template: str, **constants: object) -> Routine:
    return Routine(
        label=label,
        type=type_,
        template=template,
        constants=constants,
        strict=(0,) if label == _NEGATION else (0, 1),
        nullable=False,
    )


def _infallible(label: str, type_: SqlType, template: str, **constants: object) -> Routine:
    return replace(_routine(label, type_, template, **constants), can_fail=False)


def _on_integers(operator: str, type_: SqlType, right_is_positive: bool) -> Routine:
    if operator in "+-*":
        low, high = INTEGER_RANGES[type_]
        fits = f"{low} <= ({{t}} := {{0}} {operator} {{1}}) <= {high}"
        template = f"{{t}} if {fits} else {{overflow}}({{t}}, {{type}})"
        return _routine(operator, type_, template, overflow=_overflow, type=type_)
    # Python rounds down where SQL truncates; they agree unless an operand is negative.
    floored = "//" if operator == "/" else "%"
    if right_is_positive:
        template = f"{{0}} {floored} {{1}} if {{0}} >= 0 else -(-{{0}} {floored} {{1}})"
        return _infallible(operator, type_, template)
    usual = f"{{0}} {floored} {{1}} if {{0}} >= 0 < {{1}} else "
    if operator == "%":
        return _routine("%", type_, usual + "{remainder}({0}, {1})", remainder=_integer_remainder)
    template = usual + "{quotient}({0}, {1}, {type})"
    return _routine("/", type_, template, quotient=_integer_quotient, type=type_)


def _on_doubles(operator: str, right_is_positive: bool) -> Routine:
    if operator == "%":
        template = "{0} % {1} if {0} > 0.0 < {1} else {remainder}({0}, {1})"
        return _infallible("%", DOUBLE, template, remainder=_double_remainder)
    if operator == "/" and not right_is_positive:
        template = "{0} / {1} if {1} else {by_zero}({0}, {1})"
        return _infallible("/", DOUBLE, template, by_zero=_double_by_zero)
    return _infallible(operator, DOUBLE, f"{{0}} {operator} {{1}}")


def _on_decimals(operator: str, type_: DecimalType) -> Routine:
    # A unary plus turns the -0.0 of `0 * -1.5` into 0.0.
    if operator == "/":
        template = "{quotient}({0}, {1}, {scale})"
        return _routine("/", type_, template, quotient=decimal_quotient, scale=type_.scale)
    if operator == "%":
        template = "+({0} % {1}) if {1} != 0 else {by_zero}()"
        return _routine("%", type_, template, by_zero=_fail_by_zero)
    template = "+({0} * {1})" if operator == "*" else f"{{0}} {operator} {{1}}"
    return _routine(operator, type_, template)


def decimal_quotient(dividend: Decimal | int, divisor: Decimal | int, scale: int) -> Decimal:
    """Divide, and round once: to the scale, with halves away from zero."""
    if divisor == 0:
        _fail_by_zero()
    units, rest = EXACT.divmod(EXACT.scaleb(dividend, scale), divisor)
    if EXACT.add(rest, rest).copy_abs() >= EXACT.abs(divisor):
        units = EXACT.add(units, -1 if units.is_signed() else 1)
    return EXACT.scaleb(EXACT.plus(units), -scale)


def _integer_quotient(dividend: int, divisor: int, type_: SqlType) -> int:
    quotient = (dividend - _integer_remainder(dividend, divisor)) // divisor
    return quotient if quotient <= INTEGER_RANGES[type_][1] else _overflow(quotient, type_)


def _integer_remainder(dividend: int, divisor: int) -> int:
    if divisor == 0:
        _fail_by_zero()
    return dividend % abs(divisor) if dividend >= 0 else -(-dividend % abs(divisor))


def _double_by_zero(dividend: float, zero: float) -> float:
    return dividend * copysign(inf, zero)


def _double_remainder(dividend: float, divisor: float) -> float:
    try:
        return fmod(dividend, divisor)
    except ValueError:  # Of an infinity, or by zero.
        return nan


def _fail_by_zero() -> NoReturn:
    raise ZeroDivisionError("Division by zero.")


def _overflow(result: int, type_: SqlType) -> NoReturn:
    raise OverflowError(f"The result {result} does not fit {type_}.")
