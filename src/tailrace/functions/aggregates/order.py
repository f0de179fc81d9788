"""The first and the last values, by arrival or by event time.

Each value is kept with its place in the order, so states merge rightly whichever way round.
"""

from math import inf
from operator import itemgetter

from msgspec.structs import replace

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.table_forms import with_sorted_rows
from tailrace.functions.routines import AggregateFunction
from tailrace.model.types import ArrayType

_ONE = ("value T -> T", "value T, ignore_nulls LITERAL BOOLEAN -> T")
_SEVERAL = (
    "value T, count LITERAL INTEGER -> ARRAY<T>",
    "value T, count LITERAL INTEGER, ignore_nulls LITERAL BOOLEAN -> ARRAY<T>",
)


@aggregate(
    *_ONE,
    *_SEVERAL,
    examples={
        "EARLIEST_BY_OFFSET(v) where v = NULL, 5, 6": 5,
        "EARLIEST_BY_OFFSET(v, 2, FALSE) where v = NULL, 5, 6": [None, 5],
    },
)
def earliest_by_offset(call: Call) -> AggregateFunction:
    """Return the first value to arrive, or an array of the first few, oldest first.

    NULLs are left out unless ignore_nulls is FALSE.
    """
    if "count" in call.literals:
        add = "if len({s0}) < {count}:\n    {s0}.append(({seq}, {0}))"
        return _several(call, add, keep=":{count}")
    function = _one(
        call,
        init=("None", "None"),
        add="if {s1} is None:\n    {s0}, {s1} = {0}, {seq}",
        merge="if {s1} is None or {o1} is not None and {o1} < {s1}:\n    {s0}, {s1} = {o0}, {o1}",
    )
    return with_sorted_rows(function, "{seq}", "{0}", "0")


@aggregate(
    *_ONE,
    *_SEVERAL,
    examples={
        "LATEST_BY_OFFSET(v) where v = 5, 6, NULL": 6,
        "LATEST_BY_OFFSET(v, 2) where v = 4, 5, 6": [5, 6],
    },
)
def latest_by_offset(call: Call) -> AggregateFunction:
    """Return the last value to arrive, or an array of the last few, oldest first.

    NULLs are left out unless ignore_nulls is FALSE.
    """
    if "count" in call.literals:
        add = "{s0}.append(({seq}, {0}))\nif len({s0}) > {count}:\n    del {s0}[0]"
        return _several(call, add, keep="-{count}:")
    function = _one(
        call,
        init=("None", "-{inf}"),
        add="{s0} = {0}\n{s1} = {seq}",
        merge="if {o1} >= {s1}:\n    {s0}, {s1} = {o0}, {o1}",
    )
    return with_sorted_rows(function, "{seq}", "{0}", "-1")


@aggregate(*_ONE, examples={"EARLIEST_BY_TIME(v) where v = NULL, 5, 6": 5})
def earliest_by_time(call: Call) -> AggregateFunction:
    """Return the value with the earliest event time; of several, the first to arrive.

    NULLs are left out unless ignore_nulls is FALSE.
    """
    return with_sorted_rows(_by_time(call, "<", never="{inf}"), "{time}, {seq}", "{0}", "0")


@aggregate(*_ONE, examples={"LATEST_BY_TIME(v) where v = 5, 6, NULL": 6})
def latest_by_time(call: Call) -> AggregateFunction:
    """Return the value with the latest event time; of several, the last to arrive.

    NULLs are left out unless ignore_nulls is FALSE.
    """
    return with_sorted_rows(_by_time(call, ">=", never="-{inf}"), "{time}, {seq}", "{0}", "-1")


def _by_time(call: Call, beats: str, never: str) -> AggregateFunction:
    function = _one(
        call,
        init=("None", never, "0"),
        add=f"if {{time}} {beats} {{s1}}:\n" + "    {s0}, {s1}, {s2} = {0}, {time}, {seq}",
        merge=(
            f"if ({{o1}}, {{o2}}) {beats} ({{s1}}, {{s2}}):\n"
            "    {s0}, {s1}, {s2} = {o0}, {o1}, {o2}"
        ),
    )
    return replace(function, numbers_for_merge=True)


def _one(call: Call, *, init: tuple[str, ...], add: str, merge: str) -> AggregateFunction:
    return AggregateFunction(
        label=call.name,
        type=call.types[0],
        init=init,
        add=add,
        merge=merge,
        result="{s0}",
        constants={"inf": inf},
        strict=_strict(call),
    )


def _several(call: Call, add: str, keep: str) -> AggregateFunction:
    function = AggregateFunction(
        label=call.name,
        type=ArrayType(call.types[0]),
        init=("[]",),
        add=add,
        merge="{s0} = sorted({s0} + {o0}, key={arrival})" + f"[{keep}]",
        result="list(map({value}, {s0}))",
        constants={
            "count": call.positive("count"),
            "arrival": itemgetter(0),
            "value": itemgetter(1),
        },
        strict=_strict(call),
    )
    return with_sorted_rows(function, "{seq}", "{0}", keep)


def _strict(call: Call) -> tuple[int, ...]:
    return (0,) if call.literals.get("ignore_nulls", True) else ()
