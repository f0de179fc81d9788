"""A pull query sees every record: rows that EMIT CHANGES EVERY holds back are written first."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import reachable
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.engine.backend import Backend
from tailrace.model.keys import key_of
from tailrace.model.scans import ScanRequest
from tailrace.operators.held_updates import HeldUpdates
from tailrace.plan.analysis import origin
from tailrace.plan.steps import Aggregate, all_steps

# For each query, the keys of its groups that are wanted. None is all of them.
_Wanted = dict[RunningQuery, list[Any] | None]


def write_held_rows(backend: Backend, requests: Sequence[ScanRequest]) -> None:
    """While the disk fails, a pull query reads the rows that there are."""
    dataflow = backend.dataflow
    if backend.is_shared or backend.fault() or not (wanted := _wanted(dataflow, requests)):
        return
    dataflow.compile()
    if any(held.holds_any(keys) for each, keys in wanted.items() for held in _holders(each)):
        backend.atomically(partial(_release, dataflow, {q.id: keys for q, keys in wanted.items()}))


def _wanted(dataflow: Dataflow, requests: Sequence[ScanRequest]) -> _Wanted:
    graph, wanted = dataflow.graph, _Wanted()
    for request in requests:
        writers = graph.writers(request.source.name)
        for running in reachable(writers, graph.feeding):
            if running.holds_updates and running.offset is None:
                is_narrow = running in writers and running not in wanted
                wanted[running] = _group_keys(running, request) if is_narrow else None
    return wanted


def _group_keys(running: RunningQuery, request: ScanRequest) -> list[Any] | None:
    """Return the keys that a request asks for, if the table's key is that of its one aggregate."""
    root, terms = running.query.root, {each.name: each.term for each in running.query.outputs}
    aggregates = [step for step in all_steps(root) if isinstance(step, Aggregate)]
    key = tuple(terms.get(column.name) for column in request.source.key_columns)
    is_alike = len(aggregates) == 1 and aggregates[0] is origin(root) and aggregates[0].key == key
    return list(map(key_of, request.keys)) if request.keys is not None and is_alike else None


def _holders(running: RunningQuery) -> list[HeldUpdates]:
    return [each for each in running.all_operators() if isinstance(each, HeldUpdates)]


def _release(dataflow: Dataflow, wanted: dict[str, Collection[Any] | None]) -> None:
    """Queries go by their ids, because a failure makes them all anew before this is tried again."""
    with dataflow.turn():
        context = dataflow.context
        for running, number in dataflow.step_numbers.items():
            if running.id in wanted and running.offset is None:
                context.cause = (context.cause[0], number)
                for held in _holders(running):
                    held.release(wanted[running.id])
