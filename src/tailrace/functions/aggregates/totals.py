"""Counts, sums and means."""

from decimal import Decimal

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.exact_sums import with_exact_sums
from tailrace.functions.routines import AggregateFunction
from tailrace.model.types import BIGINT, DOUBLE, INTEGER_RANGES, ArrayType, DecimalType, SqlType

# Room for ten billion of the largest value that the column can hold.
_SUM_EXTRA_DIGITS = 10


@aggregate(
    "-> BIGINT",
    "value ANY -> BIGINT",
    examples={"COUNT(*) where v = 7, NULL, 7": 3, "COUNT(v) where v = 7, NULL, 7": 2},
)
def count(call: Call) -> AggregateFunction:
    """Count the rows whose value is not NULL. `COUNT(*)` and `COUNT()` count every row."""
    return AggregateFunction(
        label=call.name,
        type=BIGINT,
        init=("0",),
        add="{s0} += 1",
        retract="{s0} -= 1",
        merge="{s0} += {o0}",
        result="{s0}",
        empty="0",
        strict=(0,) if call.types else (),
        by_columns=("count" if call.types else "count_all",),
    )


@aggregate(
    "value NUMBER -> NUMBER",
    examples={"SUM(v) where v = 2, NULL, 3": 5, "SUM(v) where v = 0.10, 0.20": Decimal("0.30")},
)
def sum_(call: Call) -> AggregateFunction:
    """Add up the values that are not NULL, starting from 0.

    Integers give a BIGINT. Decimals are added exactly; they keep their scale and gain ten digits.
    A sum that does not fit its type is logged and gives NULL.
    """
    return _total(call.name, call.types[0], "{0}")


@aggregate(
    "values ARRAY<NUMBER> -> NUMBER",
    examples={"SUM_LIST(v) where v = ARRAY[1, 2], ARRAY[4, NULL]": 7},
)
def sum_list(call: Call) -> AggregateFunction:
    """Add up the items of every array, as SUM would."""
    array = call.types[0]
    assert isinstance(array, ArrayType)
    return _total(call.name, array.item, "sum(filter(None, {0}))")


@aggregate("value NUMBER -> DOUBLE", examples={"AVG(v) where v = 1, NULL, 2": 1.5})
def avg(call: Call) -> AggregateFunction:
    """Return the mean of the values that are not NULL, or NULL if there are none."""
    function = AggregateFunction(
        label=call.name,
        type=DOUBLE,
        init=("0.0" if call.types[0] == DOUBLE else "0", "0"),
        add="{s0} += {0}\n{s1} += 1",
        retract="{s0} -= {0}\n{s1} -= 1",
        merge="{s0} += {o0}\n{s1} += {o1}",
        result="(float({s0}) / {s1} if {s1} else None)",
        strict=(0,),
        by_columns=("sum", "count"),
    )
    if call.types[0] != DOUBLE:
        return function
    return with_exact_sums(
        function, ("{0}",), "{0}", "({quotient}({s0}, {s1} * {one}) if {s1} else None)"
    )


def _total(label: str, item: SqlType, term: str) -> AggregateFunction:
    type_, zero, bounds = _sum_type(item)
    checked = "({s0} if {low} <= {s0} <= {high} else {overflow}({s0}, {type}))"
    function = AggregateFunction(
        label=label,
        type=type_,
        init=("{zero}",) if isinstance(zero, Decimal) else (repr(zero),),
        add="{s0} += " + term,
        retract="{s0} -= " + term,
        merge="{s0} += {o0}",
        result=checked if bounds else "{s0}",
        constants={"zero": zero, "type": type_, "overflow": _overflow}
        | dict(zip(("low", "high"), bounds, strict=False)),
        strict=(0,),
        by_columns=("sum",) if term == "{0}" else (),
    )
    if item != DOUBLE:
        return function
    return with_exact_sums(function, (term,), term, "{quotient}({s0}, {one})")


def _sum_type(item: SqlType) -> tuple[SqlType, object, tuple[object, ...]]:
    """Return the type of a sum, its zero, and its least and greatest values if it has any."""
    if item == DOUBLE:
        return DOUBLE, 0.0, ()
    if not isinstance(item, DecimalType):
        return BIGINT, 0, INTEGER_RANGES[BIGINT]
    wide = DecimalType(item.precision + _SUM_EXTRA_DIGITS, item.scale)
    greatest = Decimal((0, (9,) * wide.precision, -wide.scale))
    return wide, Decimal((0, (0,), -wide.scale)), (greatest.copy_negate(), greatest)


def _overflow(total: object, type_: SqlType) -> None:
    raise OverflowError(f"The sum {total} does not fit {type_}. Cast the values to a wider type.")
