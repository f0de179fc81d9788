"""The typing of CASE."""

from collections.abc import Sequence

from tailrace.model.errors import AnalysisError, Span
from tailrace.model.types import NULL, SqlType
from tailrace.model.widening import common_type
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.building import share, widen
from tailrace.plan.expressions.operands import Operand
from tailrace.plan.expressions.predicates import compare
from tailrace.plan.terms import Choice, Term, Value
from tailrace.sql.expressions import Case


def bind_case(binder: Binder, node: Case) -> Term:
    results = [binder.operand(result) for _, result in node.branches]
    default = (
        binder.operand(node.default) if node.default else Operand(Value(NULL, None), node.span)
    )
    type_ = _result_type([*results, default], node.span)
    *values, otherwise = terms = [widen(result.term, type_) for result in (*results, default)]

    def choice(conditions: Sequence[Term]) -> Term:
        return Choice(type_, tuple(zip(conditions, values, strict=True)), otherwise)

    if node.operand is None:
        return choice([binder.condition(condition, "WHEN") for condition, _ in node.branches])
    subject = binder.operand(node.operand)
    options = [binder.operand(option) for option, _ in node.branches]

    def by_equality(term: Term) -> Term:
        shared = Operand(term, subject.span)
        return choice([compare("=", shared, option, option.span) for option in options])

    return share(subject.term, [*terms, *(option.term for option in options)], by_equality)


def _result_type(results: Sequence[Operand], span: Span) -> SqlType:
    common: SqlType = NULL
    for result in results:
        wider = common_type(common, result.term.type)
        if wider is None:
            cause = f"This branch gives {result}, but those before it give {common}."
            raise AnalysisError(cause, span=result.span, fix="CAST the branches to one type.")
        common = wider
    if common == NULL:
        fix = "Give one a type, like CAST(NULL AS STRING)."
        raise AnalysisError("Every branch of this CASE is NULL.", span=span, fix=fix)
    return common
