"""The forms that aggregates such as MAX take over a table, where a row can change or go.

When the greatest row leaves, the next greatest must be known. So these keep all of a group's
values, in order, and a change costs one binary search.
"""

from bisect import bisect_left, insort
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from tailrace.functions.routines import AggregateFunction

_CONSTANTS = {"insort": insort, "bisect_left": bisect_left, "last_item": itemgetter(-1)}


def with_sorted_values(
    inner: AggregateFunction, result: str, **constants: object
) -> AggregateFunction:
    """Give an aggregate a form whose fields are its values in order, and a count of its NaNs."""
    over_table = replace(
        inner,
        init=("[]", "0"),
        add="if {0} == {0}:\n    {insort}({s0}, {0})\nelse:\n    {s1} += 1",
        retract="if {0} == {0}:\n    del {s0}[{bisect_left}({s0}, {0})]\nelse:\n    {s1} -= 1",
        merge="{s0} = sorted({s0} + {o0})\n{s1} += {o1}",
        result=result,
        constants={**inner.constants, **_CONSTANTS, **constants},
        grows=True,
    )
    return replace(inner, over_table=over_table)


def with_sorted_rows(
    inner: AggregateFunction, order: str, item: str, kept: str, **constants: object
) -> AggregateFunction:
    """Give an aggregate a form that keeps an `item` for each row, sorted by the values of `order`.

    `order` must include `{seq}`. `kept` is the index of the item that is the result, or a slice.
    The fields are the sorted entries, and the order of each by its row's primary key.
    """
    is_slice = ":" in kept
    over_table = replace(
        inner,
        init=("[]", "dict()"),
        add=f"{{s1}}[{{row}}] = {{t}} = ({order},)\n{{insort}}({{s0}}, (*{{t}}, {item}))",
        retract="del {s0}[{bisect_left}({s0}, {s1}.pop({row}))]",
        merge="{s0} = sorted({s0} + {o0})\n{s1}.update({o1})",
        result=f"list(map({{last_item}}, {{s0}}[{kept}]))"
        if is_slice
        else f"({{s0}}[{kept}][-1] if {{s0}} else None)",
        constants={**inner.constants, **_CONSTANTS, **constants},
        grows=True,
    )
    return replace(inner, over_table=over_table)


def greatest(values: list[Any], nans: int, count: int, distinct: bool) -> list[Any]:
    """Return the greatest of some sorted values and NaNs, greatest first."""
    found, end = [float("nan")] * min(nans, 1 if distinct else count), len(values)
    while end and len(found) < count:
        found.append(values[end - 1])
        end = bisect_left(values, found[-1]) if distinct else end - 1
    return found
