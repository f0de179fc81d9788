"""Whether and where the input can be cut for worker processes. `workers` runs the parts."""

import os
from bisect import bisect_left
from collections.abc import Sequence
from math import ceil

from msgspec import Struct

from tailrace.connectors.file.readers import FileReader
from tailrace.dataflow.dataflow import Dataflow
from tailrace.dataflow.graph import Graph
from tailrace.dataflow.partial_aggregates import is_partial_aggregate
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.operators.base import FOREVER, Operator
from tailrace.operators.partial_aggregates import PartialAggregate
from tailrace.plan.steps import LookupJoin, Scan, all_steps, inputs

_RANGES = 256
_MAX_FILES = 16
# Below this, starting a process costs more than it saves.
_MIN_BYTES_PER_WORKER = 4_000_000
# A worker's state is compared after its expected warm-up, and if need be at these multiples of it.
_TRIES = (1, 4, 16)


class Share(Struct):
    """A worker's part of the input."""

    starts: list[int]  # The range at which it starts in each reader.
    checks: list[int]  # Ranges of the lead reader at which it can take over.


class Split(Struct):
    lead: FileReader
    shares: list[Share]  # Those after the first, which starts at the beginning.
    operators: list[Operator]  # Those whose state the readers change, and which forget.
    aggregates: list[PartialAggregate]  # The others, whose state is merged at the end.
    # The process that reads the end of the input finishes this many operators, in their order.
    # The first process finishes the rest, once it has merged the aggregates.
    finished_by_last: int


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def plan_split(
    dataflow: Dataflow, readers: Sequence[FileReader], workers: int | None
) -> Split | None:
    """With no number of workers given, split only where that is likely to be faster."""
    graph = dataflow.graph
    size = sum(reader.file.size or 0 for reader in readers)
    count = workers or min(usable_cores(), size // _MIN_BYTES_PER_WORKER)
    if count < 2 or len(readers) > _MAX_FILES or _counts_rows(graph):
        return None
    if any(reader.sorted for reader in readers):  # Its rows no longer come from ranges of a file.
        return None
    if any(reader.is_out_of_order for reader in readers):  # Some queries wait for its end.
        return None
    changing = _changing_operators(graph, readers)
    aggregates = [each for each in changing if is_partial_aggregate(each)]
    operators = [each for each in changing if each not in aggregates]
    if any(each.store.runs() for each in aggregates):  # Processes cannot share their file.
        return None
    order = dataflow.finishing_order()
    finished_by_last = min(map(order.index, aggregates), default=len(order))
    if aggregates and not _all_come_before(graph, operators, order, finished_by_last):
        return None
    memory_ms = sum(operator.memory_ms for operator in operators)
    lead = max(readers, key=lambda reader: reader.file.size or 0)
    if memory_ms >= FOREVER or (operators and not lead.is_timed):
        return None
    ranges = [reader.file.ranges(max((reader.file.size or 0) // _RANGES, 1)) for reader in readers]
    if not all(ranges):
        return None
    for reader, own in zip(readers, ranges, strict=True):
        reader.ranges = own
    total = len(lead.ranges or ())
    warm_up = _warm_up(lead, memory_ms) if operators or len(readers) > 1 else 0
    if workers:
        warm_up = min(warm_up, total // (2 * count))
    else:
        count = min(count, total // max(2 * warm_up, 1))
    # Only the later workers compute several digests, so the first process reads a little more.
    head_start = warm_up // 2 if operators else 0
    stride = (total - warm_up - head_start) // max(count, 1)
    if count < 2 or stride <= warm_up:
        return None
    shares = []
    for start in range(head_start + stride, head_start + stride * count, stride):
        tries = _TRIES if operators else _TRIES[:1]
        checks = {start + warm_up * times for times in tries if warm_up * (times - 1) < stride}
        starts = [
            start if reader is lead else _start_by(reader, _time_before(lead, start))
            for reader in readers
        ]
        pairs = zip(readers, starts, strict=True)
        if any(at and each.follows_repeat((each.ranges or ())[at][0]) for each, at in pairs):
            return None
        shares.append(Share(starts, sorted(check for check in checks if check < total)))
    return Split(lead, shares, operators, aggregates, finished_by_last)


def _counts_rows(graph: Graph) -> bool:
    """Say whether some result depends on how many rows came before."""
    return any(
        running.query.limit is not None
        or running.query.offset > 0
        or running.query.interval > 1
        or running.offset is not None
        for running in graph.queries.values()
    ) or any(node.counts_offsets for node in graph.nodes.values())


def _changing_operators(graph: Graph, readers: Sequence[FileReader]) -> list[Operator]:
    """Return the operators whose state some files can change before the input ends."""
    operators: list[Operator] = []
    topics = {reader.topic for reader in readers}
    for running in graph.upstream_first():
        emitting: set[int] = set()  # By `id()`: the steps that give rows meanwhile.
        for step in all_steps(running.query.root):
            fed = [each for each in inputs(step) if id(each) in emitting]
            if not (fed or (isinstance(step, Scan) and step.source.topic in topics)):
                continue
            own = running.operators_of(step)
            if not isinstance(step, LookupJoin) or id(step.right) in emitting:
                operators += own
            if not any(map(is_partial_aggregate, own)):
                emitting.add(id(step))
        if id(running.query.root) in emitting and isinstance(running.sink, TopicNode):
            topics.add(running.sink.source.topic)
    for node in graph.nodes.values():
        if node.source.topic in topics:
            operators += node.operators
    return operators


def _all_come_before(
    graph: Graph, operators: list[Operator], order: list[Operator], place: int
) -> bool:
    """Say whether the input's end can be handled in two steps, the second from a place in `order`.

    The first process has an old state of `operators`, so the second step must not reach them. The
    first step must pass on only their rows, as other rows could change state that is not merged.
    """
    nodes = (node for node in graph.nodes.values() if graph.writers(node.source.name))
    later = [*order[place:], *(each for node in nodes for each in (node.deduplicator, node.table))]
    emitting = (each for each in order[:place] if type(each).finish is not Operator.finish)
    return not any(each in later for each in operators) and all(op in operators for op in emitting)


def _time_before(reader: FileReader, index: int) -> int:
    """Return about the highest time before one of a reader's ranges."""
    assert reader.ranges is not None
    batch = reader.file.before(reader.ranges[index][0]) if index else None
    return reader.watermarks_of(batch)[-1] if batch and batch.rows else -1


def _start_by(reader: FileReader, time_ms: int) -> int:
    indexes = range(len(reader.ranges or ()))
    return max(bisect_left(indexes, time_ms, key=lambda index: _time_before(reader, index)) - 1, 0)


def _warm_up(lead: FileReader, memory_ms: int) -> int:
    """Return how many ranges hold about as much time as the state remembers, and a few more."""
    last = len(lead.ranges or ()) - 1
    span_ms = _time_before(lead, last) - _time_before(lead, min(1, last))
    return ceil(memory_ms * last / max(span_ms, 1)) + 2
