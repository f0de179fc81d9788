"""Compiles a tree of steps, from its root down to its scans."""

from collections.abc import Callable, Iterator
from typing import Any

from tailrace.compile.aggregates import totals_consumer
from tailrace.compile.environment import QueryState
from tailrace.compile.hash_joins import hash_join_consumers
from tailrace.compile.joins import table_consumers
from tailrace.compile.lags import lag_consumer
from tailrace.compile.lookups import lookup_consumers
from tailrace.compile.rollups import RollupWriter
from tailrace.compile.row_joins import row_join_consumers
from tailrace.compile.row_steps import (
    explode_consumer,
    filter_consumer,
    project_consumer,
    rekey_consumer,
)
from tailrace.compile.sorting import distinct_consumer, sort_consumer
from tailrace.compile.stream_joins import stream_consumers
from tailrace.compile.stream_windows import StreamWindowWriter
from tailrace.compile.unions import union_consumers
from tailrace.compile.writer import Consumer, Writer
from tailrace.plan import steps

# A scan, and the consumer of its rows.
Leaf = tuple[steps.Scan, Consumer]


def compile_tree(
    w: Writer, running: QueryState, step: steps.Step, consumer: Consumer
) -> Iterator[Leaf]:
    """Compile a step whose rows go to `consumer`, and yield its scans from left to right."""
    if isinstance(step, steps.Scan):
        yield step, consumer
        return
    made = _STEPS[type(step)](w, running, running.step_ids[id(step)], step, consumer)
    consumers = made if isinstance(made, list) else [made]
    for child, before in zip(steps.inputs(step), consumers, strict=True):
        yield from compile_tree(w, running, child, before)


def _aggregate_consumer(
    w: Writer, running: QueryState, name: str, step: steps.Aggregate, consumer: Consumer
) -> Consumer:
    if step.window is None:
        return totals_consumer(w, running, name, step, consumer)
    writer = RollupWriter if step.input.is_table else StreamWindowWriter
    return writer(w, running, name, step, consumer).input


def _alert_consumer(*arguments: Any) -> Consumer:
    from tailrace.compile.alerts import alert_consumer  # Few scripts need it.

    return alert_consumer(*arguments)


def _over_consumer(*arguments: Any) -> Consumer:
    from tailrace.compile.over import over_consumer

    return over_consumer(*arguments)


def _top_n_consumer(*arguments: Any) -> Consumer:
    from tailrace.compile.top_n import top_n_consumer

    return top_n_consumer(*arguments)


# Each takes the consumer of a step's rows, and returns a consumer for each of the step's inputs.
_STEPS: dict[type[steps.Step], Callable[..., Consumer | list[Consumer]]] = {
    steps.Filter: filter_consumer,
    steps.Project: project_consumer,
    steps.Rekey: rekey_consumer,
    steps.Explode: explode_consumer,
    steps.Distinct: distinct_consumer,
    steps.Union: union_consumers,
    steps.Sort: sort_consumer,
    steps.HashJoin: hash_join_consumers,
    steps.Lag: lag_consumer,
    steps.Alert: _alert_consumer,
    steps.Over: _over_consumer,
    steps.TopN: _top_n_consumer,
    steps.Aggregate: _aggregate_consumer,
    steps.StreamJoin: stream_consumers,
    steps.LookupJoin: lookup_consumers,
    steps.RowJoin: row_join_consumers,
    steps.TableJoin: table_consumers,
    steps.ForeignKeyJoin: table_consumers,
}
