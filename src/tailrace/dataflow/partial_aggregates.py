"""Finds the operators that emit nothing before the input ends, and whose state can be merged."""

from collections.abc import Iterator
from typing import TypeGuard

from tailrace.dataflow.graph import Graph, reachable
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.operators.base import Operator
from tailrace.operators.partial_aggregates import PartialAggregate
from tailrace.plan.steps import Sort, all_steps


def is_partial_aggregate(operator: Operator) -> TypeGuard[PartialAggregate]:
    return isinstance(operator, PartialAggregate) and operator.is_mergeable


def taking_runs(graph: Graph) -> Iterator[PartialAggregate]:
    """Yield those whose groups may be kept as runs on disk.

    All their rows come in one turn, so no step or table after them may have state in memory.
    """
    for running in graph.queries.values() if graph.bounded else ():
        for step in all_steps(running.query.root):
            for operator in running.operators_of(step):
                if not (isinstance(operator, PartialAggregate) and operator.takes_runs):
                    continue
                if not _has_state_after(graph, running, id(step)):
                    yield operator


def _has_state_after(graph: Graph, running: RunningQuery, step_id: int) -> bool:
    fed = reachable(graph.fed_by(running), graph.fed_by)
    later = [(each, step) for each in fed for step in all_steps(each.query.root)]
    later += [
        (running, step)
        for step in all_steps(running.query.root)
        if step_id in map(id, all_steps(step)[:-1])
    ]
    nodes = (node for each in (running, *fed) for node in graph.written_by(each))
    return any(node.table or node.deduplicator for node in nodes) or any(
        each.operators_of(step) and not isinstance(step, Sort) for each, step in later
    )
