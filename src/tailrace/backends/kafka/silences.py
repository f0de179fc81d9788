"""Telling a task which writers of its partition are idle: see `connectors/kafka/writer_merge.py`.

A writer is idle if it has caught up with its own input, and has given the partition nothing for
`tailrace.idle.ms`. None is idle just after a query was created, because the same script may be
about to create another writer.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from time import monotonic

from tailrace.backends.kafka.sources import SourceReader
from tailrace.backends.kafka.topologies import Topology
from tailrace.backends.kafka.worker_context import WorkerContext
from tailrace.connectors.kafka.broker import Place

_SETTLE_SECONDS = 2
_KEPT_ENDS = 256

# It takes a name for the check, and some queries. It returns the time up to which they have caught
# up: infinity if there are none, and minus infinity while the check is under way.
Check = Callable[[tuple[str, str], Sequence[Topology]], float]


class Silences:
    """Remembers where partitions ended a moment ago, to say where a writer has been silent."""

    def __init__(self, context: WorkerContext, check: Check) -> None:
        self._context, self._check = context, check
        self._ends: dict[Place, deque[tuple[float, int]]] = defaultdict(
            lambda: deque(maxlen=_KEPT_ENDS)
        )

    def caught_up_at(self, topic: str) -> dict[bytes, float]:
        """Check each writer of a topic. Do this before asking where its partitions end."""
        writers = [each for each in self._context.topologies if each.sink.topic == topic]
        times = {b"": self._check((topic, ""), [each for each in writers if not each.labels])}
        for each in writers:
            if each.labels:
                times |= dict.fromkeys(each.labels, self._check((topic, each.name), [each]))
        return times

    def tell(self, reader: SourceReader, place: Place, end: int, times: dict[bytes, float]) -> None:
        now, context, ends = monotonic(), self._context, self._ends[place]
        ends.append((now, end))
        if reader.merge is None or now - context.query_added_at < _SETTLE_SECONDS:
            return
        for label in reader.merge.labels:
            since = min(times.get(label, now), now - context.idle_seconds)
            start = next((offset for at, offset in reversed(ends) if at <= since), None)
            if start is not None:
                reader.merge.note_silence(label, range(start, end))
