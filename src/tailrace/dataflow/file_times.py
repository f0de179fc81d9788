"""Warnings for a file whose rows would get other times than the ones that it holds."""

from collections.abc import Iterator

from tailrace.dataflow.graph import Graph
from tailrace.model.sources import Source
from tailrace.model.zone_names import offset_in
from tailrace.plan.steps import Aggregate, Step, StreamJoin, all_steps, scans


def time_warnings(graph: Graph, topic: str) -> Iterator[str]:
    """Yield what is to be said when a file is read into a topic."""
    steps = (step for running in graph.queries.values() for step in all_steps(running.query.root))
    for step in steps:
        if isinstance(step, StreamJoin) or (isinstance(step, Aggregate) and step.window):
            for source in _untimed(graph, step, topic):
                yield (
                    f"{source.name} has no time of its own, so its windows go by today's clock, "
                    "as its file is read. Name the time's column with TIMESTAMP='...'."
                )
    for node in graph.on_topic(topic):
        rule = node.source.time
        if rule and not rule.zone and (offset := offset_in(rule.text)):
            yield (
                f"The name of {rule.text} has an offset, but a time with none is read as UTC. "
                f"Add TIMESTAMP_ZONE='{offset}' to {node.source.name}."
            )


def _untimed(graph: Graph, step: Step, topic: str) -> Iterator[Source]:
    """Yield the streams on a topic whose times of arrival reach a step."""
    for source in (scan.source for scan in scans(step)):
        if not (source.has_event_time or source.is_table):
            if source.topic == topic and not source.append_time:
                yield source
            for running in graph.writers(source.name):
                yield from _untimed(graph, running.query.root, topic)
