"""Variance and correlation.

The sums are of distances from the group's first value, so a large mean does not drown a small
spread. Integers and decimals are summed exactly, and over a table so are doubles.
"""

from math import copysign, nan, sqrt
from typing import Any

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.exact_sums import UNITS_IN_ONE, Exact, quotient, with_exact_sums
from tailrace.functions.routines import AggregateFunction
from tailrace.model.types import DOUBLE

_SQUARE_UNITS_IN_ONE = UNITS_IN_ONE**2


@aggregate("value NUMBER -> DOUBLE", examples={"VAR_SAMP(v) where v = 2, 4, 6": 4.0})
def var_samp(call: Call) -> AggregateFunction:
    """Return the sample variance of the values that are not NULL; with fewer than two, 0."""
    return _spread(call, "{variance}({s0}, {s2}, {s3})")


@aggregate("value NUMBER -> DOUBLE", examples={"STDDEV_SAMPLE(v) where v = 2, 4, 6": 2.0})
def stddev_sample(call: Call) -> AggregateFunction:
    """Return the sample standard deviation of the values that are not NULL; with under two, 0."""
    return _spread(call, "{sqrt}({variance}({s0}, {s2}, {s3}))")


@aggregate("value NUMBER -> DOUBLE", examples={"STDDEV_SAMP(v) where v = 2, 4, 6": 2.0})
def stddev_samp(call: Call) -> AggregateFunction:
    """The same as STDDEV_SAMPLE. In ksqlDB it gives the variance, which here is VAR_SAMP."""
    return stddev_sample.build(call)


@aggregate(
    "x NUMBER, y NUMBER -> DOUBLE",
    examples={"CORRELATION(x, y) where x = 1, 2, 3; y = 1, 3, 2": 0.5},
)
def correlation(call: Call) -> AggregateFunction:
    """Return Pearson's coefficient over the rows where neither value is NULL.

    It is NaN if there are fewer than two such rows, or if either column never varies.
    """
    sums = (
        "{t} = {0} - {s1}\n"
        "{s2} ?= {t}\n"
        "{s3} ?= {t} * {t}\n"
        "{s7} ?= {t} * ({1} - {s4})\n"
        "{t} = {1} - {s4}\n"
        "{s5} ?= {t}\n"
        "{s6} ?= {t} * {t}"
    )
    function = AggregateFunction(
        label=call.name,
        type=DOUBLE,
        # The count; for x and then y its origin, sum and sum of squares; the sum of products.
        init=("0",) * 8,
        add="if not {s0}:\n    {s1}, {s4} = {0}, {1}\n{s0} += 1\n" + sums.replace("?", "+"),
        retract=sums.replace("?", "-") + "\n{s0} -= 1",
        merge=(
            "if {o0}:\n"
            "    if not {s0}:\n"
            "        {s1}, {s4} = {o1}, {o4}\n"
            "    {t} = {o1} - {s1}\n"
            "    {s7} += {o7} + {t} * {o5} + ({o4} - {s4}) * ({o2} + {o0} * {t})\n"
            f"{_merge_sums(1)}{_merge_sums(4)}"
            "    {s0} += {o0}"
        ),
        result="{pearson}({s0}, {s2}, {s3}, {s5}, {s6}, {s7})",
        constants={"pearson": _pearson},
        parameters=(DOUBLE, DOUBLE) if DOUBLE in call.types else (),
        strict=(0, 1),
    )
    if DOUBLE not in call.types:
        return function
    poison = "{0} * 0 + {1} * 0"
    return with_exact_sums(
        function, ("{0}", "{1}"), poison, function.result, pearson=_exact_pearson
    )


def _spread(call: Call, result: str) -> AggregateFunction:
    sums = "{t} = {0} - {s1}\n{s2} ?= {t}\n{s3} ?= {t} * {t}"
    function = AggregateFunction(
        label=call.name,
        type=DOUBLE,
        init=("0",) * 4,  # The count, the origin, the sum and the sum of squares.
        add="if not {s0}:\n    {s1} = {0}\n{s0} += 1\n" + sums.replace("?", "+"),
        retract=sums.replace("?", "-") + "\n{s0} -= 1",
        merge=(
            "if {o0}:\n"
            "    if not {s0}:\n"
            "        {s1} = {o1}\n"
            f"{_merge_sums(1)}"
            "    {s0} += {o0}"
        ),
        result=result,
        constants={"variance": _variance, "sqrt": sqrt},
        strict=(0,),
    )
    if DOUBLE not in call.types:
        return function
    return with_exact_sums(function, ("{0}",), "{0} * 0", result, variance=_exact_variance)


def _merge_sums(origin: int) -> str:
    """Add the other state's sum and sum of squares, moved from its origin to this one's."""
    total, squares = origin + 1, origin + 2
    return (
        f"    {{t}} = {{o{origin}}} - {{s{origin}}}\n"
        f"    {{s{squares}}} += {{o{squares}}} + {{t}} * (2 * {{o{total}}} + {{o0}} * {{t}})\n"
        f"    {{s{total}}} += {{o{total}}} + {{o0}} * {{t}}\n"
    )


def _scatter(count: int, total: Any, squares: Any) -> float:
    """Return the count times the sum of squared distances from the mean."""
    scatter = float(count * squares - total * total)
    return 0.0 if scatter < 0 else scatter


def _variance(count: int, total: Any, squares: Any) -> float:
    return _scatter(count, total, squares) / (count * (count - 1)) if count > 1 else 0.0


def _pearson(count: int, x: Any, xx: Any, y: Any, yy: Any, xy: Any) -> float:
    of_x, of_y = _scatter(count, x, xx), _scatter(count, y, yy)
    # One root rounds less than two, but needs a product that a DOUBLE can hold.
    scale = sqrt(of_x * of_y) if 1e-300 < of_x * of_y < 1e300 else sqrt(of_x) * sqrt(of_y)
    if count < 2 or not scale > 0:
        return nan
    coefficient = float(count * xy - x * y) / scale
    # Rounding must not carry it past 1, nor keep two points off their line.
    is_line = abs(coefficient) > (0.5 if count == 2 else 1)
    return copysign(1, coefficient) if is_line else coefficient


def _exact_variance(count: int, total: Exact, squares: Exact) -> float:
    if count < 2:
        return 0.0
    return quotient(count * squares - total * total, count * (count - 1) * _SQUARE_UNITS_IN_ONE)


def _exact_pearson(count: int, x: Exact, xx: Exact, y: Exact, yy: Exact, xy: Exact) -> float:
    spreads, both = (count * xx - x * x) * (count * yy - y * y), count * xy - x * y
    if not spreads:
        return nan
    return sqrt(quotient(both * both, spreads)) * (-1 if both < 0 else 1)
