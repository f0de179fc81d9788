"""The typing of + - * / % and ||, and of signs."""

from collections.abc import Sequence
from decimal import Decimal

from tailrace.functions import operators
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import (
    BYTES,
    DATE,
    DOUBLE,
    INTEGER_RANGES,
    NULL,
    STRING,
    TIME,
    TIMESTAMP,
    DecimalType,
    SqlType,
    is_numeric,
)
from tailrace.model.widening import as_decimal, common_type
from tailrace.plan.expressions.building import apply, height, local_slot, widen
from tailrace.plan.expressions.intervals import on_times
from tailrace.plan.expressions.operands import Operand
from tailrace.plan.terms import Let, Slot, Term, Value

# How many operators one term may nest. A longer chain puts its result so far in a slot and
# continues from there, so that no term is deep enough to exhaust Python's stack.
_RUN = 8
# If an operand is deeper than this, every step gets a slot. Otherwise the depths of chains inside
# parentheses would add up.
_DEEP = 16
# The precision of `a / (b / (c / ...))` grows exponentially, and soon beyond any memory.
_MAX_RESULT_DIGITS = 100_000


def chain(first: Operand, rest: Sequence[tuple[str, Operand]]) -> Term:
    """Return `first op operand op operand ...`, worked from left to right."""
    level = height([first.term, *(operand.term for _, operand in rest)])
    run = _RUN if level <= _DEEP else 1
    bindings: list[tuple[Slot, Term]] = []
    left = first
    for position, (operator, right) in enumerate(rest):
        if position and position % run == 0 and not isinstance(left.term, Value):
            slot = local_slot(f"${level}_{len(bindings)}", left.term.type)
            bindings.append((slot, left.term))
            left = Operand(slot, left.span)
        span = Span(first.span.script, first.span.start, right.span.end)
        left = Operand(_operate(operator, left, right, span), span)
    return Let(left.term.type, tuple(bindings), left.term) if bindings else left.term


def signed(operator: str, operand: Operand) -> Term:
    term = operand.term
    if not is_numeric(term.type):
        cause = f"Cannot put {operator} before {operand}."
        raise AnalysisError(cause, span=operand.span, fix="Only a number has a sign.")
    return apply(operators.negation(term.type), term) if operator == "-" else term


def _operate(operator: str, left: Operand, right: Operand, span: Span) -> Term:
    if (time := on_times(operator, left, right)) is not None:
        return time
    a, b = left.term, right.term
    if operator != "||":  # A bare NULL takes the type of the other side.
        a, b = (widen(x, y.type) if x.type == NULL else x for x, y in ((a, b), (b, a)))
    if operator == "||":
        type_ = common_type(a.type, b.type)
        if type_ is not None and type_ in (STRING, BYTES):
            return apply(operators.concatenation(type_), a, b)
    elif operator == "+" and a.type == b.type == STRING:
        return apply(operators.joined_strings(), a, b)
    elif is_numeric(a.type) and is_numeric(b.type):
        type_ = operators.arithmetic_type(operator, a.type, b.type)
        if isinstance(type_, DecimalType) and type_.precision > _MAX_RESULT_DIGITS:
            cause = f"This result would need more than {_MAX_RESULT_DIGITS} digits."
            raise AnalysisError(cause, span=span, fix="CAST a part to DOUBLE or a smaller DECIMAL.")
        a, b = _prepared(a, type_), _prepared(b, type_)
        routine = operators.arithmetic(operator, type_, right_is_positive=_is_positive(b))
        return apply(routine, a, b)
    cause = f"Cannot apply {operator} to {left} and {right}."
    raise AnalysisError(cause, span=span, fix=_advice(operator, {a.type, b.type}))


def _prepared(term: Term, result: SqlType) -> Term:
    """Convert an operand if it is a constant, or if Python cannot mix it with the other.

    The only numbers that Python cannot mix are a Decimal and a float.
    """
    if result in INTEGER_RANGES or (term.type in INTEGER_RANGES and not isinstance(term, Value)):
        return term
    return widen(term, as_decimal(term.type) if isinstance(result, DecimalType) else DOUBLE)


def _is_positive(term: Term) -> bool:
    value = term.value if isinstance(term, Value) else None
    return isinstance(value, int | float | Decimal) and value > 0


def _advice(operator: str, types: set[SqlType]) -> str:
    if operator == "||" or (operator == "+" and STRING in types):
        return "To join text, CAST both sides to STRING."
    if types == {NULL}:
        return "Give one side a type, like CAST(NULL AS INT)."
    if types & {TIMESTAMP, DATE, TIME}:
        return "Move a time with + INTERVAL '5' MINUTE. UNIX_TIMESTAMP gives a number."
    return "Both sides must be numbers. A STRING can be CAST to one."
