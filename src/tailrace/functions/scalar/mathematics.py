"""Functions of doubles. Where Python would raise, they give NaN or an infinity, as Java does."""

import math
from collections.abc import Callable
from math import copysign, inf, nan
from typing import Annotated, Any

from tailrace.functions.signatures import Double, Inline, Prepared, calling, scalar
from tailrace.model.types import STRING

_EARTH_RADIUS_KM = 6371.0
_EARTH_RADII = {
    **dict.fromkeys(("km", "kilometer", "kilometers", "kilometre", "kilometres"), _EARTH_RADIUS_KM),
    **dict.fromkeys(("mi", "mile", "miles"), 3959.0),
}


def _within(function: Callable[[float], float], value: object, domain: str) -> Inline[Any]:
    return Inline(f"{{function}}({value}) if {domain} else {{nan}}", function=function, nan=nan)


def _periodic(function: Callable[[float], float], angle: object) -> Inline[Any]:
    return _within(function, angle, f"{angle} - {angle} == 0.0")


@scalar(examples={"SQRT(6.25)": 2.5, "SQRT(-1)": nan}, can_fail=False)
def sqrt(value: Double) -> Inline[Double]:
    """Return the square root; NaN for a negative number."""
    return _within(math.sqrt, value, f"{value} >= 0.0")


@scalar(examples={"CBRT(-8)": -2.0}, can_fail=False)
def cbrt(value: Double) -> Double:
    """Return the cube root."""
    root = math.cbrt(value)
    # C's root can be a digit off, even that of a perfect cube.
    whole = round(root, 0)
    return whole if whole * whole * whole == value else root


@scalar(examples={"EXP(0)": 1.0, "EXP(1000)": inf}, can_fail=False)
def exp(exponent: Double) -> Double:
    """Return e raised to a power."""
    try:
        return math.exp(exponent)
    except OverflowError:
        return inf


@scalar(examples={"POWER(2, 10)": 1024.0, "POWER(-8, 0.5)": nan}, can_fail=False)
def power(base: Double, exponent: Double) -> Double:
    """Return a number raised to a power; an infinity if the result is too large."""
    if abs(base) == 1.0 and not math.isfinite(exponent):
        return nan
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return nan
        return copysign(inf, base) if exponent % 2 == 1 else inf


@scalar(examples={"LN(1)": 0.0, "LN(0)": -inf}, can_fail=False)
def ln(value: Double) -> Double:
    """Return the natural logarithm; -Infinity for zero and NaN for a negative number."""
    return math.log(value) if value > 0 else -inf if value == 0 else nan


@scalar(examples={"LOG(EXP(2))": 2.0}, can_fail=False)
def log(value: Double) -> Inline[Double]:
    """Return the logarithm to a base; NaN if the base is 1, zero or negative.

    With no base it is the natural logarithm. That is what ksqlDB computes, though its
    documentation says base 10.
    """
    return calling(ln, value)


@scalar(name="LOG", examples={"LOG(2, 32)": 5.0}, can_fail=False)
def log_to_base(base: Double, value: Double) -> Double:
    return ln(value) / math.log(base) if base > 0 and base != 1 else nan


@scalar(examples={"PI()": math.pi}, can_fail=False)
def pi() -> Inline[Double]:
    """Return the DOUBLE nearest to π."""
    return Inline(repr(math.pi))


@scalar(examples={"RANDOM() < 1": True}, can_fail=False, volatile=True)
def random() -> Inline[Double]:
    """Return a random number from 0 up to, but not including, 1."""
    from random import random

    return calling(random)


@scalar(examples={"DEGREES(PI())": 180.0}, can_fail=False)
def degrees(radians: Double) -> Inline[Double]:
    """Convert an angle from radians to degrees."""
    return calling(math.degrees, radians)


@scalar(examples={"RADIANS(180)": math.pi}, can_fail=False)
def radians(degrees: Double) -> Inline[Double]:
    """Convert an angle from degrees to radians."""
    return calling(math.radians, degrees)


@scalar(examples={"SIN(PI() / 2)": 1.0}, can_fail=False)
def sin(radians: Double) -> Inline[Double]:
    """Return the sine."""
    return _periodic(math.sin, radians)


@scalar(examples={"COS(PI())": -1.0}, can_fail=False)
def cos(radians: Double) -> Inline[Double]:
    """Return the cosine."""
    return _periodic(math.cos, radians)


@scalar(examples={"TAN(0)": 0.0}, can_fail=False)
def tan(radians: Double) -> Inline[Double]:
    """Return the tangent."""
    return _periodic(math.tan, radians)


@scalar(examples={"COT(0)": inf}, can_fail=False)
def cot(radians: Double) -> Double:
    """Return the cotangent; at zero, an infinity of the same sign."""
    if radians == 0:
        return copysign(inf, radians)
    return 1 / math.tan(radians) if math.isfinite(radians) else nan


@scalar(examples={"ASIN(0)": 0.0, "ASIN(2)": nan}, can_fail=False)
def asin(value: Double) -> Inline[Double]:
    """Return the arc sine in radians; NaN outside -1 to 1."""
    return _within(math.asin, value, f"-1.0 <= {value} <= 1.0")


@scalar(examples={"ACOS(-1)": math.pi}, can_fail=False)
def acos(value: Double) -> Inline[Double]:
    """Return the arc cosine in radians; NaN outside -1 to 1."""
    return _within(math.acos, value, f"-1.0 <= {value} <= 1.0")


@scalar(examples={"DEGREES(ATAN(1))": 45.0}, can_fail=False)
def atan(value: Double) -> Inline[Double]:
    """Return the arc tangent in radians."""
    return calling(math.atan, value)


@scalar(examples={"DEGREES(ATAN2(1, 0))": 90.0}, can_fail=False)
def atan2(y: Double, x: Double) -> Inline[Double]:
    """Return the angle of the point (x, y) from the x axis, in radians."""
    return calling(math.atan2, y, x)


@scalar(examples={"SINH(0)": 0.0, "SINH(-1000)": -inf}, can_fail=False)
def sinh(value: Double) -> Double:
    """Return the hyperbolic sine."""
    try:
        return math.sinh(value)
    except OverflowError:
        return copysign(inf, value)


@scalar(examples={"COSH(0)": 1.0}, can_fail=False)
def cosh(value: Double) -> Double:
    """Return the hyperbolic cosine."""
    try:
        return math.cosh(value)
    except OverflowError:
        return inf


@scalar(examples={"TANH(1000)": 1.0}, can_fail=False)
def tanh(value: Double) -> Inline[Double]:
    """Return the hyperbolic tangent."""
    return calling(math.tanh, value)


def _earth_radius(unit: str) -> float:
    if (radius := _EARTH_RADII.get(unit.strip().lower() or "km")) is None:
        raise ValueError(f"The unit is 'KM' or 'MILES', not {unit!r}.")
    return radius


_EarthRadius = Annotated[float, Prepared(STRING, _earth_radius, lenient=True)]


@scalar(
    examples={
        "ROUND(GEO_DISTANCE(0, 0, 0, 90))": 10008,
        "ROUND(GEO_DISTANCE(0, 0, 0, 90, 'miles'))": 6219,
    }
)
def geo_distance(
    lat1: Double, lon1: Double, lat2: Double, lon2: Double, unit: _EarthRadius | None = None
) -> Double:
    """Return the great-circle distance between two points, in 'KM' (the default) or 'MILES'.

    A latitude beyond 90 degrees or a longitude beyond 180 is a failure.
    """
    for lat, lon in (lat1, lon1), (lat2, lon2):
        if abs(lat) > 90 or abs(lon) > 180:
            raise ValueError(f"({lat}, {lon}) is not a latitude and a longitude.")
    across = _haversine(lon2 - lon1) * math.cos(math.radians(lat1)) * math.cos(math.radians(lat2))
    half_chord = math.sqrt(_haversine(lat2 - lat1) + across)
    return 2 * math.asin(min(half_chord, 1.0)) * (unit or _EARTH_RADIUS_KM)


def _haversine(degrees: float) -> float:
    return math.sin(math.radians(degrees) / 2) ** 2
