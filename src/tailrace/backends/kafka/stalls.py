"""Telling a failure that lasts from one that passes, as when a broker restarts."""

from time import monotonic

from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker
from tailrace.connectors.kafka.failures import KafkaFailure

_LASTING_SECONDS = 3
_WELL_SECONDS = 10


class Stall:
    """The failures of one worker, which keeps trying. Any thread may read `error`."""

    def __init__(self) -> None:
        self.error: str | None = None  # The latest cause, if failures have gone on for a while.
        self._began_at: float | None = None
        self._failed_at = 0.0

    def note_failure(self, cause: str, tried_at: float) -> None:
        self._began_at, self._failed_at = self._began_at or tried_at, monotonic()
        if self._failed_at - self._began_at >= _LASTING_SECONDS:
            self.error = f"{cause} It is tried again."

    def note_success(self, *, is_current: bool) -> None:
        """A worker that is behind may not yet have come to the record on which it fails."""
        if is_current or monotonic() - self._failed_at >= _WELL_SECONDS:
            self.error = self._began_at = None


def missing_acls(broker: Broker, topology: Topology) -> str | None:
    """Name the ACLs on topics that a query lacks. A failed transaction does not say which."""
    read = [topology.changelog, *map(topology.topic_of, topology.stages)]
    written = [topology.changelog, topology.sink.topic, *topology.repartitions]
    needs = [*(("Read", topic) for topic in read), *(("Write", topic) for topic in written)]
    try:
        missing = broker.missing_acls(dict.fromkeys(needs))
    except KafkaFailure as failure:
        return failure.cause
    acls = f"ACL{'s are' if len(missing) > 1 else ' is'} {', '.join(missing)}"
    return f"Kafka's authorization failed. The missing {acls}." if missing else None
