"""Compiles a tree of steps, from its root down to its scans."""

from collections.abc import Iterator
from importlib import import_module

from tailrace.compile.environment import QueryState
from tailrace.compile.progress import with_progress
from tailrace.compile.writer import Consumer, Writer
from tailrace.plan import steps

# A scan, and the consumer of its rows.
Leaf = tuple[steps.Scan, Consumer]

# Each function takes the consumer of a step's rows, and returns a consumer for each of the step's
# inputs. They go by name, so that a run imports only those of its own steps, and starts faster.
_STEPS: dict[type[steps.Step], str] = {
    steps.Filter: "row_steps:filter_consumer",
    steps.Project: "row_steps:project_consumer",
    steps.AddColumns: "row_steps:add_columns_consumer",
    steps.Rekey: "row_steps:rekey_consumer",
    steps.Explode: "row_steps:explode_consumer",
    steps.Distinct: "sorting:distinct_consumer",
    steps.Union: "unions:union_consumers",
    steps.Sort: "sorting:sort_consumer",
    steps.HashJoin: "hash_joins:hash_join_consumers",
    steps.Lag: "lags:lag_consumer",
    steps.Alert: "alerts:alert_consumer",
    steps.Over: "over:over_consumer",
    steps.TopN: "top_n:top_n_consumer",
    steps.StreamJoin: "stream_joins:stream_consumers",
    steps.LookupJoin: "lookups:lookup_consumers",
    steps.RowJoin: "row_joins:row_join_consumers",
    steps.TableJoin: "joins:table_consumers",
    steps.ForeignKeyJoin: "joins:table_consumers",
}


def compile_tree(
    w: Writer, running: QueryState, step: steps.Step, consumer: Consumer
) -> Iterator[Leaf]:
    """Compile a step whose rows go to `consumer`, and yield its scans from left to right."""
    if isinstance(step, steps.Scan):
        yield step, consumer
        return
    module, _, name = _function_for(step).partition(":")
    function = getattr(import_module(f"{__package__}.{module}"), name)
    made = function(w, running, running.step_ids[id(step)], step, consumer)
    consumers = made if isinstance(made, list) else [made]
    consumers = with_progress(w, running, step, consumer, consumers)
    for child, before in zip(steps.inputs(step), consumers, strict=True):
        yield from compile_tree(w, running, child, before)


def _function_for(step: steps.Step) -> str:
    if not isinstance(step, steps.Aggregate):
        return _STEPS[type(step)]
    if step.window is None:
        return "aggregates:totals_consumer"
    return "rollups:rollup_consumer" if step.input.is_table else "stream_windows:window_consumer"
