"""Telling an idle partition from one that is quiet because the query that writes it has stalled.

A check goes through the stages of the upstream queries, from the first topics down. At each stage
it notes where the stage's topic ends, and waits until the stage has committed that far. When the
last stage has done so, everything that was in the first topics at the start of the check has come
out. So an upstream query need not be idle to pass. It only has to keep up.
"""

from collections.abc import Iterator, Sequence
from time import monotonic

from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.groups import Progress


def with_feeders(
    writers: Sequence[Topology], topologies: Sequence[Topology], reader: str
) -> list[Topology]:
    """Return some queries and all whose rows reach them, upstream first, but not the reader."""
    seen, found = {reader}, []

    def visit(writer: Topology) -> None:
        if writer.name not in seen:
            seen.add(writer.name)
            topics = set(map(writer.topic_of, writer.stages))
            for each in topologies:
                if each.sink.topic in topics:
                    visit(each)
            found.append(writer)

    for writer in writers:
        visit(writer)
    return found


class Upstream:
    """Checks, again and again, that the queries that write one topic have caught up."""

    def __init__(self, broker: Broker, writers: list[Topology]) -> None:
        self._shapes = _shapes(writers)
        self._broker = broker
        self._groups = {each.name: Progress(broker, each.name) for each in writers}
        self._stages: list[tuple[str, list[Place]]] = []
        self._sources: set[Place] = set()
        for writer in writers:
            for stage in writer.stages:
                places = [(writer.topic_of(stage), n) for n in range(stage.partitions)]
                self._stages.append((writer.name, places))
                self._sources.update(() if stage.inputs else places)
        self._checks = self._check()

    def is_about(self, writers: list[Topology]) -> bool:
        return self._shapes == _shapes(writers)

    def advance(self) -> float | None:
        """Take the check as far as it goes without waiting. If it ends, return when it started."""
        return next(self._checks)

    def close(self) -> None:
        for group in self._groups.values():
            group.close()

    def _check(self) -> Iterator[float | None]:
        was_quiet = True
        while True:
            started_at, before = monotonic(), self._broker.ends(self._sources)
            for name, places in self._stages:
                ends = self._broker.ends(places)
                while not self._groups[name].has_reached(ends):
                    yield None
            # If records began to arrive during this check, after a quiet spell, it has not seen
            # them come out. Its result is dropped, and the next check covers them.
            is_quiet = self._broker.ends(self._sources) == before
            yield started_at if is_quiet or not was_quiet else None
            was_quiet = is_quiet


def _shapes(writers: list[Topology]) -> list[tuple[str, int]]:
    return [(each.name, len(each.added_tasks)) for each in writers]
