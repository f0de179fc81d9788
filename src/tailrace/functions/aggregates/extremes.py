"""The least and the greatest. As in Java, NaN sorts above every other DOUBLE."""

from math import inf, nan

from tailrace.functions.aggregates.definition import Call, aggregate
from tailrace.functions.routines import Accumulator
from tailrace.model.types import BOOLEAN, BYTES, DOUBLE, STRING


@aggregate("value COMPARABLE -> COMPARABLE", examples={"MIN(v) where v = 4, NULL, 2, 9": 2})
def min_(call: Call) -> Accumulator:
    """Return the least value that is not NULL. NaN counts as greater than any number."""
    return _extreme(call, "<")


@aggregate("value COMPARABLE -> COMPARABLE", examples={"MAX(v) where v = 'fan', 'pump'": "pump"})
def max_(call: Call) -> Accumulator:
    """Return the greatest value that is not NULL. NaN counts as greater than any number."""
    return _extreme(call, ">")


def _extreme(call: Call, beats: str) -> Accumulator:
    if call.types[0] == DOUBLE:
        return _extreme_double(call, beats)
    if call.types[0] in (STRING, BYTES, BOOLEAN):
        return _extreme_from_null(call, beats)
    return _extreme_from_infinity(call, beats)


def _extreme_from_infinity(call: Call, beats: str) -> Accumulator:
    """No value of these types is infinite, so an infinity can stand for none."""
    return Accumulator(
        label=call.name,
        type=call.types[0],
        init=("{none}",),
        add=f"if {{0}} {beats} {{s0}}:\n    {{s0}} = {{0}}",
        merge=f"if {{o0}} {beats} {{s0}}:\n    {{s0}} = {{o0}}",
        result="(None if {s0} == {none} else {s0})",
        constants={"none": inf if beats == "<" else -inf},
        strict=(0,),
    )


def _extreme_from_null(call: Call, beats: str) -> Accumulator:
    return Accumulator(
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


def _extreme_double(call: Call, beats: str) -> Accumulator:
    """The cells are the best number, NaN until there is one, and whether a NaN was added.

    Every comparison with NaN is false, so one test finds a new best, the first value and a NaN.
    """
    return Accumulator(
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
    )
