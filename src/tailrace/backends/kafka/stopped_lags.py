"""The lag of queries that are paused or have failed, whose workers no longer measure it."""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from math import inf
from time import monotonic

from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.clients import in_background
from tailrace.connectors.kafka.failures import KafkaFailure
from tailrace.connectors.kafka.groups import Progress

_ASK_SECONDS = 2


class StoppedLags:
    """Compares the offsets of such a query's consumer group with the ends of its source topics."""

    def __init__(self, broker: Broker) -> None:
        self.by_name: dict[str, int] = {}  # By the topology's name.
        self._broker, self._asked_at = broker, -inf
        self._asking: Future[dict[str, int]] | None = None

    def follow(self, stopped: Sequence[Topology]) -> None:
        """The cluster is asked in another thread, as the engine is locked here."""
        if self._asking is not None and self._asking.done():
            answer, self._asking = self._asking, None
            self.by_name |= answer.result()
        if self._asking is None and stopped and monotonic() - self._asked_at >= _ASK_SECONDS:
            self._asking = in_background(partial(self._measure_all, stopped))
            self._asked_at = monotonic()
        names = {each.name for each in stopped}
        self.by_name = {name: lag for name, lag in self.by_name.items() if name in names}

    def _measure_all(self, stopped: Sequence[Topology]) -> dict[str, int]:
        lags = {}
        for topology in stopped:
            with suppress(KafkaFailure):  # Health says why. The last figure stays.
                lags[topology.name] = self._measure(topology)
        return lags

    def _measure(self, topology: Topology) -> int:
        sources = {s.source.topic: s.source for s in topology.stages if not s.inputs}
        topics = self._broker.describe(sources)
        places = [(name, n) for name, topic in topics.items() for n in range(topic.partitions)]
        with closing(Progress(self._broker, topology.name)) as group:
            done = group.offsets(places)
        for topic, source in sources.items():
            for partition, start in enumerate(topology.starts[source.name]):
                done[topic, partition] = max(done.get((topic, partition), 0), start)
        return sum(max(end - done[place], 0) for place, end in self._broker.ends(places).items())
