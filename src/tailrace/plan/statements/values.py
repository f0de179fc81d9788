"""Rows of VALUES, for INSERT and for the assertions of SQL tests."""

from collections.abc import Sequence

from tailrace.functions.registry import Functions
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.sources import Source
from tailrace.model.types import BIGINT, STRING, SqlType
from tailrace.plan.actions import InsertRows, RowTerms
from tailrace.plan.catalog import Catalog, suggest_name
from tailrace.plan.expressions.binder import Binder
from tailrace.plan.expressions.rules import ExpressionBinder
from tailrace.plan.queries.relations import PSEUDO_COLUMNS, WINDOW_BOUNDS
from tailrace.plan.terms import Term, Value
from tailrace.sql.expressions import ColumnName, Expression, FunctionCall, Name
from tailrace.sql.statements import InsertValues


class _NoColumns:
    def column(self, node: ColumnName) -> Term:
        raise AnalysisError(
            f"VALUES cannot read a column, such as {node.name}.",
            span=node.span,
            fix="Put text in single quotes.",
        )

    def special(self, call: FunctionCall, binder: Binder) -> Term:
        raise AnalysisError(
            f"{call.name.text.upper()} works on the rows of a query, so VALUES cannot use it.",
            span=call.span,
            fix="Use constants and scalar functions.",
        )


def plan_row(
    source: Source,
    columns: Sequence[Name],
    values: Sequence[Expression],
    catalog: Catalog,
    functions: Functions,
) -> RowTerms:
    """Plan one row. With no `columns`, the values are for the key and then the value columns."""
    types = _column_types(source, columns)
    if len(values) != len(types):
        raise AnalysisError(
            f"This row has {len(values)} values for {len(types)} columns.",
            span=values[0].span if values else None,
            fix=f"Give one value for each of {', '.join(types)}.",
        )
    binder = ExpressionBinder(functions, catalog.types, _NoColumns())
    pairs = zip(types.items(), values, strict=True)
    terms = {}
    for (name, type_), value in pairs:
        # Text for a TIMESTAMP in a zone stays text, until the source reads its time.
        is_text = name == _local_timestamp(source) and binder.bind(value).type == STRING
        terms[name] = binder.assign(value, STRING if is_text else type_)
    time, start, end = (terms.pop(name, None) for name in ("ROWTIME", *WINDOW_BOUNDS))
    return RowTerms(terms, time, start, end)


def _local_timestamp(source: Source) -> str | None:
    is_local = source.time and source.time.is_local_timestamp and not source.value_format.has_schema
    return source.time.path[0] if source.time and is_local else None


def plan_values(insert: InsertValues, catalog: Catalog, functions: Functions) -> InsertRows:
    target = catalog.source(insert.target)
    check_writable(target, insert.target)
    if cause := catalog.why_closed(target):
        raise AnalysisError(cause, span=insert.target.span)
    headers = {column.name for column in target.columns if column.role == "header"}
    for name in insert.columns:
        if name.text in headers:
            cause = f"{name.text} is a header column, which cannot be inserted."
            raise AnalysisError(cause, span=name.span, fix="Leave it out.")
    rows = tuple(plan_row(target, insert.columns, row, catalog, functions) for row in insert.rows)
    for row, written in zip(rows, insert.rows, strict=True):
        _check_key(target, row, written[0].span)
    return InsertRows(target, rows)


def check_writable(target: Source, name: Name) -> None:
    if target.read_only:
        raise AnalysisError(
            f"{target.name} is a SOURCE {target.kind}, which is read-only.",
            span=name.span,
            fix="Write to its topic from outside, or create it without SOURCE.",
        )


def _column_types(source: Source, columns: Sequence[Name]) -> dict[str, SqlType]:
    if not columns:
        return {c.name: c.type for c in (*source.key_columns, *source.value_columns)}
    known = {column.name: column.type for column in source.columns}
    known |= dict.fromkeys(("ROWTIME", *(WINDOW_BOUNDS if source.window else ())), BIGINT)
    types: dict[str, SqlType] = {}
    for name in columns:
        if name.text in types:
            cause = f"Column {name.text} is listed twice."
            raise AnalysisError(cause, span=name.span, fix="Remove one of the two.")
        if name.text not in known:
            problem = "cannot be given" if name.text in PSEUDO_COLUMNS else "has no column"
            raise AnalysisError(
                f"{source.kind.title()} {source.name} {problem} {name.text}.",
                span=name.span,
                fix=suggest_name(name.text, list(known), "columns"),
            )
        types[name.text] = known[name.text]
    return types


def _check_key(target: Source, row: RowTerms, span: Span) -> None:
    if target.window and (row.window_start is None or row.window_end is None):
        raise AnalysisError(
            f"{target.name} is windowed, and this row has no window.",
            span=span,
            fix="List WINDOWSTART and WINDOWEND among the columns.",
        )
    for column in target.key_columns if target.is_table else ():
        term = row.values.get(column.name)
        if term is None or (isinstance(term, Value) and term.value is None):
            raise AnalysisError(
                f"{column.name} is in the primary key of {target.name}, so it cannot be NULL.",
                span=span,
                fix=f"Give {column.name} a value.",
            )
