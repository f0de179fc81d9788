"""How long a rollup waits for the windows that it reads, which are its *children*.

A topic does not say when a child has closed. So the rollup waits for as long as one could still
come or change. Under TIME PER KEY, one key's children can come a week after another's. A rollup
that groups by their key then has a time for each key too, and any other waits for that week.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from tailrace.backends.kafka.commands import QueryEntry
from tailrace.compile.windows import grace_ms
from tailrace.dataflow.graph import Graph
from tailrace.operators.per_key import longest_lag_ms
from tailrace.plan import steps
from tailrace.plan.analysis import has_time_per_key, origin
from tailrace.plan.steps import Aggregate, Query, Step, all_steps, scans


class Children(Struct, frozen=True):
    """The windows of a query's first source."""

    grace_ms: int = 0  # How long after its end one can still come or change.
    by_key: bool = False  # That holds only among those of one key, by which the query groups.


def children_of(query: Query, graph: Graph, entries: Mapping[str, QueryEntry]) -> Children:
    scan = scans(query.root)[0]
    if (window := scan.source.window) is None:
        return Children()
    child = graph.origin(scan)
    owner = child and graph.owner(child)
    entry = entries.get(owner.id) if owner else None
    if child and child.emit_final:
        wait_ms = 0
    elif entry and child and child.input.is_table:
        wait_ms = (window.grace_ms or 0) + entry.child_grace_ms
    else:
        wait_ms = grace_ms(window, final=False, bounded=False)
    if not (child and has_time_per_key(child, graph.origin)):
        return Children(wait_ms)
    rollups = [s for s in all_steps(query.root) if isinstance(s, Aggregate) and _is_rollup(s)]
    if all(has_time_per_key(each, graph.origin) for each in rollups):
        return Children(wait_ms, by_key=True)
    return Children(wait_ms + longest_lag_ms(window))


def waiting_for_children(query: Query, children: Children) -> Query:
    """Return a query whose rollup has the time for that wait added to its grace."""

    def visit(step: Step) -> Step:
        step = steps.with_inputs(step, list(map(visit, steps.inputs(step))))
        if not (isinstance(step, Aggregate) and step.window and _is_rollup(step)):
            return step
        wait_ms, window = children.grace_ms, step.window
        if (child := origin(step.input)) and child.window:  # It is in a subquery.
            wait_ms = child.window.size_ms
            wait_ms += grace_ms(child.window, final=child.emit_final, bounded=False)
            if has_time_per_key(child) and not has_time_per_key(step):
                wait_ms += longest_lag_ms(child.window)
        elif children.by_key:
            window = replace(window, time_per_key=True)
        wait_ms += window.grace_ms or 0
        return replace(step, window=replace(window, grace_ms=wait_ms, idle_timeout_ms=None))

    return replace(query, root=visit(query.root))


def _is_rollup(step: Aggregate) -> bool:
    return step.window is not None and step.input.is_table
