"""What the workers of one server have in common."""

from collections import Counter
from collections.abc import Callable
from threading import Event

from msgspec import Struct, field

from tailrace.backends.kafka.topologies import Topology
from tailrace.connectors.kafka.broker import Broker
from tailrace.dataflow.clock import Clock
from tailrace.model.memory import MemoryBudget
from tailrace.model.records import Skip


class WorkerContext(Struct):
    """What a worker needs from its server. The callbacks run in the worker's thread."""

    broker: Broker
    folder: str  # For the local copies of the tasks' state.
    server_id: str
    clock: Clock
    # After each commit, it is given a topology's name, and its processing log's counts and entries.
    on_log: Callable[[str, Counter[tuple[str, str]], list[Skip]], None]
    on_warning: Callable[[str], None]
    budget: MemoryBudget = field(default_factory=MemoryBudget)
    topologies: list[Topology] = []  # Of all queries, also those that are paused.
    query_added_at: float = 0  # A monotonic time. It is infinite while a statement is under way.
    topics_changed: Event = field(default_factory=Event)  # The catalog has yet to follow them.

    @property
    def idle_seconds(self) -> float:
        """How long a partition must have been quiet to be idle."""
        return self.broker.settings.number("tailrace.idle.ms", 1000) / 1e3
