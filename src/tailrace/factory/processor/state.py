"""How a factory's LATEST moves: no store, and no clock but the time that is passed in.

A part only moves forward in time, with ties decided by message id, and so does each held reading.
That time is the source time, or the first arrival of a message that is dated ahead or comes from a
wrong clock. `updated_at` rises with every change, since it names the snapshot.
"""

from msgspec import UNSET, structs

from tailrace.factory.contract.latest import (
    BACKLOG_AGE_MS,
    NEVER,
    REFRESH,
    Held,
    Latest,
    LatestImage,
    PipelineStatus,
)
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.readings import AI
from tailrace.factory.contract.states import FactoryState, InfraState
from tailrace.factory.contract.times import format_ms, parse_time
from tailrace.factory.processor import arrivals, held
from tailrace.factory.processor.episodes import update_episodes
from tailrace.factory.processor.evidence import Evidence, evidence_of
from tailrace.factory.processor.reasons import NORMAL, is_new
from tailrace.factory.processor.risk import TOP_CAUSES, VERSION, age_seconds, pipeline_status
from tailrace.factory.settings import RiskSettings

_PARTS = {
    "factory_state": "factory_state",
    "infra_state": "infra_state",
    "image_snapshot": "latest_image_snapshot",
}
_NO_POSITION = NEVER, ""
# A burst of changes takes `updated_at` ahead of the clock by a ms each, but not by this much.
_LONGEST_LEAD_MS = 300_000


class Factory:
    """Each change makes a new `latest`, which shares the parts that stayed with the one before."""

    __slots__ = (
        "_harmless",
        "_positions",
        "_source_ms",
        "has_alerts",
        "latest",
        "rules",
        "updated_ms",
    )

    def __init__(self, latest: Latest, rules: RiskSettings, has_alerts: bool = True) -> None:
        self.latest, self.rules, self.has_alerts = latest, rules, has_alerts
        self.updated_ms = parse_time(latest.updated_at) if latest.updated_at else NEVER
        self._positions: dict[str, tuple[int, str]] = {}
        self._source_ms: dict[str, int] = {}
        self._harmless: InfraState | None = None  # Known to lower no score, so not judged again.
        for source_type, name in _PARTS.items():
            if (part := getattr(latest, name)) and part.source_timestamp is not UNSET:
                self._source_ms[source_type] = source_ms = parse_time(part.source_timestamp)
                time_ms = latest.arrived_ms.get(source_type, min(source_ms, self.updated_ms))
                self._positions[source_type] = time_ms, part.message_id or ""
        if latest.factory_state and not latest.held:
            time_ms, _ = self._positions.get("factory_state", _NO_POSITION)
            latest.held = held.of_stored_state(latest.factory_state, time_ms)

    def apply(self, message: Message, now_ms: int) -> bool:
        """Return whether the message was new enough to change LATEST."""
        before, state, time_ms = self.latest, message.state, message.source_ms
        position = self._positions.get(message.source_type, _NO_POSITION)
        if self.is_in_part(message) or (before.early and time_ms in self.early_times(message)):
            return False
        is_early = time_ms > now_ms and not message.clock_error_seconds
        if is_early or message.clock_error_seconds:
            time_ms = max(now_ms, position[0] + 1)
        readings = before.held
        if isinstance(state, FactoryState):
            sent, node_id = held.of_message(state, time_ms), message.envelope.node_id
            sent.clock_error_seconds = message.clock_error_seconds
            readings = held.hold(readings or Held({}, time_ms), node_id, sent, self.rules)
            if (
                max(sent.times_ms[AI]) == NEVER
                and not readings.expects_ai
                and message.has_ai_group()
            ):
                readings = structs.replace(readings, expects_ai=True)
        is_newest = (time_ms, message.envelope.message_id) > position
        if not is_newest and readings is before.held:
            return False
        latest = self._change(message.source_type, now_ms)
        latest.held, latest.is_backlog = readings, now_ms - time_ms > BACKLOG_AGE_MS
        if is_newest:
            self._set_part(message, time_ms)
        if is_early:
            latest.early = arrivals.with_message(latest.early, message)
        if latest.early:
            parts_ms = {name: it for name, (it, _) in self._positions.items()}
            latest.early = arrivals.without_overtaken(latest.early, parts_ms, readings)
        if message.source_type != "image_snapshot":
            self._recompute(message, now_ms)
        return True

    def refresh(self, now_ms: int) -> bool:
        """Let status and risk age. A clock from well before the last change, as in a replay of
        older files, has nothing to say."""
        if not self.latest.updated_at or now_ms < self.updated_ms - _LONGEST_LEAD_MS:
            return False
        self._change(REFRESH, now_ms)
        self._recompute(None, now_ms)
        return True

    def clear_node(self, node_id: str, now_ms: int) -> bool:
        """Drop the readings that are held for a node, and return whether there were any."""
        if not (readings := self.latest.held) or node_id not in readings.nodes:
            return False
        self._change(REFRESH, now_ms).held = held.without_node(readings, node_id)
        self._recompute(None, now_ms, is_cleared=True)
        return True

    def is_in_part(self, message: Message) -> bool:
        """Return whether this is the message that its part of LATEST is from."""
        if message.source_ms != self._source_ms.get(message.source_type):
            return False
        return message.envelope.message_id == self._positions[message.source_type][1]

    def is_held(self, message: Message) -> bool:
        """Return whether one of the held readings is from this message."""
        node = self.latest.held and self.latest.held.nodes.get(message.envelope.node_id)
        is_reading = message.source_type == "factory_state"
        return bool(is_reading and node and message.source_ms in node.times_ms)

    def early_times(self, message: Message) -> list[int]:
        """Return the source times of the messages of this sender that came ahead of the clock."""
        return self.latest.early.get(arrivals.sender_of(message), [])

    def status(self, now_ms: int) -> PipelineStatus:
        infra_ms = self._source_ms.get("infra_state")
        age = None if infra_ms is None else age_seconds(now_ms, infra_ms)
        return pipeline_status(age, self.rules)

    def _change(self, cause: str, now_ms: int) -> Latest:
        self.updated_ms = max(now_ms, self.updated_ms + 1)
        self.latest = latest = structs.replace(self.latest)
        latest.updated_at, latest.updated_by = format_ms(self.updated_ms), cause
        latest.is_backlog = False
        if not latest.infra_state and latest.first_seen_ms is None:
            latest.first_seen_ms = now_ms
        return latest

    def _set_part(self, message: Message, time_ms: int) -> None:
        latest, envelope, state = self.latest, message.envelope, message.state
        source_type, at = message.source_type, message.source_timestamp
        self._positions[source_type] = time_ms, envelope.message_id
        self._source_ms[source_type] = message.source_ms
        if time_ms != message.source_ms:
            latest.arrived_ms = latest.arrived_ms | {source_type: time_ms}
        elif source_type in latest.arrived_ms:
            latest.arrived_ms = {k: it for k, it in latest.arrived_ms.items() if k != source_type}
        latest.schema_version = envelope.schema_version
        latest.environment_type = envelope.environment_type or latest.environment_type
        message_id = envelope.message_id
        if isinstance(state, FactoryState):
            latest.factory_state = structs.replace(
                state, message_id=message_id, source_timestamp=at
            )
            latest.last_factory_state_at = at
        elif isinstance(state, InfraState):
            latest.infra_state = structs.replace(state, message_id=message_id, source_timestamp=at)
            latest.last_infra_state_at, latest.first_seen_ms = at, None
        else:
            file = state.s3_bucket, state.s3_key, state.content_type, state.size_bytes, state.sha256
            latest.latest_image_snapshot = LatestImage(
                state.event_type, at, latest.updated_at, *file, message_id
            )
            latest.last_image_snapshot_at = at

    def _recompute(self, message: Message | None, now_ms: int, *, is_cleared: bool = False) -> None:
        latest = self.latest
        latest.pipeline_status = status = self.status(now_ms)
        evidence: Evidence | None = None
        if latest.factory_state:
            state_ms, _ = self._positions.get("factory_state", _NO_POSITION)
            evidence = evidence_of(latest, state_ms, now_ms, self.rules)
            if evidence.infra is self._harmless:
                evidence.infra = None
            latest.risk = risk = evidence.assess(status, self.rules)
            latest.unknown_readings = evidence.gaps.unknown_readings if evidence.gaps else []
            is_waiting = not latest.infra_state and is_new(latest, now_ms, self.rules)
            latest.provisional_risk = evidence.assess(NORMAL, self.rules) if is_waiting else None
            if not risk.top_causes:
                self._harmless = latest.infra_state
            if latest.other_causes or len(risk.top_causes) > TOP_CAUSES:
                latest.other_causes = risk.top_causes[TOP_CAUSES:]
                del risk.top_causes[TOP_CAUSES:]
            risk.calculated_at = (
                latest.updated_at if now_ms == self.updated_ms else format_ms(now_ms)
            )
            risk.calculation_version = VERSION
        if self.has_alerts:
            update_episodes(latest, evidence, message, now_ms, self.rules, is_cleared=is_cleared)
