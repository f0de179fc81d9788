"""Aggregates that depend on where values stand once sorted. NaN sorts above every number."""

from bisect import bisect_left
from heapq import heappop, heappush, heappushpop
from math import isfinite, nan
from operator import itemgetter, neg
from typing import Any

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.extremes import sort_key
from tailrace.functions.aggregates.table_forms import greatest, with_sorted_rows, with_sorted_values
from tailrace.functions.routines import AggregateFunction
from tailrace.model.errors import AnalysisError
from tailrace.model.types import DOUBLE, ArrayType, SqlType, StructType

# The two parts of a sort key, what breaks a tie, and the item. A list of them is worst first.
Entry = tuple[Any, bool, int, Any]

_rank = itemgetter(slice(3))


@aggregate(
    "value COMPARABLE, k LITERAL INTEGER -> ARRAY",
    "value COMPARABLE, others T..., k LITERAL INTEGER -> ARRAY<STRUCT>",
    examples={
        "TOPK(v, 3) where v = 5, 9, 1, 9": [9, 9, 5],
        "TOPK(v, w, 1) where v = 5, 9; w = 'fan', 'saw'": [{"sort_col": 9, "col0": "saw"}],
    },
)
def topk(call: Call) -> AggregateFunction:
    """Return the k greatest values that are not NULL, greatest first; of equals, the first to come.

    With other columns, each item is a struct with the fields `sort_col`, `col0`, `col1` and so on.
    """
    types = call.types[:-1]
    if len(types) == 1:
        return _top(call, types[0], "{0}", distinct=False)
    names = ["sort_col", *(f"col{index}" for index in range(len(types) - 1))]
    item = ", ".join(f"{name!r}: {{{index}}}" for index, name in enumerate(names))
    struct = StructType(tuple(zip(names, types, strict=True)))
    return _top(call, struct, "{{" + item + "}}", distinct=False)


@aggregate(
    "value COMPARABLE, k LITERAL INTEGER -> ARRAY",
    examples={"TOPKDISTINCT(v, 3) where v = 5, 9, 1, 9": [9, 5, 1]},
)
def topkdistinct(call: Call) -> AggregateFunction:
    """Return the k greatest distinct values that are not NULL, greatest first."""
    return _top(call, call.types[0], "{0}", distinct=True)


@aggregate(
    "value NUMBER, fraction LITERAL NUMBER -> DOUBLE",
    examples={"PERCENTILE(v, 0.5) where v = 40, 10, 20, 30": 25.0},
)
def percentile(call: Call) -> AggregateFunction:
    """Return the value that stands at a fraction from 0 to 1 of the way through the sorted values.

    It is exact, so every value is kept, and interpolates as PERCENTILE_CONT does in standard SQL.
    """
    fraction = float(call.literals["fraction"])
    if not 0 <= fraction <= 1:
        raise AnalysisError(
            f"The fraction of PERCENTILE is {call.literals['fraction']}.",
            fix="Give a number from 0 to 1, such as 0.95 for the 95th percentile.",
        )
    function = AggregateFunction(
        label=call.name,
        type=DOUBLE,
        init=("[]", "[]", "[]", "0"),  # See `_percentile`.
        add="if {0} == {0}:\n    {s0}.append({0})\nelse:\n    {s3} += 1",
        merge="{s0} += {o0}\n{s0} += map({neg}, {o1})\n{s0} += {o2}\n{s3} += {o3}",
        result="{percentile}({s0}, {s1}, {s2}, {s3}, {fraction})",
        constants={"percentile": _percentile, "fraction": fraction, "neg": neg},
        parameters=(DOUBLE, None),
        strict=(0,),
        grows=True,
    )
    return with_sorted_values(function, "{of_sorted}({s0}, {s1}, {fraction})", of_sorted=_of_sorted)


def _top(call: Call, item_type: SqlType, item: str, *, distinct: bool) -> AggregateFunction:
    tie = "0" if distinct else "-{seq}"
    function = AggregateFunction(
        label=call.name,
        type=ArrayType(item_type),
        init=("[]",),
        add=(
            "if len({s0}) < {k} or not {0} <= {s0}[0][0]:\n"
            f"    {{enter}}({{s0}}, (*{{sort_key}}({{0}}), {tie}, {item}), {{k}}, {distinct})"
        ),
        merge=f"for {{t}} in reversed({{o0}}):\n    {{enter}}({{s0}}, {{t}}, {{k}}, {distinct})",
        result="list(map({item}, reversed({s0})))",
        constants={
            "k": call.positive("k"),
            "enter": _enter,
            "sort_key": sort_key,
            "item": itemgetter(3),
        },
        strict=(0,),
    )
    if item != "{0}":
        return with_sorted_rows(function, "*{sort_key}({0}), -{seq}", item, ": -{k} - 1 : -1")
    result = f"{{greatest}}({{s0}}, {{s1}}, {{k}}, {distinct})"
    return with_sorted_values(function, result, greatest=greatest)


def _enter(entries: list[Entry], entry: Entry, k: int, distinct: bool) -> None:
    index = bisect_left(entries, _rank(entry), key=_rank)
    if distinct and index < len(entries) and _rank(entries[index]) == _rank(entry):
        return
    entries.insert(index, entry)
    if len(entries) > k:
        del entries[0]


def _percentile(
    fresh: list[float], lower: list[float], upper: list[float], nans: int, fraction: float
) -> float | None:
    """Move the fresh values into two heaps that meet at the percentile, and read it off.

    `lower` holds its values negated. A result after one more value costs O(log n).
    """
    numbers = len(fresh) + len(lower) + len(upper)
    if not numbers:
        return nan if nans else None
    index, between = divmod(fraction * (numbers + nans - 1), 1)
    _split(fresh, lower, upper, min(int(index) + 1, numbers))
    if index + (between > 0) >= numbers:
        return nan
    return _interpolate(-lower[0], upper[0], between) if between else -lower[0]


def _of_sorted(values: list[float], nans: int, fraction: float) -> float | None:
    if not values:
        return nan if nans else None
    index, between = divmod(fraction * (len(values) + nans - 1), 1)
    if index + (between > 0) >= len(values):
        return nan
    return _interpolate(values[int(index)], values[int(index) + (between > 0)], between)


def _interpolate(low: float, high: float, between: float) -> float:
    if low == high:
        return low
    gap = high - low
    return low + gap * between if isfinite(gap) else low * (1 - between) + high * between


def _split(fresh: list[float], lower: list[float], upper: list[float], count: int) -> None:
    if lower:
        for value in fresh:
            heappush(upper, -heappushpop(lower, -value))
    else:
        fresh.sort()  # A sorted list is a heap.
        lower += map(neg, reversed(fresh[:count]))
        upper += fresh[count:]
    fresh.clear()
    while len(lower) < count:
        heappush(lower, -heappop(upper))
