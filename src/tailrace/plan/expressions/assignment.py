"""A value for a column, as in INSERT ... VALUES. It is converted only if nothing is lost."""

from decimal import Decimal
from math import isfinite

from tailrace.functions.casts import exact_cast
from tailrace.functions.conversions import exact_decimal
from tailrace.model.errors import AnalysisError
from tailrace.model.types import DATE, TIMESTAMP, DecimalType, SqlType, is_numeric
from tailrace.model.widening import widens
from tailrace.plan.expressions.building import apply, widen
from tailrace.plan.expressions.literals import from_text
from tailrace.plan.expressions.operands import Operand
from tailrace.plan.terms import Term, Value


def assigned(operand: Operand, type_: SqlType) -> Term:
    term = operand.term
    if isinstance(term, Value) and isinstance(term.value, str):
        term = from_text(term.value, type_, operand.span) or term
    value = term.value if isinstance(term, Value) else None
    if isinstance(value, float) and not isfinite(value) and is_numeric(type_):
        return Value(type_, value)  # Like any NaN or infinity in input, it is inserted as NULL.
    if widens(term.type, type_) or (term.type, type_) == (DATE, TIMESTAMP):
        return widen(term, type_)
    if not (isinstance(type_, DecimalType) and is_numeric(term.type)):
        cause = f"{operand} stands where {type_} is needed."
        raise AnalysisError(cause, span=operand.span, fix=f"Give a value of type {type_}.")
    if not (isinstance(term, Value) and isinstance(term.value, int | float | Decimal)):
        return apply(exact_cast(type_), term)
    try:
        return Value(type_, exact_decimal(term.value, type_))
    except ValueError as error:
        fix = "Round the value, or give the column more digits."
        raise AnalysisError(str(error), span=operand.span, fix=fix) from None
