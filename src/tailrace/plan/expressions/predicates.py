"""The typing of comparisons, BETWEEN, IN, LIKE and NOT."""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.functions import comparisons
from tailrace.functions.like import like, like_constant
from tailrace.functions.routines import Routine
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER,
    NULL,
    STRING,
    TIME,
    TIMESTAMP,
    SqlType,
    is_nested,
    is_numeric,
)
from tailrace.model.widening import common_type
from tailrace.plan.expressions.building import apply, may_be_null, share, widen
from tailrace.plan.expressions.literals import reread
from tailrace.plan.expressions.operands import Draft, Operand, build, settle
from tailrace.plan.terms import Apply, Junction, Slot, Term, Value

# BIGINT columns that can also be compared with a time written as text.
_TIME_COLUMNS = frozenset({"ROWTIME", "WINDOWSTART", "WINDOWEND"})
_AS_EPOCH_MS = Routine(label="UNIX_TIMESTAMP", type=BIGINT, template="{0}", can_fail=False)
_COMPARED_AS: dict[frozenset[SqlType], SqlType] = {
    frozenset({TIMESTAMP, STRING}): TIMESTAMP,
    frozenset({TIMESTAMP, DATE}): TIMESTAMP,
    frozenset({DATE, STRING}): DATE,
    frozenset({TIME, STRING}): TIME,
}


def compare(operator: str, left: Operand, right: Operand, span: Span) -> Term:
    left, right = beside(left, right.term), beside(right, left.term)
    type_ = _comparison_type(operator, left, right, span)
    terms = (_comparable(left, type_), _comparable(right, type_))
    nullable = tuple(position for position, term in enumerate(terms) if may_be_null(term))
    test = comparisons.comparison(operator, nullable)
    return apply(test if "DISTINCT" in operator else _with_unknowns(test, left, right), *terms)


def between(operand: Operand, low: Operand, high: Operand, span: Span) -> Term:
    def tests(term: Term) -> Term:
        shared = replace(operand, term=term)
        bounds = (compare(">=", shared, low, span), compare("<=", shared, high, span))
        return Junction(BOOLEAN, True, bounds)

    return share(operand.term, [low.term, high.term], tests)


def among(sought: Draft, items: Sequence[Draft]) -> Term:
    """Return `sought IN (items)`."""
    if isinstance(sought, Operand):
        items = [beside(it, sought.term) if isinstance(it, Operand) else it for it in items]
    type_ = settle([sought, *items])
    first, *terms = (
        _comparable(draft, type_) if isinstance(draft, Operand) else build(draft, type_)
        for draft in (sought, *items)
    )
    constants, others, unknown = [], list[Term](), []
    for item, term in zip(items, terms, strict=True):
        is_unknown = isinstance(item, Operand) and item.null_is_unknown
        if isinstance(term, Value) and not is_unknown:
            constants.append(term.value)
            continue
        others.append(term)
        if is_unknown:
            unknown.append(len(others))
    test = comparisons.membership(constants, type_, len(others))
    test = _with_unknowns(comparisons.unknown_if_not_found(test, unknown), sought)
    return apply(test, first, *others)


def matches(text: Operand, pattern: Operand, escape: str | None) -> Term:
    """Return `text LIKE pattern`."""
    for operand in (text, pattern):
        if operand.term.type != STRING:
            cause = f"LIKE works on strings, not on {operand}."
            raise AnalysisError(cause, span=operand.span, fix="CAST it to STRING.")
    if isinstance(pattern.term, Value) and isinstance(pattern.term.value, str):
        return apply(_with_unknowns(like_constant(pattern.term.value, escape), text), text.term)
    return apply(_with_unknowns(like(escape), text, pattern), text.term, pattern.term)


def inverted(term: Term) -> Term:
    if isinstance(term, Apply) and term.routine == comparisons.IS_NULL:
        return apply(comparisons.IS_NOT_NULL, *term.arguments)
    return apply(comparisons.NOT, term)


def beside(operand: Operand, other: Term) -> Operand:
    """Next to ROWTIME or a window's bound, a TIMESTAMP or a string constant is epoch ms."""
    term = operand.term
    while isinstance(other, Apply) and other.routine.label in ("+", "-", "+ MONTHS", "- MONTHS"):
        if not isinstance(other.arguments[1], Value) or term.type != TIMESTAMP:
            break
        other = other.arguments[0]
    is_time = isinstance(other, Slot) and other.name in _TIME_COLUMNS and other.type == BIGINT
    if is_time and term.type == TIMESTAMP:
        return replace(operand, term=apply(_AS_EPOCH_MS, term))
    if not (is_time and isinstance(term, Value) and term.type == STRING):
        return operand
    return Operand(Value(BIGINT, reread(term, TIMESTAMP, operand.span).value), operand.span)


def _with_unknowns(test: Routine, *operands: Draft) -> Routine:
    positions = [
        position
        for position, operand in enumerate(operands)
        if isinstance(operand, Operand) and operand.null_is_unknown
    ]
    return comparisons.unknown_if_null(test, positions)


def _comparison_type(operator: str, left: Operand, right: Operand, span: Span) -> SqlType:
    a, b = left.term.type, right.term.type
    if NULL in (a, b):
        raise AnalysisError(
            "Cannot compare with NULL.", span=span, fix="Use IS NULL or IS NOT NULL."
        )
    type_ = common_type(a, b) or _COMPARED_AS.get(frozenset({a, b}))
    if type_ is None:
        raise AnalysisError(
            f"Cannot compare {left} with {right}.", span=span, fix=_advice(left, right)
        )
    if operator in comparisons.ORDERINGS and (type_ == BOOLEAN or is_nested(type_)):
        cause = f"Cannot compare {left} with {right} by {operator}: that type has no order."
        raise AnalysisError(cause, span=span, fix="Use = or <>.")
    return type_


def _advice(left: Operand, right: Operand) -> str:
    types = {left.term.type, right.term.type}
    if TIMESTAMP in types and types & {INTEGER, BIGINT}:
        return "FROM_UNIXTIME makes a TIMESTAMP of epoch milliseconds."
    if STRING in types and any(map(is_numeric, types)):
        return "Write a number without quotes, or CAST one side to the other's type."
    return "CAST one side to the other's type."


def _comparable(operand: Operand, type_: SqlType) -> Term:
    """Convert an operand to this type, unless Python compares it correctly without that."""
    term = operand.term
    if isinstance(term, Value):
        return build(operand, type_)
    is_exact = is_numeric(type_) and (type_ != DOUBLE or term.type == INTEGER)
    return term if is_exact else widen(term, type_)
