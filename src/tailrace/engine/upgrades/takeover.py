"""Decides what a replacement keeps of the old query's state, and what it computes again.

Filters and the SELECT list may change, and aggregates may come and go. What state is keyed by may
not change. Aggregates that stay keep their values, and added ones are filled in from the log.
"""

from msgspec import Struct

from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.engine.backend import Backend
from tailrace.engine.upgrades.comparison import (
    aggregate_of,
    aggregates_alike,
    call_identity,
    has_join,
    has_subquery,
    keeps_rows_alike,
    keys_state_alike,
    subqueries_alike,
)
from tailrace.engine.upgrades.groups import Regrouping
from tailrace.engine.upgrades.rebuilds import Rebuild, rows_as_input
from tailrace.model.errors import AnalysisError, Span
from tailrace.model.records import widened
from tailrace.model.sources import Source
from tailrace.plan.explain import explain
from tailrace.plan.gaps import with_gaps
from tailrace.plan.steps import Aggregate, Query


class Takeover(Struct):
    """The query that now fills a source, and a sentence about its added aggregates, if any."""

    running: RunningQuery
    note: str = ""


def replace_source(
    backend: Backend, source: Source, query: Query | None, span: Span
) -> Takeover | None:
    """Change a source in the graph. Nothing has changed if the change is refused."""
    graph = backend.dataflow.graph
    node = graph.nodes[source.name]
    old = next((each for each in graph.writers(source.name) if each.fills_own_source), None)
    if old is None or query is None:
        _redefine(node, source)
        return None
    was, now = aggregate_of(old.query), aggregate_of(query)
    is_same = aggregates_alike(old.query, query)
    if is_same and has_join(old.query) and explain(old.query) != explain(query):
        raise _refusal("A query with a join cannot be changed, but for its aggregates,", span)
    if not keeps_rows_alike(old.query, query):
        raise _refusal("A query with Top-N, or with ORDER BY in OVER, cannot be changed", span)
    keeps_state = was is None or now is None or is_same
    if not keys_state_alike(old.query, query) or (
        keeps_state and not subqueries_alike(old.query, query)
    ):
        raise _refusal(
            "The sources, subqueries, joins, GROUP BY, WINDOW and EMIT cannot change", span
        )
    if was is None or now is None or is_same:
        _redefine(node, source)
        takeover = Takeover(successor(old, query, old.gaps))
    elif backend.is_shared:  # Its state is not here. The backend runs the query again.
        _redefine(node, source)
        note = "Its aggregates are being computed again from the stored input."
        takeover = Takeover(successor(old, query, []), note)
    else:
        takeover = _change_aggregates(backend, old, query, source, was, now)
    takeover.running.text, graph.queries[old.id] = span.text, takeover.running
    return takeover


def _change_aggregates(
    backend: Backend,
    old: RunningQuery,
    query: Query,
    source: Source,
    was: Aggregate,
    now: Aggregate,
) -> Takeover:
    node = backend.dataflow.graph.nodes[source.name]
    if old.is_on_disk:  # State that has just spilled has no operators until then.
        backend.dataflow.compile()
    stored = backend.catalog_store.stored_input(old) or rows_as_input(backend.dataflow, old)
    rebuild = Rebuild(backend.dataflow, stored, old, query, node) if stored else None
    if kind := _computed_whole(old.query, query, was, now):
        if rebuild is None or not rebuild.is_complete:
            cause = f"Without a log of all its input, the aggregates {kind} cannot change"
            raise _refusal(cause, query.span)
        _redefine(node, source)
        new = successor(old, query, [])
        rebuild.replace_state(new)
        return Takeover(new, "Its aggregates were computed again from the stored input.")
    _redefine(node, source)
    regrouping = Regrouping(old, was, now)
    new = successor(old, query, regrouping.gaps)
    if rebuild is None or not regrouping.added:
        regrouping.apply(lambda place, acc: None)
    else:
        rebuild.fill_in(regrouping)
    note = _about(regrouping, has_log=rebuild is not None)
    if regrouping.unknown:  # The library and start-up scripts show no replies.
        backend.dataflow.log.report(f"In {source.name}, {note}")
    return Takeover(new, note)


def _computed_whole(old: Query, query: Query, was: Aggregate, now: Aggregate) -> str:
    """Describe the kind of query, if more of its state than accumulators depends on aggregates."""
    if has_join(query):
        return "after a join"
    if has_subquery(old) or has_subquery(query):
        return "of a query with a subquery"
    if now.input.is_table and now.window is None:
        return "over a table"
    carried = [[call_identity(c) for c in each.calls if c.function.history] for each in (was, now)]
    if carried[0] != carried[1]:
        return "that carry a value from one window to the next"
    ordered = [any(call.function.ordered for call in each.calls) for each in (was, now)]
    if now.emit_final and now.window and now.window.kind == "HOPPING" and ordered[0] != ordered[1]:
        return "that depend on order in a HOPPING window"
    return ""


def _about(regrouping: Regrouping, *, has_log: bool) -> str:
    names = ", ".join(call.slot.name for call in regrouping.added)
    if not (count := regrouping.unknown):
        return f"Computed from the log: {names}." if names and has_log else ""
    cause = "There is no log"
    if has_log:
        cause = "The log no longer has all their records, or their WHERE has changed since"
    verb = "is" if len(regrouping.added) == 1 else "are"
    groups = "1 group" if count == 1 else f"{count:,} groups"
    return f"{names} {verb} NULL for {groups} that began before. {cause}."


def successor(old: RunningQuery, query: Query, gaps: list[int]) -> RunningQuery:
    new = RunningQuery(
        old.id, with_gaps(query, gaps), old.sink, fills_own_source=old.fills_own_source
    )
    steps = set(new.step_ids.values())
    new.operators = {
        name: op for name, op in old.operators.items() if name.partition(":")[0] in steps
    }
    new.stores = old.stores
    # A query that had failed is tried again.
    new.number, new.offset, new.paused, new.gaps = old.number, old.offset, old.paused, gaps
    return new


def _redefine(node: TopicNode, source: Source) -> None:
    """Give a node, and the rows that it keeps, the source's new columns."""
    old_names = [column.name for column in node.source.columns]
    if node.table is not None and old_names != [column.name for column in source.columns]:
        node.table.widen(lambda record: widened(record, old_names, source))
        if changes := node.changes:
            for _ in range(len(changes)):  # The generated code has this very queue.
                changes.append(widened(changes.popleft(), old_names, source))
    node.redefine(source)


def _refusal(cause: str, span: Span) -> AnalysisError:
    fix = "DROP it and create it again, which starts from no state."
    return AnalysisError(f"{cause} under CREATE OR REPLACE.", span=span, fix=fix)
