"""CREATE OR REPLACE: a new query takes over the old one's state, or is refused.

Filters and the SELECT list may change, and aggregates may come and go: those that stay keep their
values, and new ones start from nothing. What state is keyed by may not change.
"""

from collections.abc import Callable, Hashable

from tailrace.compile.accumulators import accumulator_maker
from tailrace.dataflow.graph import Graph, RunningQuery, TopicNode
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.records import widened
from tailrace.model.sources import Source
from tailrace.operators.base import Accumulator
from tailrace.plan.explain import explain
from tailrace.plan.expressions.describe import describe
from tailrace.plan.steps import Aggregate, AggregateCall, Join, Lag, Query, Scan, Step, all_steps
from tailrace.plan.terms import Apply, Term, Value, walk


def replace_source(
    graph: Graph, source: Source, query: Query | None, span: Span
) -> RunningQuery | None:
    """Change a source in the graph. Return the query that now fills it in another's place."""
    node, new = graph.nodes[source.name], None
    old = next((each for each in graph.writers(source.name) if each.fills_own_source), None)
    if old is not None and query is not None:
        new = RunningQuery(old.id, query, node, fills_own_source=True)
        _take_over(old, new, span)
        new.text, graph.queries[old.id] = span.text, new
    _widen_records(node, source)
    node.redefine(source)
    return new


def _take_over(old: RunningQuery, new: RunningQuery, span: Span) -> None:
    before, after = _stateful(old.query), _stateful(new.query)
    if any(isinstance(step, Join) for step in before) and explain(old.query) != explain(new.query):
        raise _refusal("A query with a join cannot be changed", span)
    if list(map(_shape, before)) != list(map(_shape, after)):
        raise _refusal("The sources, GROUP BY, WINDOW and EMIT of a query cannot change", span)
    for was, now in zip(before, after, strict=True):
        if isinstance(was, Aggregate) and isinstance(now, Aggregate):
            _move_accumulators(old, was, now, span)
    steps = set(new.step_ids.values())
    new.operators = {
        name: op for name, op in old.operators.items() if name.partition(":")[0] in steps
    }
    # A query that had failed is tried again.
    new.number, new.offset, new.paused = old.number, old.offset, old.paused


def _stateful(query: Query) -> list[Step]:
    return [
        step for step in all_steps(query.root) if isinstance(step, Scan | Aggregate | Join | Lag)
    ]


def _shape(step: Step) -> Hashable:
    if isinstance(step, Scan):
        return step.source.name
    if isinstance(step, Aggregate):
        return tuple(map(_identity, step.groups)), step.window, step.emit_final
    if isinstance(step, Lag):
        return tuple(map(_identity, (step.term, *step.partition))), step.distance
    return type(step)


def _identity(term: Term | None) -> Hashable:
    """Return what is equal for terms that two plans compute alike; `describe` cuts it short."""
    if term is None:
        return None
    details = (
        part.routine
        if isinstance(part, Apply)
        else repr(part.value)
        if isinstance(part, Value)
        else None
        for part in walk(term)
    )
    return describe(term), *details, *(getattr(part, "name", None) for part in walk(term))


def call_identity(call: AggregateCall) -> Hashable:
    return call.function, *map(_identity, (*call.arguments, call.filter))


def _move_accumulators(old: RunningQuery, was: Aggregate, now: Aggregate, span: Span) -> None:
    known = [call_identity(call) for call in was.calls]
    wanted = [call_identity(call) for call in now.calls]
    if known == wanted:
        return
    sliding = now.window is not None and now.window.kind == "SLIDING"
    special = any(
        each.function.history or (each.function.ordered and now.window)
        for each in (*was.calls, *now.calls)
    )
    if now.input.is_table or sliding or special:
        raise _refusal("The aggregates of this kind of query cannot change", span)
    places, start = {}, 0
    for identity, call in zip(known, was.calls, strict=True):
        places[identity] = slice(start, start := start + len(call.function.init))
    makers: list[Callable[[], Accumulator]] = [
        accumulator_maker(call.function) for call in now.calls
    ]
    for operator in old.operators_of(was):
        for acc in operator.accumulators():
            parts = (
                acc[places[i]] if i in places else make()
                for i, make in zip(wanted, makers, strict=True)
            )
            acc[:] = [*(field for part in parts for field in part), acc[-1]]


def _widen_records(node: TopicNode, source: Source) -> None:
    """Give the records that are kept the source's new columns."""
    old_names = [column.name for column in node.source.columns]
    if old_names == [column.name for column in source.columns]:
        return

    if node.table is not None:
        node.table.change_all(lambda record: widened(record, old_names, source))


def _refusal(cause: str, span: Span) -> AnalysisError:
    fix = "DROP it and create it again, which starts from no state."
    return AnalysisError(f"{cause} under CREATE OR REPLACE.", span=span, fix=fix)
