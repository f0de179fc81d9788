"""Tells a length of time from a point in time. Both can be a BIGINT of milliseconds.

`a - b` of two times is a length, and must not be read as a date in 1970. What an expression is
shows only in how it is written. A BIGINT column could be either, except a source's TIMESTAMP.
"""

from collections.abc import Sequence
from typing import Literal

from tailrace.functions.routines import Routine
from tailrace.model.errors import AnalysisError
from tailrace.model.types import BIGINT, DATE, DOUBLE, INTEGER, TIMESTAMP
from tailrace.model.windows import UNITS_MS
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.building import apply
from tailrace.plan.terms import Slot, Term, Value
from tailrace.sql import expressions as sql

Meaning = Literal["time", "length", "number"] | None  # None if it could be any of them.

TAKE_EPOCH_MS = frozenset({"DATE_PART", "DATE_TRUNC", "TIMESTAMPDIFF"})
_TIME_COLUMNS = ("ROWTIME", "WINDOWSTART", "WINDOWEND")
_GIVE_ONE_OF_THEIR_VALUES = ("MIN", "MAX", "LAG", "LEAD", "FIRST_VALUE", "LAST_VALUE")
_RESULTS: dict[tuple[Meaning, str, Meaning], Meaning] = {
    ("time", "-", "time"): "length",
    ("time", "+", "length"): "time",
    ("time", "-", "length"): "time",
    ("time", "+", "number"): "time",
    ("time", "-", "number"): "time",
    ("time", "+", None): "time",
    ("length", "+", "time"): "time",
    ("length", "+", "length"): "length",
    ("length", "-", "length"): "length",
    ("length", "*", "number"): "length",
    ("length", "*", None): "length",
    ("length", "/", "number"): "length",
    ("number", "*", "length"): "length",
    (None, "*", "length"): "length",
}
# Each part of a length is what is left of it below the next larger unit.
_LARGER = {"MILLISECOND": "MINUTE", "SECOND": "MINUTE", "MINUTE": "HOUR", "HOUR": "DAY", "DAY": ""}


def meaning_of(binder: Binder, node: sql.Expression) -> Meaning:
    match node:
        case sql.Interval():
            return "length"
        case sql.Constant(value=int()):
            return "number"
        case sql.Sign(operand=inner) | sql.FunctionCall(sql.Name(text="ABS"), (inner,)):
            return None if (meaning := meaning_of(binder, inner)) == "time" else meaning
        case sql.Arithmetic():
            meaning = meaning_of(binder, node.first)
            for operator, part in node.rest:
                meaning = _RESULTS.get((meaning, operator, meaning_of(binder, part)))
            return meaning
    if _is_epoch_ms(node):
        return "time"
    term = binder.bind(node)
    is_time = term.type in (TIMESTAMP, DATE) or (isinstance(term, Slot) and term.is_epoch_ms)
    return "time" if is_time else None


def _is_epoch_ms(node: sql.Expression) -> bool:
    if isinstance(node, sql.FunctionCall):
        if node.name.text in _GIVE_ONE_OF_THEIR_VALUES:
            return any(map(_is_epoch_ms, node.arguments[:1]))
        return node.name.text == "UNIX_TIMESTAMP"
    return isinstance(node, sql.ColumnName) and node.name in _TIME_COLUMNS


def on_length(binder: Binder, call: sql.FunctionCall, terms: Sequence[Term]) -> Term | None:
    """Check the numbers that a function would take as times. Return a part of a length, or None."""
    name = call.name.text.upper()
    for node, term in zip(call.arguments[1:], terms[1:], strict=True):
        if term.type not in (BIGINT, INTEGER):
            continue
        meaning, text = meaning_of(binder, node), node.span.text
        if meaning == "length" and name == "DATE_PART":
            return _part_of_length(call, terms)
        if meaning == "length":
            cause = f"{name} needs a time, but {text} is a length of time."
            fix = "To count its whole units, write TIMESTAMPDIFF(MINUTE, from, to)."
            raise AnalysisError(cause, span=node.span, fix=fix)
        if meaning is None and name == "DATE_PART":
            cause = f"{text} is a number, and nothing shows if it is a time or a length of time."
            fix = (
                f"For epoch milliseconds, write FROM_UNIXTIME({text}). For a length in "
                f"milliseconds, write ({text}) * INTERVAL '1' MILLISECOND."
            )
            raise AnalysisError(cause, span=node.span, fix=fix)
    return None


def _part_of_length(call: sql.FunctionCall, terms: Sequence[Term]) -> Term:
    """As in standard SQL, the parts of a negative length are negative."""
    if len(terms) > 2:
        raise AnalysisError("A length of time has no time zone.", fix="Leave the zone out.")
    part = str(terms[0].value).upper().removesuffix("S") if isinstance(terms[0], Value) else ""
    if part == "EPOCH":
        template = "{0} / 1000"
    elif part in _LARGER:
        rest = f" % {UNITS_MS[_LARGER[part]]}" if _LARGER[part] else ""
        template = f"abs({{0}}){rest} // {UNITS_MS[part]} * (-1 if {{0}} < 0 else 1)"
    else:
        cause = f"A length of time has only the parts {', '.join(_LARGER)} and EPOCH."
        fix = "To count months or years, write TIMESTAMPDIFF(MONTH, from, to)."
        raise AnalysisError(cause, span=call.arguments[0].span, fix=fix)
    routine = Routine(
        label=f"{part} OF",
        type=DOUBLE if part == "EPOCH" else BIGINT,
        template=template,
        strict=(0,),
        can_fail=False,
        nullable=False,
    )
    return apply(routine, terms[1])
