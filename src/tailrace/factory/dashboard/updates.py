"""What has changed since the last frame, for the fleet and for each factory that is watched."""

from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import to_builtins

from tailrace.factory.alerts.alert import Alert
from tailrace.factory.changes import Changes
from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.states import Image
from tailrace.factory.dashboard.rows import FleetRow
from tailrace.factory.dashboard.tracks import bucket_tracks, sample_tracks
from tailrace.factory.dashboard.views import IMAGES, LISTED, Picture, listed_alerts, refused_row
from tailrace.factory.graph.observations import Observation, observe, risk_point
from tailrace.factory.processor.processor import Refusal
from tailrace.factory.stores.interfaces import Item
from tailrace.factory.stores.layout import HOUR_MS, factory_pk

RowOf = Callable[[Latest], FleetRow]


class Update:
    def __init__(self, row_of: RowOf) -> None:
        self._row_of = row_of
        self.alerts: list[Alert] = []
        self.refused: deque[Refusal] = deque(maxlen=LISTED)

    def body(self) -> dict[str, Any]:
        """Lists are newest first, as in the API."""
        refused = list(map(refused_row, reversed(self.refused)))
        return {
            "alerts": listed_alerts(map(to_builtins, reversed(self.alerts))),
            "refused": refused,
        }


class FleetUpdate(Update):
    def __init__(self, row_of: RowOf) -> None:
        super().__init__(row_of)
        self.latest: dict[str, Latest] = {}

    def add(self, changes: Changes) -> None:
        self.latest |= changes.latest
        self.alerts += changes.alerts
        self.refused += changes.refused

    def body(self) -> dict[str, Any]:
        return super().body() | {"factories": list(map(self._row_of, self.latest.values()))}


class FactoryUpdate(Update):
    def __init__(self, row_of: RowOf, now_ms: int) -> None:
        super().__init__(row_of)
        self.latest: Latest | None = None
        self.graph: list[Item] = []
        self._since_ms = now_ms - HOUR_MS  # An older sample is only ever drawn in its bucket.
        self._samples: list[Observation] = []
        self._images: deque[Picture] = deque(maxlen=IMAGES)

    def add_message(self, message: Message) -> None:
        envelope, state = message.envelope, message.state
        if isinstance(state, Image):
            self._images.append(Picture(state.event_type, message.source_timestamp, state.s3_key))
        elif message.source_ms >= self._since_ms:
            self._add(observe(envelope.factory_id, message.source_ms, envelope.message_id, state))

    def add_latest(self, latest: Latest) -> None:
        self.latest = latest
        self._add(risk_point(latest))

    def body(self) -> dict[str, Any]:
        buckets, quality, _ = bucket_tracks(item.body for item in self.graph)
        return super().body() | {
            "latest": self.latest,
            "row": self.latest and self._row_of(self.latest),
            "samples": sample_tracks(self._samples),
            "buckets": buckets,
            "quality": quality,
            "images": list(reversed(self._images)),
        }

    def _add(self, observation: Observation | None) -> None:
        if observation:
            self._samples.append(observation)


def share_out(changes: Changes, updates: dict[str, FactoryUpdate]) -> None:
    """Give each watched factory its part, in one pass however many are watched."""
    for message in changes.accepted:
        if update := updates.get(message.envelope.factory_id):
            update.add_message(message)
    for factory_id in changes.latest.keys() & updates.keys():
        updates[factory_id].add_latest(changes.latest[factory_id])
    for item in changes.graph:
        if update := updates.get(item.pk.removeprefix(factory_pk(""))):
            update.graph.append(item)
    for alert in changes.alerts:
        if update := updates.get(alert.factory_id):
            update.alerts.append(alert)
    for refusal in changes.refused[-LISTED:]:
        if update := updates.get(refused_row(refusal).factory_id or ""):
            update.refused.append(refusal)
