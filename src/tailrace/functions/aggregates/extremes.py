"""The least and the greatest. As in Java, NaN sorts above every other DOUBLE."""

from math import inf, nan
from typing import Any

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.table_forms import with_sorted_rows, with_sorted_values
from tailrace.functions.routines import AggregateFunction
from tailrace.model.types import BOOLEAN, BYTES, DOUBLE, STRING


@aggregate("value COMPARABLE -> COMPARABLE", examples={"MIN(v) where v = 4, NULL, 2, 9": 2})
def min_(call: Call) -> AggregateFunction:
    """Return the least value that is not NULL. NaN counts as greater than any number."""
    result = "({s0}[0] if {s0} else {nan} if {s1} else None)"
    return with_sorted_values(_extreme(call, "<"), result, nan=nan)


@aggregate("value COMPARABLE -> COMPARABLE", examples={"MAX(v) where v = 'fan', 'pump'": "pump"})
def max_(call: Call) -> AggregateFunction:
    """Return the greatest value that is not NULL. NaN counts as greater than any number."""
    result = "({nan} if {s1} else {s0}[-1] if {s0} else None)"
    return with_sorted_values(_extreme(call, ">"), result, nan=nan)


@aggregate(
    "value T, key COMPARABLE -> T",
    examples={"MIN_BY(v, k) where v = 'fan', 'pump', 'saw'; k = 3, 1, 1": "pump"},
)
def min_by(call: Call) -> AggregateFunction:
    """Return the value of the row with the least key. Rows where either is NULL are left out.

    A tie goes to the earliest time, and then to the first to arrive.
    """
    order = "*{sort_key}({1}), {time}, {seq}"
    return with_sorted_rows(_extreme_by(call, ">"), order, "{0}", "0", sort_key=sort_key)


@aggregate(
    "value T, key COMPARABLE -> T",
    examples={"MAX_BY(v, k) where v = 'fan', 'pump', 'saw'; k = 3, 1, 3": "fan"},
)
def max_by(call: Call) -> AggregateFunction:
    """Return the value of the row with the greatest key. Rows where either is NULL are left out.

    A tie goes to the earliest time, and then to the first to arrive.
    """
    order = "*{sort_key}({1}), -{time}, -{seq}"
    return with_sorted_rows(_extreme_by(call, "<"), order, "{0}", "-1", sort_key=sort_key)


def _extreme_by(call: Call, loses: str) -> AggregateFunction:
    """The fields are the best row's value, its key, and its time and arrival."""
    return AggregateFunction(
        label=call.name,
        type=call.types[0],
        init=("None", "None", "None"),
        add=(
            f"if {{s1}} is None or not {{1}} {loses} {{s1}} and "
            "{wins}({1}, ({time}, {seq}), {s1}, {s2}):\n"
            "    {s0}, {s1}, {s2} = {0}, {1}, ({time}, {seq})"
        ),
        merge=(
            "if {s1} is None or {o1} is not None and {wins}({o1}, {o2}, {s1}, {s2}):\n"
            "    {s0}, {s1}, {s2} = {o0}, {o1}, {o2}"
        ),
        result="{s0}",
        constants={"wins": _is_less if loses == ">" else _is_greater},
        strict=(0, 1),
    )


def sort_key(value: Any) -> tuple[Any, bool]:
    """Return what sorts as the value does, with NaN above infinity."""
    return (value, False) if value == value else (inf, True)


def _is_less(key: object, when: tuple[int, int], best: object, best_when: tuple[int, int]) -> bool:
    return (sort_key(key), when) < (sort_key(best), best_when)


def _is_greater(
    key: object, when: tuple[int, int], best: object, best_when: tuple[int, int]
) -> bool:
    return (sort_key(best), when) < (sort_key(key), best_when)


def _extreme(call: Call, beats: str) -> AggregateFunction:
    if call.types[0] == DOUBLE:
        return _extreme_double(call, beats)
    if call.types[0] in (STRING, BYTES, BOOLEAN):
        return _extreme_from_null(call, beats)
    return _extreme_from_infinity(call, beats)


def _extreme_from_infinity(call: Call, beats: str) -> AggregateFunction:
    """No value of these types is infinite, so an infinity can stand for none."""
    return AggregateFunction(
        label=call.name,
        type=call.types[0],
        init=("{none}",),
        add=f"if {{0}} {beats} {{s0}}:\n    {{s0}} = {{0}}",
        merge=f"if {{o0}} {beats} {{s0}}:\n    {{s0}} = {{o0}}",
        result="(None if {s0} == {none} else {s0})",
        constants={"none": inf if beats == "<" else -inf},
        strict=(0,),
        by_columns=(call.name.lower(),),
    )


def _extreme_from_null(call: Call, beats: str) -> AggregateFunction:
    return AggregateFunction(
        label=call.name,
        type=call.types[0],
        init=("None",),
        add=f"if {{s0}} is None or {{0}} {beats} {{s0}}:\n    {{s0}} = {{0}}",
        merge=(
            f"if {{o0}} is not None and ({{s0}} is None or {{o0}} {beats} {{s0}}):\n"
            "    {s0} = {o0}"
        ),
        result="{s0}",
        strict=(0,),
    )


def _extreme_double(call: Call, beats: str) -> AggregateFunction:
    """The fields are the best number, NaN until there is one, and whether a NaN was added.

    Every comparison with NaN is false, so one test finds a new best, the first value and a NaN.
    """
    return AggregateFunction(
        label=call.name,
        type=DOUBLE,
        init=("{nan}", "False"),
        add=(
            f"if not {{s0}} {beats}= {{0}}:\n"
            "    if {0} == {0}:\n"
            "        {s0} = {0}\n"
            "    else:\n"
            "        {s1} = True"
        ),
        merge=(
            f"if not {{s0}} {beats}= {{o0}} and {{o0}} == {{o0}}:\n"
            "    {s0} = {o0}\n"
            "if {o1}:\n"
            "    {s1} = True"
        ),
        result=(
            "({s0} if {s0} == {s0} or {s1} else None)"
            if beats == "<"
            else "({nan} if {s1} else {s0} if {s0} == {s0} else None)"
        ),
        constants={"nan": nan},
        strict=(0,),
        by_columns=(call.name.lower(), ""),
    )
