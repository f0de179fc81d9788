"""Arithmetic on times. An interval of a fixed length is a BIGINT of milliseconds."""

from msgspec.structs import replace

from tailrace.functions import casts, operators
from tailrace.functions.routines import Routine
from tailrace.model.calendar import add_months
from tailrace.model.errors import AnalysisError
from tailrace.model.types import BIGINT, DATE, STRING, TIME, TIMESTAMP, SqlType
from tailrace.model.windows import DAY_MS
from tailrace.plan.expressions.building import apply
from tailrace.plan.expressions.operands import Operand
from tailrace.plan.terms import Term, Value
from tailrace.sql import expressions as sql


class Length(Operand, frozen=True):
    """An operand that is made of intervals, and so can be added to a time."""

    in_months: bool = False


def length_of(node: sql.Expression) -> bool:
    """Say whether an expression gives a length of time."""
    if isinstance(node, sql.Sign):
        return length_of(node.operand)
    if not isinstance(node, sql.Arithmetic):
        return isinstance(node, sql.Interval)
    parts = [length_of(node.first), *(length_of(part) for _, part in node.rest)]
    return all(parts) if node.rest[0][0] in "+-" else parts.count(True) == 1


def on_times(operator: str, left: Operand, right: Operand) -> Term | None:
    """Return a time plus or minus a length, or one time minus another. Else return None."""
    if operator == "+" and isinstance(left, Length) and not isinstance(right, Length):
        left, right = right, left
    if operator == "-" and left.term.type == right.term.type == TIMESTAMP:
        return apply(operators.arithmetic("-", BIGINT), left.term, right.term)
    months = [each for each in (left, right) if isinstance(each, Length) and each.in_months]
    is_shift = operator in "+-" and isinstance(right, Length) and not isinstance(left, Length)
    kinds = (TIMESTAMP, DATE, STRING, BIGINT) if months else (TIMESTAMP, DATE, STRING, TIME)
    if is_shift and left.term.type in kinds and right.term.type == BIGINT:
        return _shifted(operator, left.term, right.term, in_months=bool(months))
    if months:
        raise months_misplaced(months[0])
    return None


def months_misplaced(interval: Operand | sql.Node) -> AnalysisError:
    cause = "Months have no fixed length, so they can only be added to a time or taken from one."
    return AnalysisError(cause, span=interval.span, fix="Give the length in days.")


def _shifted(operator: str, time: Term, length: Term, *, in_months: bool) -> Term:
    constant_ms = length.value if isinstance(length, Value) else None
    is_days = in_months or (isinstance(constant_ms, int) and constant_ms % DAY_MS == 0)
    type_ = BIGINT if time.type == BIGINT else TIME if time.type == TIME else TIMESTAMP
    instant = _cast(time, type_)
    if in_months:
        template, constants = f"{{add}}({{0}}, {operator}{{1}})", {"add": add_months}
        routine = Routine(
            label=f"{operator} MONTHS", type=type_, template=template, constants=constants
        )
        routine = replace(routine, strict=(0, 1), nullable=False)
    else:
        routine = replace(operators.arithmetic(operator, BIGINT), type=type_)
        if type_ == TIME:
            routine = replace(routine, template=f"({{0}} {operator} {{1}}) % {DAY_MS}")
    shifted = apply(routine, instant, length)
    return _cast(shifted, DATE) if time.type == DATE and is_days else shifted


def _cast(term: Term, type_: SqlType) -> Term:
    routine = casts.cast(term.type, type_)
    assert routine is not None
    return term if term.type == type_ else apply(routine, term)
