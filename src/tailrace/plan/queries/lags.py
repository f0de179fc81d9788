"""LAG(value[, rows back[, default]]) OVER (PARTITION BY ...)."""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.types import INTEGER_RANGES, NULL
from tailrace.model.widening import common_type
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.steps import Lag, Step
from tailrace.plan.terms import Slot, Term, Value
from tailrace.sql.expressions import FunctionCall

MAX_LAGS = 100  # Each LAG is a step, and so makes the plan one level deeper.


def add_lag(
    step: Step,
    call: FunctionCall,
    arguments: Sequence[Term],
    partition: Sequence[Term],
    binder: Binder,
) -> tuple[Step, Slot]:
    """Return the steps that compute this LAG, and its slot. Equal calls share one."""
    if step.is_table:
        raise AnalysisError(
            "LAG needs a stream: the rows of a table have no order.",
            span=call.span,
            fix="Declare a stream over the table's topic, and read that.",
        )
    term, distance, default = read_arguments(call, arguments, binder)
    new = Lag(
        is_table=False,
        key=step.key,
        bounds=step.bounds,
        input=step,
        slot=Slot(term.type, call.span.text),
        term=term,
        partition=tuple(partition),
        distance=distance,
        default=default,
    )
    earlier = _lags(step)
    for lag in earlier:
        if lag == replace(new, input=lag.input, slot=lag.slot):
            return step, lag.slot
    if len(earlier) >= MAX_LAGS:
        cause = f"A query can have at most {MAX_LAGS} different LAGs."
        raise AnalysisError(cause, span=call.span, fix="Take one LAG of a STRUCT of the values.")
    return new, new.slot


def _lags(step: Step) -> list[Lag]:
    return [step, *_lags(step.input)] if isinstance(step, Lag) else []


def read_arguments(
    call: FunctionCall, arguments: Sequence[Term], binder: Binder
) -> tuple[Term, int, Term]:
    """Return the value, the distance and the default of a LAG or a LEAD."""
    name = call.name.text.upper()
    usage = f"Write {name}(value[, rows[, default]]) OVER (PARTITION BY ... ORDER BY ...)."
    if not 1 <= len(arguments) <= 3:
        raise AnalysisError(f"{name} takes one to three arguments.", span=call.span, fix=usage)
    term, *rest = arguments
    distance = _distance(rest[0]) if rest else 1
    if distance < 1:
        way = "back" if name == "LAG" else "ahead"
        cause = f"How many rows {name} goes {way} must be a constant whole number, 1 or more."
        raise AnalysisError(cause, span=call.arguments[1].span, fix=usage)
    default = rest[1] if len(rest) > 1 else Value(NULL, None)
    if (type_ := common_type(term.type, default.type)) is None:
        raise AnalysisError(
            f"{name}'s value is {term.type}, and its default is {default.type}.",
            span=call.arguments[2].span,
            fix=f"CAST the default to {term.type}.",
        )
    return binder.coerce(term, type_, call.span), distance, binder.coerce(default, type_, call.span)


def _distance(term: Term) -> int:
    is_whole = term.type in INTEGER_RANGES
    return term.value if is_whole and isinstance(term, Value) and isinstance(term.value, int) else 0
