"""DISTINCT and ORDER BY, which come after the SELECT list."""

from collections.abc import Sequence

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.model.types import is_nested
from tailrace.plan.analysis import is_closed_windows
from tailrace.plan.builders import as_stream, project
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.fingerprints import fingerprint
from tailrace.plan.queries.projection import Selected
from tailrace.plan.steps import Distinct, Output, Query, Sort, SortKey, Step
from tailrace.plan.terms import Term
from tailrace.sql.expressions import ColumnName, Constant, Expression, Parameter
from tailrace.sql.statements import Select


def sort_term(expression: Expression, columns: Sequence[Selected], binder: Binder) -> Term:
    """Bind an item of ORDER BY. A number or a name alone means that column of the result."""
    match expression:
        case Constant(value) | Parameter(value):
            if type(value) is not int or not 1 <= value <= len(columns):
                raise AnalysisError(
                    f"A constant in ORDER BY is a column's number, from 1 to {len(columns)}.",
                    span=expression.span,
                    fix="Write a column's number, or its name with no single quotes.",
                )
            return columns[value - 1].term
        case ColumnName(name, qualifier=None):
            for column in columns:
                if column.name == name:
                    return column.term
    return binder.bind(expression)


def distinct_rows(query: Query) -> Query:
    """Return a query that keeps running, with DISTINCT."""
    root, terms = query.root, [output.term for output in query.outputs]
    if root.is_table and all(slot in terms for slot in (*root.key, *(root.bounds or ())[:1])):
        return query  # Its rows differ already.
    computed = project(query)
    shown = computed.columns[: len(terms)]
    is_table = root.is_table and not is_closed_windows(root)
    has_key = root.bounds is None and all(slot in shown for slot in computed.key)
    key = shown if is_table else computed.key if has_key else ()
    step = Distinct(
        is_table=is_table, key=key, input=computed if is_table else as_stream(computed), terms=shown
    )
    return replace(query, root=step, outputs=tuple(Output(slot.name, slot) for slot in shown))


def ordered(query: Query, select: Select, sort_terms: Sequence[Term]) -> Query:
    """Return a query with its DISTINCT and ORDER BY.

    The columns are computed first and only once, so `ORDER BY r` sorts the very values that
    `RANDOM() AS r` shows.
    """
    if not (select.distinct or select.order_by):
        return query
    outputs = list(query.outputs)
    places = {fingerprint(output.term): place for place, output in enumerate(outputs)}
    for item, term in zip(select.order_by, sort_terms, strict=True):
        is_shown = fingerprint(term) in places
        _check_sortable(item.expression, term, is_allowed=is_shown or not select.distinct)
        if not is_shown:
            places[fingerprint(term)] = len(outputs)
            outputs.append(Output(item.expression.span.text, term))
    computed = project(replace(query, outputs=tuple(outputs)))
    shown = computed.columns[: len(query.outputs)]
    step: Step = computed
    if select.distinct:
        step = Distinct(is_table=False, key=(), input=step, terms=shown)
    if select.order_by:
        keys = (
            SortKey(computed.columns[places[fingerprint(term)]], item.descending, item.nulls_first)
            for item, term in zip(select.order_by, sort_terms, strict=True)
        )
        kept = None if query.limit is None else query.limit + query.offset
        step = Sort(is_table=False, key=(), input=step, by=tuple(keys), limit=kept)
    return replace(query, root=step, outputs=tuple(Output(slot.name, slot) for slot in shown))


def _check_sortable(expression: Expression, term: Term, *, is_allowed: bool) -> None:
    if is_nested(term.type):
        cause = f"ORDER BY cannot sort by {term.type}, whose values have no order."
        raise AnalysisError(cause, span=expression.span, fix="Sort by a field or an item of it.")
    if not is_allowed:
        cause = "With SELECT DISTINCT, ORDER BY can only sort by what is selected."
        fix = f"Select {expression.span.text} too."
        raise AnalysisError(cause, span=expression.span, fix=fix)
