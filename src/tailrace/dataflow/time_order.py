"""Whether the files of a topic are put in time order before its queries get them.

They are if something that they feed, directly or through other queries, goes by event time. They
are not if they feed a step that has a GRACE PERIOD, as that asks which records came too late;
`own_order` says what the other queries then get. A table that a join looks rows up in has no late
records, so its files are always put in order.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from tailrace.dataflow.graph import Graph
from tailrace.dataflow.running_queries import RunningQuery
from tailrace.dataflow.topic_nodes import TopicNode
from tailrace.model.sources import Source
from tailrace.plan.steps import LookupJoin, Scan, Step, all_steps, inputs, scans
from tailrace.plan.time_order import needs_time_order, writes_grace

Input = TypeVar("Input")


def is_read_in_time_order(graph: Graph, topic: str) -> bool:
    if keeps_own_order(graph, topic):
        return False
    return any(map(deduplicates_by_time, timed_sources(graph, topic))) or any(
        steps_needing_order(graph, topic)
    )


def keeps_own_order(graph: Graph, topic: str) -> bool:
    """Say whether a GRACE PERIOD judges a topic's records by the order in which they come."""
    sources = [node.source for node in graph.on_topic(topic)]
    if not any(source.has_event_time for source in sources):
        return False
    steps = [step for _, step in _steps(graph, _downstream(graph, sources))]
    if all(source.is_table for source in sources) and any(
        isinstance(step, LookupJoin) and topic in _judged_topics(graph, step.right)
        for step in steps
    ):
        return False
    return any(writes_grace(step) and topic in _judged_topics(graph, step) for step in steps)


def timed_sources(graph: Graph, topic: str) -> list[Source]:
    """Return the streams and tables whose rows have the time that a topic is sorted by."""
    sources = [node.source for node in graph.on_topic(topic)]
    if not any(source.has_event_time for source in sources):
        return []
    rule = next((source.time for source in sources if source.time), None)
    return _downstream(graph, [each for each in sources if each.time == rule], keeps_time=True)


def steps_needing_order(graph: Graph, topic: str) -> Iterator[tuple[RunningQuery, Step]]:
    for running, step in _steps(graph, timed_sources(graph, topic)):
        needs = needs_time_order(step, is_bounded=graph.bounded, is_final=graph.is_final(step))
        if needs and not _looks_up_fixed_table(graph, step):
            yield running, step


def has_timed_stream(graph: Graph, topics: Iterable[str]) -> bool:
    sources = (node.source for topic in topics for node in graph.on_topic(topic))
    return any(source.has_event_time and not source.is_table for source in sources)


def meeting_groups(graph: Graph, topics: Mapping[Input, Iterable[str]]) -> list[set[Input]]:
    """Given each input's topics, group those whose event times meet in a stream or a query."""
    groups: list[tuple[set[Input], set[object]]] = []
    for input_, own in topics.items():
        timed = (topic for topic in own if has_timed_stream(graph, [topic]))
        names = {source.name for topic in timed for source in timed_sources(graph, topic)}
        members = {input_}
        fed: set[object] = {*names, *(each for name in names for each in graph.readers(name))}
        for group in [each for each in groups if each[1] & fed]:
            groups.remove(group)
            members, fed = members | group[0], fed | group[1]
        groups.append((members, fed))
    return [members for members, _ in groups if len(members) > 1]


def _downstream(graph: Graph, sources: list[Source], *, keeps_time: bool = False) -> list[Source]:
    """Return some sources, and all streams and tables that queries fill from them.

    With `keeps_time`, stop at one that names a TIMESTAMP of its own.
    """
    found = {source.name: source for source in sources}
    for running in graph.upstream_first():
        if isinstance(running.sink, TopicNode) and found.keys() & running.source_names:
            paths = [each.time.path for each in found.values() if each.time]
            for node in graph.on_topic(running.sink.source.topic):
                rule = node.source.time
                if not keeps_time or rule is None or rule.path in paths:
                    found[node.source.name] = node.source
    return list(found.values())


def _steps(graph: Graph, sources: list[Source]) -> Iterator[tuple[RunningQuery, Step]]:
    """Yield the steps that get rows from any of some sources, each with its query."""
    names = {source.name for source in sources}
    for running in graph.queries.values():
        for step in all_steps(running.query.root):
            if any(scan.source.name in names for scan in scans(step)):
                yield running, step


def _judged_topics(graph: Graph, step: Step) -> set[str]:
    """Return the topics whose records reach a step. Those that are only looked up do not."""
    topics, waiting = set[str](), [step]
    while waiting:
        if not isinstance(step := waiting.pop(), Scan):
            waiting += [step.left] if isinstance(step, LookupJoin) else inputs(step)
        elif step.source.topic not in topics:
            topics.add(step.source.topic)
            for node in graph.on_topic(step.source.topic):
                waiting += (running.query.root for running in graph.writers(node.source.name))
    return topics


def deduplicates_by_time(source: Source) -> bool:
    """If a repeat has the time of its original and is never forgotten, any order finds it."""
    if source.deduplication is None or source.deduplication.series is not None:
        return False
    rule, columns = source.time, set(source.deduplication.columns)
    is_same_time = rule is not None and {rule.path[0], *rule.more} <= columns
    return source.writes_deduplicate_for or not is_same_time


def _looks_up_fixed_table(graph: Graph, step: Step) -> bool:
    """A table whose topic has no times is loaded before any stream, and then does not change."""
    if not isinstance(step, LookupJoin):
        return False
    read = (scan.source for each in graph.upstream_steps(step.right) for scan in scans(each))
    return all(
        not node.source.has_event_time for each in read for node in graph.on_topic(each.topic)
    )


def filled_times(times: list[int], highest_ms: int) -> list[int]:
    """A row that has no time, and so a negative one, is sorted by the highest time before it."""
    filled = []
    for time_ms in times:
        highest_ms = max(highest_ms, time_ms)
        filled.append(highest_ms if time_ms < 0 else time_ms)
    return filled
