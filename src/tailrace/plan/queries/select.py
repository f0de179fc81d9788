"""A SELECT as a tree of steps: joins, WHERE, GROUP BY, OVER, then PARTITION BY and EXPLODE."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.plan.builders import ONE_ROW, scan_of
from tailrace.plan.queries.aggregation import Grouping
from tailrace.plan.queries.clauses import aggregates_all, check_clauses
from tailrace.plan.queries.idle_timeouts import with_shared_idle_timeouts
from tailrace.plan.queries.joins import Joined, plan_joins
from tailrace.plan.queries.keys import NewKey
from tailrace.plan.queries.ordering import distinct_rows, ordered, sort_term
from tailrace.plan.queries.over_calls import OverCalls
from tailrace.plan.queries.over_steps import OverSteps
from tailrace.plan.queries.projection import Projection, Selected
from tailrace.plan.queries.relations import Relations, Side
from tailrace.plan.queries.scopes import Context, QualifyScope, Rows, RowScope, SelectScope
from tailrace.plan.queries.subqueries import check_size, plan_subquery
from tailrace.plan.steps import Filter, LookupJoin, Output, Query, Rekey, Step, all_steps
from tailrace.plan.terms import Slot, Term
from tailrace.sql.expressions import Constant, Name
from tailrace.sql.statements import Relation, Select


class Selection(Struct, frozen=True):
    """A planned SELECT, with its columns as they were listed."""

    select: Select
    root: Step
    columns: list[Selected]
    rows: Rows
    key_texts: list[str]  # For errors: what the user must select to show each slot of the key.
    sort_terms: list[Term] = []  # One for each item of ORDER BY.
    is_standard: bool = False  # It uses standard SQL that ksqlDB lacks, so its key is optional.

    def query(self, columns: list[Selected] | None = None) -> Query:
        outputs = tuple(Output(column.name, column.term) for column in columns or self.columns)
        select = self.select
        query = Query(
            root=self.root,
            outputs=outputs,
            span=select.span,
            limit=select.limit,
            offset=select.offset or 0,
        )
        return ordered(query, select, self.sort_terms)

    def whole_query(self, columns: list[Selected] | None = None) -> Query:
        """Return the query as it is run, for a SELECT that is not a part of another."""
        query = with_shared_idle_timeouts(self.query(columns))
        if not any(isinstance(it, LookupJoin) and it.versions for it in all_steps(query.root)):
            return query
        from tailrace.plan.queries.derived_versions import with_true_versions  # Few runs need it.

        return with_true_versions(query, self.rows.context)


def plan_select(select: Select, context: Context, *, persistent: bool) -> Selection:
    check_size(select)
    check_clauses(select, is_pull=context.is_pull)
    selection = _selected(select, context, persistent)
    return _distinct(selection) if select.distinct and not context.is_pull else selection


def _distinct(selection: Selection) -> Selection:
    select = replace(selection.select, distinct=False)
    query = distinct_rows(replace(selection, select=select).query())
    pairs = zip(selection.columns, query.outputs, strict=True)
    columns = [replace(column, term=output.term) for column, output in pairs]
    return replace(selection, select=select, root=query.root, columns=columns, is_standard=True)


def _selected(select: Select, context: Context, persistent: bool) -> Selection:
    rows, joined = _joined_rows(select, context)
    if select.group_by or aggregates_all(select, context.functions):
        if select.partition_by:
            raise AnalysisError(
                "PARTITION BY cannot set the key of an aggregate, which GROUP BY gives it.",
                span=select.partition_by[0].span,
                fix="Remove PARTITION BY, and list its columns in GROUP BY.",
            )
        return _grouped(select, rows, persistent)
    if (key := _partition_key(select, rows, joined)) is not None:
        return _repartitioned(select, rows, key, persistent)
    return _projected(select, rows, joined, persistent)


def plan_rows(select: Select, context: Context) -> Rows:
    """Plan just FROM, the joins and WHERE."""
    return _joined_rows(select, context)[0]


def _joined_rows(select: Select, context: Context) -> tuple[Rows, Joined]:
    relations = Relations(select, _sides(select, context))
    rows = Rows(context, relations, relations.sides[0].step)
    joined = plan_joins(select.joins, relations, rows.binder("ON"), is_pull=context.is_pull)
    rows.step = step = joined.step
    if select.where is not None:
        condition = rows.binder("WHERE").condition(select.where, "WHERE")
        for side in relations.sides if context.is_pull else ():
            context.wheres[id(side.step)] = select.where, rows.binder("WHERE")
        rows.step = Filter(
            is_table=step.is_table,
            key=step.key,
            bounds=step.bounds,
            input=step,
            condition=condition,
        )
    return rows, joined


def _sides(select: Select, context: Context) -> Iterator[Side]:
    if select.relation is None:
        name = Name(ONE_ROW.name, span=select.span)
        yield Side(Relation(name, span=select.span), scan_of(ONE_ROW), ())
    else:
        yield _side(select.relation, select, context)
    yield from (_side(join.relation, select, context) for join in select.joins)


def _side(relation: Relation, outer: Select, context: Context) -> Side:
    if relation.query is None:
        scan = scan_of(context.catalog.source(relation.name))
        return Side(relation, scan, scan.columns)
    return plan_subquery(relation, outer, context, _plan_inner)


def _plan_inner(select: Select, context: Context) -> Query:
    return plan_select(select, context, persistent=False).query()


def _grouped(select: Select, rows: Rows, persistent: bool) -> Selection:
    grouping = Grouping(rows, select)
    binder = rows.context.binder(grouping)
    listed = Projection(select, rows, binder, None, persistent=persistent).columns()
    columns = [replace(one, term=grouping.regroup(one.term, one.span)) for one in listed]
    sort_terms = [
        grouping.regroup(sort_term(item.expression, listed, binder), item.span)
        for item in select.order_by
    ]
    over = _qualified(select, grouping.over, grouping, listed)
    root = over.on_top_of(grouping.finish(), partial(grouping.regroup, span=select.span))
    is_standard = grouping.is_standard or bool(grouping.over.clauses)
    columns, texts = _keyed(columns, over.slot_for), _texts(grouping.key)
    return Selection(select, root, columns, rows, texts, sort_terms, is_standard)


def _qualified(
    select: Select, calls: OverCalls, scope: RowScope, columns: list[Selected]
) -> OverSteps:
    context = scope.rows.context
    over = OverSteps(calls, is_pull=context.is_pull)
    if select.qualify is not None:
        aliases = {column.name: column.term for column in columns}
        over.qualify(select.qualify, context.binder(QualifyScope(scope, aliases)))
    return over


def _repartitioned(select: Select, rows: Rows, key: NewKey, persistent: bool) -> Selection:
    scope = SelectScope(rows)
    binder = rows.context.binder(scope)
    listed = Projection(select, rows, binder, key, persistent=persistent).columns()
    rows.step = _qualified(select, rows.over, scope, listed).on_top_of(rows.step)
    _check_stream(rows.step, select)
    step = Rekey(is_table=False, key=key.slots, input=rows.step, terms=key.terms)
    return Selection(select, scope.explode(step), _keyed(listed, key.slot_for), rows, _texts(key))


def _projected(select: Select, rows: Rows, joined: Joined, persistent: bool) -> Selection:
    scope, relations = SelectScope(rows), rows.relations
    binder = rows.context.binder(scope)
    columns = Projection(select, rows, binder, None, persistent=persistent).columns()
    sort_terms = [sort_term(item.expression, columns, binder) for item in select.order_by]
    over, before = _qualified(select, rows.over, scope, columns), rows.step
    rows.step = over.on_top_of(before)
    key, is_standard = rows.step.key, joined.is_standard or bool(rows.over.clauses)
    if over.top_n or key != before.key:  # The rows have a new key, or none.
        columns = _keyed(columns, over.slot_for)
        return Selection(select, scope.explode(rows.step), columns, rows, [], sort_terms, True)
    for slot, copy in joined.copies:
        terms = [column.term for column in columns]
        if slot not in terms and copy in terms and copy not in key:
            columns[terms.index(copy)] = replace(columns[terms.index(copy)], term=slot)
    if joined.key_columns and not (select.distinct or select.order_by):
        shown = _columns_for_key(joined, columns, persistent)
        columns = _keyed(columns, lambda term: key[0] if term in shown else None)
        texts = [" or ".join(map(relations.qualified, joined.key_columns))]
    else:
        texts = list(map(relations.qualified, key))
    return Selection(
        select, scope.explode(rows.step), columns, rows, texts, sort_terms, is_standard
    )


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
    _check_stream(rows.step, select)
    if (
        len(expressions) == 1
        and isinstance(only := expressions[0], Constant)
        and only.value is None
    ):
        expressions = ()
    key = NewKey(expressions, rows.binder("PARTITION BY"), "PARTITION BY")
    return None if key.terms == joined.step.key else key


def _check_stream(step: Step, select: Select) -> None:
    if step.is_table:
        raise AnalysisError(
            "PARTITION BY cannot change the key of a table, which identifies its rows.",
            span=select.partition_by[0].span,
            fix="Use GROUP BY with an aggregate.",
        )
