"""Aggregates that describe a series of readings in event time."""

from math import inf, nan
from typing import Any

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.aggregates.held_values import HeldValues, held_aggregate
from tailrace.functions.routines import AggregateFunction
from tailrace.model.errors import AnalysisError
from tailrace.model.types import BIGINT, BOOLEAN, DOUBLE, StructType

_SUMMARY_FIELDS = {
    "count": "0",
    "total": "0",
    "least": "{inf}",
    "least_at": "{inf}",
    "most": "-{inf}",
    "most_at": "{inf}",
    "nan_at": "{inf}",
    "first": "None",
    "first_at": "{inf}",
    "first_seq": "0",
    "last": "None",
    "last_at": "-{inf}",
    "last_seq": "0",
}
_SUMMARY_ADD = """\
{count} += 1
{total} += {0}
if {0} <= {least} and ({0} < {least} or {time} < {least_at}):
    {least}, {least_at} = {0}, {time}
if not {0} < {most}:
    if {0} != {0}:
        {nan_at} = min({nan_at}, {time})
    elif {0} > {most} or {time} < {most_at}:
        {most}, {most_at} = {0}, {time}
if {time} < {first_at}:
    {first}, {first_at}, {first_seq} = {0}, {time}, {seq}
if {time} >= {last_at}:
    {last}, {last_at}, {last_seq} = {0}, {time}, {seq}"""
_SUMMARY_MERGE = """\
{count} += {other_count}
{total} += {other_total}
if ({other_least}, {other_least_at}) < ({least}, {least_at}):
    {least}, {least_at} = {other_least}, {other_least_at}
if ({most}, {other_most_at}) < ({other_most}, {most_at}):
    {most}, {most_at} = {other_most}, {other_most_at}
{nan_at} = min({nan_at}, {other_nan_at})
if ({other_first_at}, {other_first_seq}) < ({first_at}, {first_seq}):
    {first}, {first_at}, {first_seq} = {other_first}, {other_first_at}, {other_first_seq}
if ({other_last_at}, {other_last_seq}) >= ({last_at}, {last_seq}):
    {last}, {last_at}, {last_seq} = {other_last}, {other_last_at}, {other_last_seq}"""

_QUALITY = StructType(
    (
        ("SOURCE_COUNT", BIGINT),
        ("EXPECTED_COUNT", BIGINT),
        ("COLLECTION_RATE", DOUBLE),
        ("MISSING_COUNT", BIGINT),
        ("IS_EMPTY", BOOLEAN),
        ("IS_PARTIAL", BOOLEAN),
    )
)


@aggregate(
    "value NUMBER -> STRUCT<COUNT, MIN, MIN_AT, MAX, MAX_AT, MEAN, FIRST, FIRST_AT, LAST, LAST_AT>",
    examples={"SUMMARY(v)->MAX_AT where v = 3, 8, 8": 1000, "SUMMARY(v)->LAST where v = 3, 8": 8},
)
def summary(call: Call) -> AggregateFunction:
    """Describe the values that are not NULL, or return NULL if there are none.

    The _AT fields are event times in epoch ms. First and last go by event time, and a tied
    minimum or maximum takes the earliest.
    """
    value = call.types[0]
    names = (
        "COUNT",
        "MIN",
        "MIN_AT",
        "MAX",
        "MAX_AT",
        "MEAN",
        "FIRST",
        "FIRST_AT",
        "LAST",
        "LAST_AT",
    )
    types = (BIGINT, value, BIGINT, value, BIGINT, DOUBLE, value, BIGINT, value, BIGINT)
    shown = ", ".join(f"{{{field}}}" for field in _SUMMARY_FIELDS if not field.endswith("_seq"))
    return AggregateFunction(
        label=call.name,
        type=StructType(tuple(zip(names, types, strict=True))),
        init=tuple(_SUMMARY_FIELDS.values()),
        add=_number_fields(_SUMMARY_ADD),
        merge=_number_fields(_SUMMARY_MERGE),
        result=f"{{summarise}}({{names}}, {_number_fields(shown)})",
        constants={"inf": inf, "summarise": _summarise, "names": names},
        strict=(0,),
    )


@aggregate(
    f"interval_ms LITERAL INTEGER -> STRUCT<{', '.join(name for name, _ in _QUALITY.fields)}>",
    examples={"QUALITY(1000)->MISSING_COUNT where v = 1, 2, 3": 7},
)
def quality(call: Call) -> AggregateFunction:
    """Compare the distinct event times in a window with one sample per interval.

    The expected count is the window's length over the interval, rounded up. The collection rate
    is at most 1. An empty window is both empty and partial.
    """
    if call.window is None or call.window.kind == "SESSION":
        raise AnalysisError(
            "QUALITY needs a window of a set length, and "
            + ("this query has none." if call.window is None else "a SESSION has none."),
            fix="Use a TUMBLING, HOPPING or SLIDING window.",
        )
    return AggregateFunction(
        label=call.name,
        type=_QUALITY,
        init=("set()",),
        add="{s0}.add({time})",
        merge="{s0} |= {o0}",
        result="{assess}(len({s0}), {end} - {start}, {interval_ms})",
        empty="{assess}(0, {end} - {start}, {interval_ms})",
        constants={"assess": _assess, "interval_ms": call.positive("interval_ms")},
        grows=True,
        needs_window=True,
    )


@aggregate(
    "value NUMBER -> DOUBLE",
    "value NUMBER, max_hold LITERAL INTERVAL -> DOUBLE",
    examples={
        "TIME_WEIGHTED_AVG(v) where v = 10, NULL, NULL, NULL, 40, 40": 16.0,
        "TIME_WEIGHTED_AVG(v, INTERVAL '2' SECOND) where v = 10, NULL, NULL, NULL, 40, 40": 20.0,
    },
)
def time_weighted_avg(call: Call) -> AggregateFunction:
    """Return the mean over time, where each value holds until the next. NULLs are left out.

    A window starts with the value held from before it, or else at the key's first value. Its last
    value holds to its end, or to stream time if that is earlier. With max_hold, no value holds for
    longer than that, and time with no value is left out of the mean. Without it, a value is carried
    into a window for up to a week, or for the window's RETENTION or FILL EMPTY time if that is
    longer. With no window, the mean is from the first value to the last, and every value is kept.
    Of values with one time, the last to arrive counts.
    """
    return held_aggregate(call, HeldValues, "mean", DOUBLE, parameter=DOUBLE)


def _number_fields(template: str) -> str:
    for index, field in enumerate(_SUMMARY_FIELDS):
        template = template.replace(f"{{{field}}}", f"{{s{index}}}")
        template = template.replace(f"{{other_{field}}}", f"{{o{index}}}")
    return template


def _summarise(names: tuple[str, ...], count: int, *fields: Any) -> dict[str, Any] | None:
    if not count:
        return None
    total, least, least_at, most, most_at, nan_at, *ends = fields
    if nan_at != inf:
        most, most_at = nan, nan_at
    if least_at == inf:
        least, least_at = nan, nan_at
    values = (count, least, least_at, most, most_at, float(total) / count, *ends)
    return dict(zip(names, values, strict=True))


def _assess(count: int, length_ms: int, interval_ms: int) -> dict[str, object]:
    expected = -(-length_ms // interval_ms)
    return {
        "SOURCE_COUNT": count,
        "EXPECTED_COUNT": expected,
        "COLLECTION_RATE": min(count / expected, 1.0),
        "MISSING_COUNT": max(expected - count, 0),
        "IS_EMPTY": count == 0,
        "IS_PARTIAL": count < expected,
    }
