"""Signs and rounding, for every numeric type."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_DOWN, ROUND_HALF_UP, Decimal
from math import floor, isfinite

from tailrace.functions.conversions import saturated, shortest_decimal
from tailrace.functions.routines import Argument
from tailrace.functions.signatures import (
    Bigint,
    Call,
    Double,
    Exact,
    Inline,
    Integer,
    Whole,
    scalar,
)
from tailrace.model.types import BIGINT, EXACT, INTEGER_RANGES, DecimalType, SqlType

_LOWEST, _HIGHEST = INTEGER_RANGES[BIGINT]
_ONE = Decimal(1)
# No double has a digit further than this from the point.
_DOUBLE_PLACES = 400


def _decimal_type(argument: Argument) -> DecimalType:
    return argument.type if isinstance(argument.type, DecimalType) else DecimalType(1, 0)


def _with_carry(arguments: Sequence[Argument]) -> SqlType:
    """Make room for one more digit, since 9.9 can become 10.0."""
    given = _decimal_type(arguments[0])
    return DecimalType(given.precision + 1, given.scale)


def _whole_part(arguments: Sequence[Argument]) -> SqlType:
    given = _decimal_type(arguments[0])
    return DecimalType(max(given.precision - given.scale, 1), 0)


def _whole_part_with_carry(arguments: Sequence[Argument]) -> SqlType:
    given = _decimal_type(arguments[0])
    return DecimalType(given.precision - given.scale + (given.scale > 0), 0)


def _to_places(value: Decimal, places: int, rounding: str) -> Decimal:
    # `plus` turns -0, which SQL does not have, into 0.
    return EXACT.plus(value.quantize(_ONE.scaleb(-places), rounding, EXACT))


def _keeping_scale(value: Decimal, places: int, rounding: str, call: Call) -> Decimal:
    assert isinstance(call.type, DecimalType)
    places = max(-call.type.precision - 1, min(places, call.type.scale))
    return EXACT.quantize(_to_places(value, places, rounding), value)


def _as_written(value: float, places: int, rounding: str) -> float:
    """Round the digits that a double prints as: 2.675 is a tie, though its binary value is less."""
    if not isfinite(value):
        raise ValueError("An infinity or NaN has no decimal places to round to.")
    places = max(-_DOUBLE_PLACES, min(places, _DOUBLE_PLACES))
    return float(_to_places(shortest_decimal(value), places, rounding))


def _halves_upward(value: float | Decimal) -> str:
    return ROUND_HALF_UP if value > 0 else ROUND_HALF_DOWN


@scalar(examples={"ABS(-7)": 7})
def abs_(value: Whole, *, call: Call) -> Inline[Whole]:
    """Return a number without its sign. The lowest INTEGER or BIGINT overflows, which fails."""
    lowest = INTEGER_RANGES[call.type][0]

    def overflow() -> None:
        raise OverflowError(f"ABS({lowest}) does not fit in {call.type}.")

    return Inline(f"abs({value}) if {value} != {lowest} else {{overflow}}()", overflow=overflow)


@scalar(name="ABS", examples={"ABS(-7.50)": Decimal("7.50")}, can_fail=False)
def abs_decimal(value: Exact) -> Inline[Exact]:
    return Inline(f"{value}.copy_abs()")


@scalar(name="ABS", examples={"ABS(-2.5e0)": 2.5}, can_fail=False)
def abs_double(value: Double) -> Inline[Double]:
    return Inline(f"abs({value})")


@scalar(examples={"SIGN(-2.5e0)": -1}, can_fail=False)
def sign(value: Double) -> Inline[Integer]:
    """Return -1, 0 or 1 for a negative, zero or positive number, and 0 for NaN."""
    return Inline(f"({value} > 0.0) - ({value} < 0.0)")


@scalar(examples={"FLOOR(7)": 7}, can_fail=False)
def floor_(value: Whole) -> Inline[Whole]:
    """Round down to a whole number, of the same type."""
    return Inline(f"{value}")


@scalar(
    name="FLOOR", examples={"FLOOR(-9.2)": Decimal("-10.0")}, returns=_with_carry, can_fail=False
)
def floor_decimal(value: Exact, *, call: Call) -> Exact:
    return _keeping_scale(value, 0, ROUND_FLOOR, call)


@scalar(name="FLOOR", examples={"FLOOR(2.9e0)": 2.0}, can_fail=False)
def floor_double(value: Double) -> Inline[Double]:
    # Dividing an infinity gives NaN; these are the values for which x - x is not 0.
    return Inline(f"{value} if {value} - {value} else {value} // 1.0")


@scalar(examples={"CEIL(7)": 7}, can_fail=False)
def ceil(value: Whole) -> Inline[Whole]:
    """Round up to a whole number, of the same type."""
    return Inline(f"{value}")


@scalar(name="CEIL", examples={"CEIL(9.2)": Decimal("10.0")}, returns=_with_carry, can_fail=False)
def ceil_decimal(value: Exact, *, call: Call) -> Exact:
    return _keeping_scale(value, 0, ROUND_CEILING, call)


@scalar(name="CEIL", examples={"CEIL(2.1e0)": 3.0}, can_fail=False)
def ceil_double(value: Double) -> Inline[Double]:
    return Inline(f"{value} if {value} - {value} else -({value} // -1.0)")


@scalar(examples={"ROUND(7)": 7}, can_fail=False)
def round_(value: Bigint) -> Inline[Bigint]:
    """Round to a whole number or to some decimal places; negative places give tens, hundreds...

    A half goes toward positive infinity. A DECIMAL rounded to some places keeps its scale.
    NaN and the infinities have no decimal places, so rounding them to some is a failure.
    """
    return Inline(f"{value}")


@scalar(
    name="ROUND",
    examples={"ROUND(-2.5)": Decimal(-2)},
    returns=_whole_part_with_carry,
    can_fail=False,
)
def round_decimal(value: Exact) -> Exact:
    return _to_places(value, 0, _halves_upward(value))


@scalar(name="ROUND", examples={"ROUND(2.5e0)": 3}, can_fail=False)
def round_double(value: Double) -> Bigint:
    if not _LOWEST <= value <= _HIGHEST:
        return saturated(value, BIGINT)
    below = floor(value)
    return below + (value - below >= 0.5)


@scalar(
    name="ROUND",
    examples={"ROUND(3.456, 1)": Decimal("3.500")},
    returns=_with_carry,
    can_fail=False,
)
def round_decimal_to(value: Exact, places: Integer, *, call: Call) -> Exact:
    return _keeping_scale(value, places, _halves_upward(value), call)


@scalar(name="ROUND", examples={"ROUND(2.675e0, 2)": 2.68, "ROUND(1250e0, -2)": 1300.0})
def round_double_to(value: Double, places: Integer) -> Double:
    # Away from a tie, binary arithmetic finds the same digits several times faster.
    if 0 <= places <= 15:
        factor = 10.0**places
        shifted = value * factor + 0.5
        if -1e11 < shifted < 1e11 and 1e-3 < shifted % 1.0 < 0.999:
            return shifted // 1.0 / factor
    return _as_written(value, places, _halves_upward(value))


@scalar(examples={"TRUNC(7)": 7}, can_fail=False)
def trunc(value: Bigint) -> Inline[Bigint]:
    """Round toward zero, to a whole number or to some decimal places, like ROUND."""
    return Inline(f"{value}")


@scalar(name="TRUNC", examples={"TRUNC(-2.9)": Decimal(-2)}, returns=_whole_part, can_fail=False)
def trunc_decimal(value: Exact) -> Exact:
    return _to_places(value, 0, ROUND_DOWN)


@scalar(name="TRUNC", examples={"TRUNC(2.9e0)": 2}, can_fail=False)
def trunc_double(value: Double) -> Bigint:
    return int(value) if _LOWEST <= value <= _HIGHEST else saturated(value, BIGINT)


@scalar(name="TRUNC", examples={"TRUNC(3.456, 2)": Decimal("3.450")}, can_fail=False)
def trunc_decimal_to(value: Exact, places: Integer, *, call: Call) -> Exact:
    return _keeping_scale(value, places, ROUND_DOWN, call)


@scalar(name="TRUNC", examples={"TRUNC(1299.5e0, -2)": 1200.0})
def trunc_double_to(value: Double, places: Integer) -> Double:
    return _as_written(value, places, ROUND_DOWN)
