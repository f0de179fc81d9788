"""The lag of queries and outputs, by the cluster's own offsets.

Lag is asked for while the engine is locked, so the cluster is asked in another thread, about once a
second. A lag that has not been measured yet, or not lately, is None.
"""

from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from math import inf
from time import monotonic

from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker, Place
from tailrace.connectors.kafka.clients import in_background
from tailrace.connectors.kafka.failures import KafkaFailure

_ASK_SECONDS = 1
_STALE_SECONDS = 10


class Lags:
    """Compares how far each reader has come with the ends of its topics."""

    def __init__(self, broker: Broker) -> None:
        self.readers: dict[object, list[str]] = {}  # The topics of push queries and outputs.
        self._broker, self._asked_at = broker, -inf
        self._asking: Future[None] | None = None
        # Each has the monotonic time of its measurement.
        self._ends: dict[str, tuple[float, dict[Place, int]]] = {}  # By topic.
        self._lags: dict[str, tuple[float, int]] = {}  # By the name of a topology.

    def of_query(self, name: str) -> int | None:
        """Return how many records of its source topics a query has not committed, on any server."""
        measured_at, lag = self._lags.get(name, (-inf, 0))
        return lag if _is_fresh(measured_at) else None

    def of_reader(self, reader: object, offsets: Mapping[Place, int]) -> int | None:
        """Return how many records follow these offsets, in the topics of one of the `readers`."""
        measured = [self._ends.get(topic, (-inf, {})) for topic in self.readers.get(reader, ())]
        if not all(_is_fresh(measured_at) for measured_at, _ in measured):
            return None
        return sum(_count_after(offsets, ends) for _, ends in measured)

    def measure(self, topologies: Iterable[Topology]) -> None:
        """Start a new measurement, if one is due. This does not wait for it."""
        if self._asking is not None and self._asking.done():
            answer, self._asking, self._asked_at = self._asking, None, monotonic()
            answer.result()
        if self._asking is None and monotonic() - self._asked_at >= _ASK_SECONDS:
            topics = {topic for each in list(self.readers.values()) for topic in each}
            self._asking = in_background(partial(self._measure_all, list(topologies), topics))

    def _measure_all(self, topologies: list[Topology], topics: set[str]) -> None:
        for name in self._ends.keys() - topics:
            del self._ends[name]
        for name in self._lags.keys() - {each.name for each in topologies}:
            del self._lags[name]
        for topic in topics:
            with suppress(KafkaFailure):  # Health says why, and the figure becomes unknown.
                self._ends[topic] = monotonic(), self._broker.ends(self._places_of([topic]))
        for topology in topologies:
            with suppress(KafkaFailure):
                self._lags[topology.name] = monotonic(), self._lag_of(topology)

    def _lag_of(self, topology: Topology) -> int:
        sources = [stage.source for stage in topology.stages if not stage.inputs]
        places = self._places_of({source.topic for source in sources})
        starts = {
            (source.topic, partition): start
            for source in sources
            for partition, start in enumerate(topology.starts[source.name])
        }
        done = starts | self._broker.committed(topology.name, places)
        return _count_after(done, self._broker.ends(places))

    def _places_of(self, topics: Iterable[str]) -> list[Place]:
        found = self._broker.describe(list(topics))
        return [(name, n) for name, topic in found.items() for n in range(topic.partitions)]


def _is_fresh(measured_at: float) -> bool:
    return monotonic() - measured_at < _STALE_SECONDS


def _count_after(offsets: Mapping[Place, int], ends: Mapping[Place, int]) -> int:
    return sum(max(end - offsets.get(place, 0), 0) for place, end in ends.items())
