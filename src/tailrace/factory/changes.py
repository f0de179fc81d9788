"""What a call of the pipeline has committed."""

from msgspec import Struct

from tailrace.factory.alerts.alert import Alert
from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.messages import Message
from tailrace.factory.graph.aggregator import Written
from tailrace.factory.processor.processor import Outcome, Refusal
from tailrace.factory.stores.interfaces import Item


class Changes(Struct):
    accepted: list[Message] = []  # Repeats included.
    first_seen: list[Message] = []  # Without them, if the pipeline `tells_repeats`.
    refused: list[Refusal] = []
    latest: dict[str, Latest] = {}  # By factory.
    graph: list[Item] = []  # Those that are new or have changed.
    alerts: list[Alert] = []  # One for each new episode.
    ended: list[Alert] = []  # One for each episode that has ended.
    has_queued: bool = False  # There is a new notification for the courier.
    has_more: bool = False  # A tick ran out of time: tick again soon.

    def add(self, outcome: Outcome) -> None:
        self.accepted += outcome.accepted
        self.first_seen += outcome.first_seen
        self.refused += outcome.refused
        self.latest |= {it.factory_id: it for it in outcome.snapshots}

    def add_graph(self, step: list[Written]) -> None:
        self.graph += [it.item for it in step if it.is_changed]
