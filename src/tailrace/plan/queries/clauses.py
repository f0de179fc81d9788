"""Which clauses of a SELECT go together. A pull query ends, and so may have more of them."""

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Span
from tailrace.plan.queries.subqueries import has_window
from tailrace.plan.steps import Aggregate
from tailrace.sql.expressions import FunctionCall, nodes_in
from tailrace.sql.statements import Select, SelectAll


def aggregates_all(select: Select, functions: Functions) -> bool:
    """Say whether a query with no GROUP BY takes all its rows as one group."""
    return bool(select.window or select.having) or any(
        isinstance(node, FunctionCall)
        and node.over is None
        and functions.kind(node.name.text) == "aggregate"
        for node in nodes_in((*select.items, *select.order_by, select.qualify))
    )


def check_clauses(select: Select, *, is_pull: bool) -> None:
    if select.relation is None:
        for star in (item for item in select.items if isinstance(item, SelectAll)):
            raise AnalysisError("* needs FROM.", span=star.span, fix="Add FROM and a source.")
    if not is_pull:
        _check_running(select)


def _check_running(select: Select) -> None:
    if select.relation is None:
        cause = "A query that keeps running needs FROM."
        raise AnalysisError(cause, span=select.span, fix="Add FROM and a stream or table.")
    needs_end = {
        "ORDER BY": (
            select.order_by,
            "Keep the top rows with QUALIFY ROW_NUMBER() OVER (...) <= n.",
        ),
        "OFFSET": (select.offset is not None, "Remove OFFSET."),
    }
    for name, (is_written, fix) in needs_end.items():
        if is_written:
            raise AnalysisError(
                f"{name} is not supported in a query that keeps running.",
                span=select.order_by[0].span if name == "ORDER BY" else select.span,
                fix=f"{fix} Or read the stored rows with a SELECT that has no EMIT.",
            )
    if select.group_by and select.partition_by:
        raise AnalysisError(
            "GROUP BY and PARTITION BY both set the key, so a query has only one of them.",
            span=select.partition_by[0].span,
            fix="Remove PARTITION BY.",
        )
    if select.emit == "FINAL" and not has_window(select):
        raise AnalysisError(
            "EMIT FINAL waits for a window to close, and this query has no WINDOW.",
            span=select.span,
            fix="Use EMIT CHANGES, or add a WINDOW.",
        )
    if select.every_ms is not None and not (select.group_by or select.window):
        raise AnalysisError(
            "EMIT CHANGES EVERY merges the updates of a group, and this query has no GROUP BY.",
            span=select.span,
            fix="Remove EVERY, or put it on the query that has the GROUP BY.",
        )


def check_every(step: Aggregate, span: Span) -> None:
    """Refuse EMIT CHANGES EVERY where a row can change or go without a record of its own."""
    window = step.window
    refused = {
        "an aggregate of a table": step.input.is_table,
        "SESSION and SLIDING windows": window and window.kind in ("SESSION", "SLIDING"),
        "TIME PER KEY": window and window.time_per_key,
        "FILL EMPTY": window and window.fill_for_ms is not None,
        **{call.function.label: window and call.function.history for call in step.calls},
    }
    for what in filter(refused.get, refused) if step.every_ms is not None else ():
        cause = f"EMIT CHANGES EVERY does not work with {what}."
        raise AnalysisError(cause, span=span, fix="Remove EVERY.")
