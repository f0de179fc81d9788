"""Whether and where the input can be cut for worker processes. `workers` runs the parts."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from math import ceil

from msgspec import Struct

from tailrace.connectors.file.readers import FileReader
from tailrace.dataflow.graph import Graph, TopicNode
from tailrace.operators.base import FOREVER, Operator, PartialAggregate
from tailrace.plan.steps import LookupJoin, Scan, all_steps, scans

_RANGES = 256
_MAX_FILES = 16
# Below this, starting a process costs more than it saves.
_MIN_BYTES_PER_WORKER = 4_000_000
# A worker's state is compared after its expected warm-up, and if need be at these multiples of it.
_TRIES = (1, 2, 4, 8)


class Share(Struct):
    """A worker's part of the input."""

    starts: list[int]  # The range at which it starts in each reader.
    checks: list[int]  # Ranges of the lead reader at which it can take over.


class Split(Struct):
    lead: FileReader
    shares: list[Share]  # Those after the first, which starts at the beginning.
    operators: list[Operator]  # All whose state the readers can change.
    aggregates: list[PartialAggregate]  # Instead of those, if all state can be merged at the end.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def plan_split(graph: Graph, readers: Sequence[FileReader], workers: int | None) -> Split | None:
    """With no number of workers given, split only where that is likely to be faster."""
    size = sum(reader.file.size or 0 for reader in readers)
    count = workers or min(usable_cores(), size // _MIN_BYTES_PER_WORKER)
    if count < 2 or len(readers) > _MAX_FILES or _counts_rows(graph):
        return None
    if any(reader.sorted for reader in readers):  # Its rows no longer come from ranges of a file.
        return None
    aggregates = _partial_aggregates(graph, readers)
    operators = [] if aggregates else _changing_operators(graph, readers)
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
    stride = (total - warm_up) // max(count, 1)
    if count < 2 or stride <= warm_up:
        return None
    shares = []
    for start in range(stride, stride * count, stride):
        tries = _TRIES[:1] if aggregates else _TRIES
        checks = {start + warm_up * times for times in tries if warm_up * (times - 1) < stride}
        starts = [
            start if reader is lead else _start_by(reader, _time_before(lead, start))
            for reader in readers
        ]
        pairs = zip(readers, starts, strict=True)
        if any(at and each.follows_repeat((each.ranges or ())[at][0]) for each, at in pairs):
            return None
        shares.append(Share(starts, sorted(check for check in checks if check < total)))
    return Split(lead, shares, operators, aggregates)


def _counts_rows(graph: Graph) -> bool:
    """Say whether some result depends on how many rows came before."""
    return any(
        running.query.limit is not None
        or running.query.offset > 0
        or running.query.interval > 1
        or running.offset is not None
        for running in graph.queries.values()
    ) or any(node.counts_offsets for node in graph.nodes.values())


def _partial_aggregates(graph: Graph, readers: Sequence[FileReader]) -> list[PartialAggregate]:
    """Return all operators that change before the input ends, if each of them gathers."""
    operators = _changing_operators(graph, readers, before_end=True)
    aggregates = _mergeable(operators)
    return aggregates if len(aggregates) == len(operators) else []


def _mergeable(operators: Iterable[Operator]) -> list[PartialAggregate]:
    return [each for each in operators if isinstance(each, PartialAggregate) and each.is_mergeable]


def _changing_operators(
    graph: Graph, readers: Sequence[FileReader], *, before_end: bool = False
) -> list[Operator]:
    operators: list[Operator] = []
    topics = {reader.topic for reader in readers}
    for running in graph.upstream_first():
        for step in all_steps(running.query.root):
            inputs: list[Scan] = scans(step.right if isinstance(step, LookupJoin) else step)
            if any(scan.source.topic in topics for scan in inputs):
                operators += running.operators_of(step)
        is_fed = any(scan.source.topic in topics for scan in scans(running.query.root))
        is_silent = before_end and _mergeable(running.operators.values())
        if is_fed and not is_silent and isinstance(running.sink, TopicNode):
            topics.add(running.sink.source.topic)
    for node in graph.nodes.values():
        if node.source.topic in topics:
            operators += filter(None, (node.deduplicator, node.table))
    return operators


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
