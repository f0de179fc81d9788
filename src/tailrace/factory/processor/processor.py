"""The data processor, over any stores.

However many messages a factory has in a batch, they cost one read and one conditional write of its
LATEST, and a small batch one more write of the table. If another processor got there first, the
factory's messages are applied again to what that one left. A reading that is far from the clock
costs one more read, to tell a wrong clock from a backlog.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from json import dumps
from operator import attrgetter
from typing import Any, Self

from msgspec import Struct, json

from tailrace import StorageError
from tailrace.factory.contract.envelope import MAX_MESSAGE_BYTES, InvalidMessage
from tailrace.factory.contract.latest import BACKLOG_AGE_MS, Latest
from tailrace.factory.contract.messages import Message, read_message
from tailrace.factory.contract.times import Clock, format_ms, system_clock
from tailrace.factory.graph.observations import Bucket
from tailrace.factory.graph.pending import mark
from tailrace.factory.processor.clocks import Clocks
from tailrace.factory.processor.episodes import LateDanger
from tailrace.factory.processor.state import Factory
from tailrace.factory.processor.writes import Clearing, Misdated, Trigger, Writes
from tailrace.factory.settings import Settings
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import Item, Stores

Event = tuple[Trigger, int]  # With the time at which it is handled.

_MOST_ATTEMPTS = 50
_OBJECTS_PER_WRITE = 1000  # A large batch is written in parts, so that it needs little memory.
_LATEST = json.Decoder(Latest)


class Delivery(Struct, gc=False):
    """A message, with what its way here says of it, such as its topic."""

    body: bytes
    position: str | None = None
    factory_id: str | None = None
    source_type: str | None = None

    @classmethod
    def on_topic(cls, topic: str, body: bytes) -> Self:
        *_, factory_id, source_type = f"/{topic}".split("/")
        return cls(body, topic, factory_id, source_type)

    def read(self) -> Message:
        """A broker checks who may use a topic, and so the body must not claim to be another's."""
        message = read_message(self.body)
        if self.factory_id not in (None, message.envelope.factory_id):
            raise InvalidMessage(f"it was sent as {self.factory_id}, and has another factory_id")
        if self.source_type not in (None, message.source_type):
            raise InvalidMessage(f"it was sent as {self.source_type}, and has another source_type")
        return message


class Refusal(Struct, omit_defaults=True):
    received_at: str
    reason: str
    message: str  # Its first 128 KB.
    position: str | None = None  # Its line or its topic.


class Outcome(Struct):
    accepted: list[Message] = []
    refused: list[Refusal] = []
    late: list[LateDanger] = []
    first_seen: list[Message] = []  # Those that are no repeats, if the processor tells.
    snapshots: list[Latest] = []  # A factory's are in order. A repeated message repeats one.
    latest: dict[str, Latest] = {}  # Of each factory that was touched and has one.


class Processor:
    def __init__(
        self,
        stores: Stores,
        settings: Settings,
        *,
        wall_clock: Clock = system_clock,
        standalone: bool = False,
        tells_repeats: bool = False,
    ) -> None:
        """`standalone` means that no IoT rule writes the raw objects, and that no schedule is sure
        to write each bucket as it closes. `ttl` follows `wall_clock`. `tells_repeats` costs a read
        for each message that is too old to change LATEST."""
        self._tells_repeats = tells_repeats
        self._stores, self._settings = stores, settings
        self._wall_clock, self._standalone = wall_clock, standalone

    def handle(self, event: Any, now_ms: int) -> tuple[dict[str, Any], Outcome]:
        """Take an event of Aegis-Pi's processor function, and also return its answer."""
        if isinstance(event, dict) and event.get("action") == "refresh_pipeline_status":
            factory_ids = event.get("factories") or self._settings.factory_ids
            outcome = self.refresh(factory_ids, now_ms)
            refreshed = [_refreshed(it, outcome.latest.get(it)) for it in factory_ids]
            return {"status": "ok", "refreshed": refreshed}, outcome
        if isinstance(event, dict) and event.get("action") == "clear_node":
            ids = str(event.get("factory_id")), str(event.get("node_id"))
            outcome = self.clear_node(*ids, now_ms)
            return {"status": "ok" if outcome.latest else "missing"}, outcome
        outcome = self.process([event if isinstance(event, Delivery) else _as_sent(event)], now_ms)
        if outcome.refused:
            return {"status": "skipped", "reason": outcome.refused[0].reason}, outcome
        return {"status": "ok", "message_id": outcome.accepted[0].envelope.message_id}, outcome

    def process(self, bodies: Iterable[bytes | Delivery], now_ms: int) -> Outcome:
        events, refused = defaultdict[str, list[Event]](list), []
        clocks = Clocks(self._stores, now_ms)
        for body in bodies:
            delivery = body if isinstance(body, Delivery) else Delivery(body)
            try:
                self._take(delivery.read(), now_ms, clocks, events)
            except InvalidMessage as error:
                refused.append(self.refusal(delivery.body, error, delivery.position))
        return self.apply(events, refused, clocks=clocks)

    def clear_node(self, factory_id: str, node_id: str, now_ms: int) -> Outcome:
        """Drop a node's held readings. The outcome is empty if there are none."""
        outcome = self.apply({factory_id: [(Clearing(node_id), now_ms)]})
        return outcome if outcome.snapshots else Outcome()

    def refresh(self, factory_ids: Iterable[str], now_ms: int) -> Outcome:
        return self.apply({factory_id: [(None, now_ms)] for factory_id in factory_ids})

    def check_time(self, message: Message, now_ms: int) -> None:
        lead_seconds = (message.source_ms - now_ms) / 1000
        if lead_seconds > self._settings.future_tolerance_seconds:
            raise InvalidMessage(f"its source_timestamp is {lead_seconds:.0f} s ahead of the clock")

    def refusal(self, body: bytes, error: InvalidMessage, position: str | None = None) -> Refusal:
        text = body[:MAX_MESSAGE_BYTES].decode(errors="replace")
        return Refusal(format_ms(self._wall_clock()), str(error), text, position)

    def apply(
        self,
        events: Mapping[str, Sequence[Event]],
        refused: Sequence[Refusal] = (),
        *,
        has_alerts: bool = True,
        clocks: Clocks | None = None,
    ) -> Outcome:
        """Apply each factory's events in order, and keep the refusals."""
        outcome, wall_ms = Outcome(refused=list(refused)), self._wall_clock()
        items: list[Item] = []
        objects = {
            layout.refused_key(wall_ms, sha256(body).hexdigest()[:16]): body
            for body in map(json.encode, refused)
        }
        if clocks:
            clocks.add_changes(items, objects, wall_ms)
        with self._stores.batch():
            for factory_id, own in events.items():
                factory, writes, is_new = self._advance(factory_id, own, wall_ms, has_alerts)
                items += writes.items
                items += self._marks(factory_id, writes.bucket_starts, own[-1][1])
                objects |= writes.objects
                if factory.latest.updated_at:
                    outcome.latest[factory_id] = factory.latest
                    if is_new or not writes.latest:  # The second may be the first one's retry.
                        items.append(_listing(factory_id))
                outcome.accepted += [it for it, _ in own if isinstance(it, Message)]
                outcome.snapshots += writes.snapshots
                outcome.late += writes.late
                if self._tells_repeats:
                    outcome.first_seen += self._first_seen(writes)
                if self._standalone:
                    objects |= _raw_objects(factory_id, own)
                if len(objects) >= _OBJECTS_PER_WRITE:
                    self._put(items, objects)
                    items, objects = [], {}
            self._put(items, objects)
        return outcome

    def _put(self, items: list[Item], objects: dict[str, bytes]) -> None:
        if items:
            self._stores.table.put(items)
        if objects:
            self._stores.objects.put(objects)

    def _take(
        self, message: Message, now_ms: int, clocks: Clocks, events: defaultdict[str, list[Event]]
    ) -> None:
        """Add a message to its factory's events, or raise InvalidMessage."""
        factory_id = message.envelope.factory_id
        is_reading = message.source_type == "factory_state"
        try:
            self.check_time(message, now_ms)
        except InvalidMessage:
            if is_reading and (message := clocks.checked(message)).clock_error_seconds:
                events[factory_id].append((Misdated(message), now_ms))
            raise
        if is_reading and now_ms - message.source_ms > BACKLOG_AGE_MS:
            message = clocks.checked(message)
        events[factory_id].append((message, now_ms))

    def _advance(
        self, factory_id: str, events: Sequence[Event], wall_ms: int, has_alerts: bool
    ) -> tuple[Factory, Writes, bool]:
        table, pk = self._stores.table, layout.factory_pk(factory_id)
        for _ in range(_MOST_ATTEMPTS):
            stored = table.get(pk, layout.LATEST)
            latest = _LATEST.decode(stored.body) if stored else Latest(factory_id)
            factory = Factory(latest, self._settings.risk_of(factory_id), has_alerts)
            writes = Writes(factory, self._settings, wall_ms)
            for trigger, now_ms in events:
                writes.add(trigger, now_ms)
            revision = stored.revision if stored else 0
            if not writes.latest or table.swap(
                Item(pk, layout.LATEST, writes.latest, None, revision)
            ):
                return factory, writes, not revision
        raise StorageError(f"Other writers keep changing LATEST of {factory_id}.", fix="Retry.")

    def _first_seen(self, writes: Writes) -> list[Message]:
        """Processed objects are kept for good, so a repeat is known however late it comes."""
        if not writes.older:
            return writes.newer
        found = {_processed_key(it): it for it in writes.newer}
        for message in writes.older:
            if (key := _processed_key(message)) not in found and not self._stores.objects.get(key):
                found[key] = message
        return sorted(found.values(), key=attrgetter("source_ms"))

    def _marks(self, factory_id: str, starts: Iterable[int], now_ms: int) -> list[Item]:
        """Mark the buckets that may have been written before their new observations land."""
        closed_ms = now_ms + self._stores.table.write_lag_ms - self._settings.bucket_ms
        late = (start for start in starts if self._standalone or start <= closed_ms)
        return [mark(Bucket(factory_id, start), now_ms) for start in late]


def _processed_key(message: Message) -> str:
    envelope = message.envelope
    folder = layout.processed_folder(envelope.factory_id, message.source_type, message.source_ms)
    return f"{folder}{envelope.message_id}.json"


def _listing(factory_id: str) -> Item:
    body = json.encode({"factory_id": factory_id})
    return Item(layout.FACTORIES, layout.FACTORY + factory_id, body, revision=1)


def _raw_objects(factory_id: str, events: Sequence[Event]) -> dict[str, bytes]:
    return {
        layout.raw_key(factory_id, it.source_type, now_ms, it.envelope.message_id): it.body
        for it, now_ms in events
        if isinstance(it, Message)
    }


def _as_sent(event: Any) -> bytes:
    # Unlike msgspec, this writes whatever Lambda has decoded.
    return dumps(event, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _refreshed(factory_id: str, latest: Latest | None) -> dict[str, Any]:
    if latest is None:
        return {"factory_id": factory_id, "status": "missing"}
    return {
        "factory_id": factory_id,
        "pipeline_status": latest.pipeline_status and latest.pipeline_status.status,
        "risk_score": latest.risk and latest.risk.score,
    }
