"""Finds the holding steps that a step must wait for. `operators.progress` says why it must."""

from collections.abc import Iterator
from typing import Protocol

from tailrace.compile.environment import QueryState
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.operators.progress import HoldingStep
from tailrace.plan.analysis import closed_windows_read, holds_back, idle_timeout_of
from tailrace.plan.steps import Aggregate, Over, Scan, Step, StreamJoin, all_steps, inputs


class Graph(Protocol):
    """What this module needs of the graph of running queries."""

    bounded: bool

    def writers(self, name: str) -> list[RunningQuery]: ...

    def file_delay_ms(self, step: Step) -> int: ...


def awaited_steps(graph: Graph, running: QueryState, step: Step) -> list[HoldingStep]:
    """Return the holding steps whose rows are mixed with others by the time a step takes them.

    If nothing is mixed in, the step's time comes from the held rows alone, and cannot pass them.
    But LEAD and FOLLOWING emit one partition's rows ahead of another's, so those are always mixed.
    """
    found, timeout_ms = {}, None if graph.bounded else idle_timeout_of(step)
    # Under TIME PER KEY, only a key's next record could make up for the wait.
    by_key = isinstance(step, Aggregate) and step.window and step.window.time_per_key
    for owner, earlier, is_mixed in _upstream(graph, running, step):
        if isinstance(earlier, Over) and earlier.looks_ahead and not (graph.bounded or by_key):
            name = f"{owner.id} {owner.step_ids[id(earlier)]} ahead"
            found[name] = HoldingStep(name, holds_live_rows=False, looks_ahead=True)
        if is_mixed and is_holding(graph, owner, earlier):
            # One that has a timeout of its own is given the time to act on that first.
            own_ms = max(idle_timeout_of(each) or 0 for each in all_steps(earlier))
            name = f"{owner.id} {owner.step_ids[id(earlier)]}"
            is_live = holds_back(earlier) or bool(closed_windows_read(earlier))
            found[name] = HoldingStep(name, is_live, timeout_ms and timeout_ms + own_ms)
    return list(found.values())


def is_holding(graph: Graph, running: QueryState, step: Step) -> bool:
    """Say whether a step holds rows until its stream time has moved on, if only those of files."""
    if isinstance(step, StreamJoin):
        return step.kind != "INNER"
    if isinstance(step, Over) and step.goes_by_stream_time:
        waits = holds_back(step) or step.has_peers or graph.file_delay_ms(step.input) > 0
        return waits or bool(awaited_steps(graph, running, step))
    return closed_windows_read(step) is not None


def _upstream(
    graph: Graph, running: QueryState, last: Step
) -> Iterator[tuple[QueryState, Step, bool]]:
    """Yield each step that a stream's rows come through, with its query.

    The third item says whether rows from elsewhere are added between that step and the last.
    """
    waiting, seen = [(running, last, False)], set[tuple[int, bool]]()
    while waiting:
        owner, step, is_mixed = waiting.pop()
        if step is not last:
            yield owner, step, is_mixed
        feeds: list[tuple[QueryState, Step]] = [(owner, each) for each in inputs(step)]
        if isinstance(step, Scan) and not step.source.append_time:
            feeds = [(each, each.query.root) for each in graph.writers(step.source.name)]
            is_mixed |= not step.source.derived  # It can take records from outside too.
        feeds = [(owner, each) for owner, each in feeds if not each.is_table]
        is_mixed |= len(feeds) > 1
        for owner, each in feeds:
            if (id(each), is_mixed) not in seen:
                seen.add((id(each), is_mixed))
                waiting.append((owner, each, is_mixed))
