"""Aggregates that remember the values themselves, or each distinct one."""

from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import replace

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.routines import AggregateFunction
from tailrace.model.errors import AnalysisError
from tailrace.model.keys import freeze
from tailrace.model.types import BIGINT, DOUBLE, STRING, ArrayType, MapType, is_nested

_HISTOGRAM_ENTRIES = 1000


@aggregate("value T -> ARRAY<T>", examples={"COLLECT_LIST(v) where v = 2, NULL, 2": [2, None, 2]})
def collect_list(call: Call) -> AggregateFunction:
    """Return every value, NULLs included, in order of arrival.

    The property ksql.functions.collect_list.limit keeps only the first so many.
    """
    limit = _limit(call)
    function = AggregateFunction(
        label=call.name,
        type=ArrayType(call.types[0]),
        init=("[]",),
        add=_while_room("{s0}.append({0})", limit),
        retract="{remove_last}({s0}, {0})",
        merge="{s0} += {o0}" + ("" if limit is None else "[: {limit} - len({s0})]"),
        result="{s0}[:]",
        constants={"limit": limit, "remove_last": _remove_last},
        ordered=True,
        grows=True,
    )
    # Over a table, values past the limit are kept too: a retraction may bring them within it.
    over_table = replace(function, add="{s0}.append({0})", result="{s0}[: {limit}]")
    return replace(function, over_table=over_table)


@aggregate(
    "text STRING -> STRING",
    "text STRING, separator LITERAL STRING -> STRING",
    examples={"STRING_AGG(v, ' > ') where v = 'idle', NULL, 'run'": "idle > run"},
)
def string_agg(call: Call) -> AggregateFunction:
    """Join the texts that are not NULL, in order of arrival. The default separator is a comma."""
    return AggregateFunction(
        label=call.name,
        type=STRING,
        init=("[]",),
        add="{s0}.append({0})",
        retract="{remove_last}({s0}, {0})",
        merge="{s0} += {o0}",
        result="{separator}.join({s0}) if {s0} else None",
        constants={"separator": call.literals.get("separator", ","), "remove_last": _remove_last},
        strict=(0,),
        ordered=True,
        grows=True,
    )


@aggregate("value T -> ARRAY<T>", examples={"COLLECT_SET(v) where v = 2, NULL, 2": [2, None]})
def collect_set(call: Call) -> AggregateFunction:
    """Return each distinct value, NULL included, in order of first arrival.

    The property ksql.functions.collect_set.limit keeps only the first so many.
    """
    limit = _limit(call)
    function = AggregateFunction(
        label=call.name,
        type=ArrayType(call.types[0]),
        init=("dict()",),
        add=_while_room(f"{{s0}}.setdefault({_identity(call)}, {{0}})", limit),
        merge="{merge_sets}({s0}, {o0}, {limit})",
        result="list({s0}.values())",
        constants={"limit": limit, "freeze": freeze, "merge_sets": _merge_sets},
        ordered=True,
        grows=True,
    )
    over_table = replace(
        _counted_values(call),
        type=function.type,
        result="list({s1}.values())[: {limit}]",
        constants={**_COUNTING, "limit": limit},
        ordered=True,
    )
    return replace(function, over_table=over_table)


@aggregate("value ANY -> BIGINT", examples={"COUNT_DISTINCT(v) where v = 7, 8, NULL, 7": 2})
def count_distinct(call: Call) -> AggregateFunction:
    """Count the distinct values that are not NULL. The count is exact, so each value is kept."""
    function = AggregateFunction(
        label=call.name,
        type=BIGINT,
        init=("set()",),
        add=f"{{s0}}.add({_identity(call)})",
        merge="{s0} |= {o0}",
        result="len({s0})",
        empty="0",
        constants={"freeze": freeze},
        strict=(0,),
        grows=True,
    )
    over_table = replace(
        function,
        init=("dict()",),  # How many rows have each value.
        add=f"{{t}} = {_identity(call)}\n" + "{s0}[{t}] = {s0}.get({t}, 0) + 1",
        retract=f"{{uncount}}({{s0}}, {_identity(call)})",
        merge="{merge_counts}({s0}, {o0})",
        constants=_COUNTING,
    )
    return replace(function, over_table=over_table)


@aggregate(
    "value STRING -> MAP<STRING, BIGINT>",
    examples={"HISTOGRAM(v) where v = 'on', 'off', 'on'": {"on": 2, "off": 1}},
)
def histogram(call: Call) -> AggregateFunction:
    """Return how often each string occurs, for the first 1,000 distinct ones. NULL is left out."""
    # Strings past the limit are counted too: a merge or a retraction may bring them within it.
    return AggregateFunction(
        label=call.name,
        type=MapType(STRING, BIGINT),
        init=("dict()",),
        add="{s0}[{0}] = {s0}.get({0}, 0) + 1",
        retract="{uncount}({s0}, {0})",
        merge="{merge_counts}({s0}, {o0})",
        result="{first_counts}({s0})",
        constants={
            "uncount": _uncount,
            "merge_counts": _merge_counts,
            "first_counts": _first_counts,
        },
        strict=(0,),
        ordered=True,
        grows=True,
    )


@aggregate("value T -> T", examples={"ATTR(v) where v = 4, 4": 4, "ATTR(v) where v = 4, 5": None})
def attr(call: Call) -> AggregateFunction:
    """Return the value that every row of the group has, or NULL if they differ."""
    return _counted_values(call)


def _counted_values(call: Call) -> AggregateFunction:
    """Return an aggregate that counts each distinct value. Its result is that of ATTR."""
    return AggregateFunction(
        label=call.name,
        type=call.types[0],
        init=("dict()", "dict()"),  # Counts and values, both by identity.
        add=f"{{t}} = {_identity(call)}\n" + "{s0}[{t}] = {s0}.get({t}, 0) + 1\n{s1}[{t}] = {0}",
        retract=(
            f"{{t}} = {_identity(call)}\n"
            "{uncount}({s0}, {t})\n"
            "if {t} not in {s0}:\n"
            "    {s1}.pop({t}, None)"
        ),
        merge="{merge_counts}({s0}, {o0})\n{s1}.update({o1})",
        result="(next(iter({s1}.values())) if len({s1}) == 1 else None)",
        constants=_COUNTING,
        grows=True,
    )


def _identity(call: Call) -> str:
    """Return an expression for the argument as a dictionary key."""
    if call.types[0] == DOUBLE:
        return "({0} if {0} == {0} else 'NaN')"
    return "{freeze}({0})" if is_nested(call.types[0]) else "{0}"


def _limit(call: Call) -> int | None:
    name = f"ksql.functions.{call.name.lower()}.limit"
    text = call.properties.get(name, "-1")
    try:
        limit = int(text)
    except ValueError:
        raise AnalysisError(
            f"The property {name} is {text!r}.", fix="Set it to a whole number, or -1 for no limit."
        ) from None
    return None if limit < 0 else limit


def _while_room(statement: str, limit: int | None) -> str:
    return statement if limit is None else "if len({s0}) < {limit}:\n    " + statement


def _remove_last(values: list[Any], value: object) -> None:
    """Take out the last occurrence, as ksqlDB does. Format 1 stored none past the limit."""
    is_plain = value == value and not isinstance(value, list | dict)
    identities = values[::-1] if is_plain else [freeze(each) for each in reversed(values)]
    with suppress(ValueError):
        del values[-1 - identities.index(freeze(value))]


def _merge_sets(values: dict[Any, Any], others: dict[Any, Any], limit: int | None) -> None:
    for identity, value in others.items():
        if len(values) == limit:
            return
        values.setdefault(identity, value)


def _uncount(counts: dict[Any, int], identity: object) -> None:
    if counts.get(identity, 0) > 1:
        counts[identity] -= 1
    else:
        counts.pop(identity, None)


def _merge_counts(counts: dict[Any, int], others: dict[Any, int]) -> None:
    for identity, count in others.items():
        counts[identity] = counts.get(identity, 0) + count


def _first_counts(counts: dict[str, int]) -> dict[str, int]:
    if len(counts) <= _HISTOGRAM_ENTRIES:
        return counts.copy()
    return dict(islice(counts.items(), _HISTOGRAM_ENTRIES))


_COUNTING = {"freeze": freeze, "uncount": _uncount, "merge_counts": _merge_counts}
