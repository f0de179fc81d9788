"""A SELECT as a tree of steps: joins, WHERE, LAG, then GROUP BY or PARTITION BY and EXPLODE."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.plan.builders import project, scan_of
from tailrace.plan.queries.aggregation import Grouping
from tailrace.plan.queries.joins import Joined, plan_joins
from tailrace.plan.queries.keys import NewKey
from tailrace.plan.queries.projection import Projection, Selected
from tailrace.plan.queries.relations import Relations, Side
from tailrace.plan.queries.scopes import Context, Rows, SelectScope
from tailrace.plan.steps import Filter, Output, Query, Rekey, Step
from tailrace.plan.terms import Slot, Term
from tailrace.sql.expressions import Constant
from tailrace.sql.statements import Relation, Select


class Selection(Struct, frozen=True):
    """A planned SELECT, with its columns as they were listed."""

    select: Select
    root: Step
    columns: list[Selected]
    rows: Rows
    key_texts: list[str]  # For errors: what the user must select to show each slot of the key.

    def query(self, columns: list[Selected] | None = None) -> Query:
        outputs = tuple(Output(column.name, column.term) for column in columns or self.columns)
        return Query(
            root=self.root, outputs=outputs, span=self.select.span, limit=self.select.limit
        )


def plan_select(select: Select, context: Context, *, persistent: bool) -> Selection:
    _check_clauses(select)
    relations = Relations(select, lambda relation: _side(relation, context))
    rows = Rows(context, relations, relations.sides[0].step)
    joined = plan_joins(select.joins, relations, rows.binder("ON"))
    rows.step = step = joined.step
    if select.where is not None:
        condition = rows.binder("WHERE").condition(select.where, "WHERE")
        rows.step = Filter(
            is_table=step.is_table,
            key=step.key,
            bounds=step.bounds,
            input=step,
            condition=condition,
        )
    if select.group_by:
        return _grouped(select, rows, persistent)
    if (key := _partition_key(select, rows, joined)) is not None:
        return _repartitioned(select, rows, key, persistent)
    return _projected(select, rows, joined, persistent)


def _side(relation: Relation, context: Context) -> Side:
    """Plan a relation. A subquery is planned anew for each use, so each use has its own slots."""
    others = dict(context.subqueries)
    if (select := others.pop(relation.name.text, None)) is None:
        scan = scan_of(context.catalog.source(relation.name))
        return Side(relation, scan, scan.columns)
    query = plan_select(select, replace(context, subqueries=others), persistent=True).query()
    step = project(query)
    return Side(relation, step, step.columns[: len(query.outputs)])


def _grouped(select: Select, rows: Rows, persistent: bool) -> Selection:
    grouping = Grouping(rows, select)
    binder = rows.context.binder(grouping)
    listed = Projection(select, rows.relations, binder, None, persistent=persistent).columns()
    columns = [replace(one, term=grouping.regroup(one.term, one.span)) for one in listed]
    return Selection(select, grouping.finish(), columns, rows, _texts(grouping.key))


def _repartitioned(select: Select, rows: Rows, key: NewKey, persistent: bool) -> Selection:
    scope = SelectScope(rows)
    binder = rows.context.binder(scope)
    listed = Projection(select, rows.relations, binder, key, persistent=persistent).columns()
    step = Rekey(is_table=False, key=key.slots, input=rows.step, terms=key.terms)
    return Selection(select, scope.explode(step), _keyed(listed, key.slot_for), rows, _texts(key))


def _projected(select: Select, rows: Rows, joined: Joined, persistent: bool) -> Selection:
    scope, relations = SelectScope(rows), rows.relations
    binder = rows.context.binder(scope)
    columns = Projection(select, relations, binder, None, persistent=persistent).columns()
    key = rows.step.key
    if joined.key_columns:
        shown = _columns_for_key(joined, columns, persistent)
        columns = _keyed(columns, lambda term: key[0] if term in shown else None)
        texts = [" or ".join(map(relations.qualified, joined.key_columns))]
    else:
        texts = list(map(relations.qualified, key))
    return Selection(select, scope.explode(rows.step), columns, rows, texts)


def _columns_for_key(joined: Joined, columns: list[Selected], persistent: bool) -> list[Slot]:
    """Return the columns to show as the key, among those that ON has equated with it."""
    selected = {column.term for column in columns if isinstance(column.term, Slot)}
    candidates = [slot for slot in joined.key_columns if slot in selected]
    if persistent:
        return candidates[:1]
    # A push query writes no record key. So a column from the missing side of an outer join stays
    # NULL, instead of showing the key.
    type_ = joined.step.key[0].type
    return [slot for slot in candidates if slot in joined.certain and slot.type == type_]


def _keyed(columns: list[Selected], slot_for: Callable[[Term], Slot | None]) -> list[Selected]:
    return [replace(column, term=slot_for(column.term) or column.term) for column in columns]


def _texts(key: NewKey) -> list[str]:
    return [expression.span.text for expression in key.expressions]


def _partition_key(select: Select, rows: Rows, joined: Joined) -> NewKey | None:
    """Return the key of PARTITION BY, unless the rows have that key already."""
    if not (expressions := select.partition_by):
        return None
    if rows.step.is_table:
        raise AnalysisError(
            "PARTITION BY cannot change the key of a table, which identifies its rows.",
            span=expressions[0].span,
            fix="Use GROUP BY with an aggregate.",
        )
    if (
        len(expressions) == 1
        and isinstance(only := expressions[0], Constant)
        and only.value is None
    ):
        expressions = ()
    key = NewKey(expressions, rows.binder("PARTITION BY"), "PARTITION BY")
    return None if key.terms == joined.step.key else key


def _check_clauses(select: Select) -> None:
    if select.group_by and select.partition_by:
        raise AnalysisError(
            "GROUP BY and PARTITION BY both set the key, so a query has only one of them.",
            span=select.partition_by[0].span,
            fix="Remove PARTITION BY.",
        )
    for name, clause in (("WINDOW", select.window), ("HAVING", select.having)):
        if clause is not None and not select.group_by:
            fix = "Add GROUP BY. To aggregate all rows together, group by a constant: GROUP BY 1."
            raise AnalysisError(f"{name} needs GROUP BY.", span=clause.span, fix=fix)
    if select.emit == "FINAL" and select.window is None:
        raise AnalysisError(
            "EMIT FINAL waits for a window to close, and this query has no WINDOW.",
            span=select.span,
            fix="Use EMIT CHANGES, or add a WINDOW and GROUP BY.",
        )
