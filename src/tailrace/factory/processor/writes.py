"""What a factory's messages and refreshes leave in the stores, besides LATEST.

Every key depends only on the message or on the snapshot, so a retry writes the same keys.
"""

from msgspec import Struct, json

from tailrace.factory.contract.latest import Latest, PipelineStatus, Risk
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.states import FactoryState, InfraState, State
from tailrace.factory.contract.times import format_ms, parse_time
from tailrace.factory.graph.observations import Observation, observe, risk_point
from tailrace.factory.processor.episodes import LateDanger, late_dangers
from tailrace.factory.processor.evidence import evidence_of_message
from tailrace.factory.processor.risk import TOP_CAUSES
from tailrace.factory.processor.state import Factory
from tailrace.factory.settings import Settings
from tailrace.factory.stores.interfaces import Item
from tailrace.factory.stores.layout import HISTORY, factory_pk, processed_folder, snapshot_key


class Misdated(Struct, gc=False):
    """A live reading that is refused, because its node's clock is far ahead. It is only held."""

    message: Message


class Clearing(Struct, gc=False):
    """An operator's order to drop the readings that are held for a node."""

    node_id: str


Trigger = Message | Misdated | Clearing | None  # None is a refresh.


class Processed(Struct, omit_defaults=True, gc=False):
    source_message_id: str
    factory_id: str
    source_timestamp: str
    processed_at: str
    data: State
    pipeline_status: PipelineStatus | None = None
    risk: Risk | None = None


def snapshot_object(latest: Latest) -> tuple[str, bytes]:
    """Return the key and body that `Writes` gives this snapshot."""
    item = _history_item(latest, None)
    return snapshot_key(latest.factory_id, parse_time(latest.updated_at)), item.document()


def _history_item(latest: Latest, ttl: int | None) -> Item:
    return Item(
        factory_pk(latest.factory_id), HISTORY + latest.updated_at, json.encode(latest), ttl
    )


class Writes:
    def __init__(self, factory: Factory, settings: Settings, wall_ms: int) -> None:
        self.items: list[Item] = []
        self.objects: dict[str, bytes] = {}
        self.snapshots: list[Latest] = []
        self.newer: list[Message] = []  # Those that LATEST shows to be no repeats.
        self.older: list[Message] = []  # Those that may be repeats.
        self.late: list[LateDanger] = []
        self.bucket_starts: set[int] = set()  # Of the buckets that gain an observation.
        self.latest: bytes | None = None  # The new LATEST, if it has changed.
        self._factory, self._id = factory, factory.latest.factory_id
        self._pk, self._bucket_ms = factory_pk(self._id), settings.bucket_ms
        self._history_ttl = wall_ms // 1000 + round(settings.history_ttl_hours * 3600)
        # The graph item is made up to two buckets later, and can be healed as long as it lives.
        graph_ttl_seconds = round(settings.graph_ttl_hours * 3600)
        self._observation_ttl = (wall_ms + 2 * self._bucket_ms) // 1000 + graph_ttl_seconds

    def add(self, trigger: Trigger, now_ms: int) -> None:
        if isinstance(trigger, Message):
            self._message(trigger, now_ms)
            return
        if isinstance(trigger, Misdated):
            has_changed = self._factory.apply(trigger.message, now_ms)
        elif isinstance(trigger, Clearing):
            has_changed = self._factory.clear_node(trigger.node_id, now_ms)
        else:
            has_changed = self._factory.refresh(now_ms)
        if has_changed:
            self.latest = self._snapshot()

    def _message(self, message: Message, now_ms: int) -> None:
        factory, message_id = self._factory, message.envelope.message_id
        before = factory.latest
        early_ms = factory.early_times(message) if before.early else ()
        if is_last_change := factory.apply(message, now_ms):
            self.latest = self._snapshot()
            is_newest = not early_ms or message.source_ms > early_ms[-1]
            is_newest = is_newest and not message.clock_error_seconds
            (self.newer if is_newest and factory.is_in_part(message) else self.older).append(
                message
            )
        elif factory.is_in_part(message):
            self._snapshot()  # The first attempt may have stopped after LATEST.
            is_last_change = factory.latest.updated_by == message.source_type
        else:
            self.older.append(message)
            if factory.is_held(message):
                self._snapshot()
        if factory.has_alerts and message.source_ms not in early_ms:
            self.late += late_dangers(message, before, factory.latest, now_ms, factory.rules)
        self._observe(observe(self._id, message.source_ms, message_id, message.state))
        self._processed(message, now_ms, factory.latest if is_last_change else None)

    def _snapshot(self) -> bytes:
        latest, updated_ms = self._factory.latest, self._factory.updated_ms
        item = _history_item(latest, self._history_ttl)
        self.items.append(item)
        self.objects[snapshot_key(self._id, updated_ms)] = item.document()
        self.snapshots.append(latest)
        self._observe(risk_point(latest, updated_ms))
        return item.body

    def _observe(self, observation: Observation | None) -> None:
        if observation:
            self.items.append(observation.item(self._pk, self._observation_ttl))
            self.bucket_starts.add(observation.time_ms - observation.time_ms % self._bucket_ms)

    def _processed(self, message: Message, now_ms: int, result: Latest | None) -> None:
        """`result` is the LATEST that this message made, if that is still at hand."""
        factory, state, message_id = self._factory, message.state, message.envelope.message_id
        processed_at = result.updated_at if result else format_ms(now_ms)
        record = Processed(message_id, self._id, message.source_timestamp, processed_at, state)
        status = (result and result.pipeline_status) or factory.status(now_ms)
        if isinstance(state, InfraState):
            record.pipeline_status = status
        self._object(message.source_type, message, record)
        if isinstance(state, FactoryState):
            if not (it := result and result.risk):
                latest, rules = factory.latest, factory.rules
                evidence = evidence_of_message(latest, state, message.source_ms, now_ms, rules)
                it = evidence.assess(status, rules)
            causes = it.top_causes[:TOP_CAUSES]
            record.pipeline_status = status
            record.risk = Risk(it.score, it.base_score, it.level, it.base_level, causes, it.gates)
            self._object("risk_score", message, record)

    def _object(self, dataset: str, message: Message, record: Processed) -> None:
        folder = processed_folder(self._id, dataset, message.source_ms)
        self.objects[f"{folder}{record.source_message_id}.json"] = json.encode(record)
