"""Subqueries, and the queries that WITH names. Each use is planned anew, with slots of its own."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tailrace.model.errors import AnalysisError
from tailrace.plan.builders import project
from tailrace.plan.queries.rank_limits import with_outer_limits
from tailrace.plan.queries.relations import Side
from tailrace.plan.queries.scopes import Context
from tailrace.plan.queries.unions import plan_union
from tailrace.plan.steps import Query, Sort, Step, inputs
from tailrace.sql.statements import Relation, Select, Union

MAX_SELECTS = 100  # In one statement, where a name of WITH counts each time it is used.
MAX_NESTING = 32
MAX_STEP_DEPTH = 150

PlanQuery = Callable[[Select, Context], Query]

_SPLIT_IT = "Make a stream or table of a part of it."


def plan_subquery(relation: Relation, outer: Select, context: Context, plan: PlanQuery) -> Side:
    if isinstance(relation.query, Union):
        inner = replace(context, is_union_branch=True)
        branches = [_plan_nested(each, outer, inner, plan) for each in relation.query.branches]
        query = plan_union(branches, is_pull=context.is_pull)
    else:
        assert relation.query is not None
        limited = with_outer_limits(relation.query, relation, outer)
        query = _plan_nested(limited, outer, replace(context, is_union_branch=False), plan)
    step = project(query)
    return Side(relation, step, step.columns[: len(query.outputs)])


def _plan_nested(select: Select, outer: Select, context: Context, plan: PlanQuery) -> Query:
    if select.emit is None and outer.emit == "FINAL" and has_window(select):
        select = replace(select, emit="FINAL")
    if select.limit is not None and not context.is_pull:
        raise AnalysisError(
            "A subquery of a query that keeps running cannot have a LIMIT.",
            span=select.span,
            fix="Put LIMIT at the end of the whole query, or keep the top rows with ROW_NUMBER().",
        )
    query = plan(select, context)
    if _depth(query.root) > MAX_STEP_DEPTH:
        cause = f"This subquery takes more than {MAX_STEP_DEPTH} steps, one after the other."
        raise AnalysisError(cause, span=select.span, fix=_SPLIT_IT)
    if query.limit is None and not query.offset:
        return query
    root = query.root
    if not (select.order_by and isinstance(root, Sort)):
        root = Sort(is_table=False, key=(), input=root)
    kept = None if query.limit is None else query.limit + query.offset
    return replace(query, root=replace(root, limit=kept, offset=query.offset))


def has_window(select: Select) -> bool:
    """Say whether a query or one of its subqueries has a WINDOW."""
    return select.window is not None or any(map(has_window, subqueries_of(select)))


def subqueries_of(select: Select) -> Iterator[Select]:
    for relation in (select.relation, *(join.relation for join in select.joins)):
        if relation and (query := relation.query):
            yield from query.branches if isinstance(query, Union) else [query]


def check_size(select: Select) -> None:
    """Refuse a huge query before it is planned. A few names of WITH can stand for millions."""
    level, count = [select], 0
    for _ in range(MAX_NESTING + 1):
        if (count := count + len(level)) > MAX_SELECTS:
            cause = f"This query has more than {MAX_SELECTS} SELECTs, counting each use of a name."
            raise AnalysisError(cause, span=select.span, fix=_SPLIT_IT)
        if not (level := [inner for each in level for inner in subqueries_of(each)]):
            return
    cause = f"This query has more than {MAX_NESTING} levels of subqueries."
    raise AnalysisError(cause, span=select.span, fix=_SPLIT_IT)


def _depth(step: Step) -> int:
    return 1 + max(map(_depth, inputs(step)), default=0)
