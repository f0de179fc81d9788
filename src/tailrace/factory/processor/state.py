"""How a factory's LATEST moves: no store, and no clock but the time that is passed in.

A part only moves forward in source time, with ties decided by message id, so the order of
delivery never decides what it ends as. `updated_at` rises with every change, since it names the
snapshot.
"""

from copy import copy

from msgspec import UNSET, structs

from tailrace.factory.contract.latest import REFRESH, Latest, LatestImage, PipelineStatus, Risk
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.states import FactoryState, InfraState
from tailrace.factory.contract.times import format_ms, parse_time
from tailrace.factory.processor.risk import VERSION, age_seconds, assess, pipeline_status
from tailrace.factory.settings import RiskSettings

_PARTS = {
    "factory_state": "factory_state",
    "infra_state": "infra_state",
    "image_snapshot": "latest_image_snapshot",
}
_NEVER = -1, ""
# A burst of changes takes `updated_at` ahead of the clock by a ms each, but not by this much.
_LONGEST_LEAD_MS = 300_000


class Factory:
    """Each change makes a new `latest`, which shares the parts that stayed with the one before."""

    __slots__ = ("_positions", "latest", "rules", "updated_ms")

    def __init__(self, latest: Latest, rules: RiskSettings) -> None:
        self.latest, self.rules = latest, rules
        self.updated_ms = parse_time(latest.updated_at) if latest.updated_at else -1
        self._positions: dict[str, tuple[int, str]] = {
            source_type: (parse_time(part.source_timestamp), part.message_id or "")
            for source_type, name in _PARTS.items()
            if (part := getattr(latest, name)) and part.source_timestamp is not UNSET
        }

    def apply(self, message: Message, now_ms: int) -> bool:
        """Return whether the message was new enough to change LATEST."""
        envelope, state, at = message.envelope, message.state, message.source_timestamp
        position = message.source_ms, envelope.message_id
        if position <= self._positions.get(message.source_type, _NEVER):
            return False
        self._positions[message.source_type] = position
        latest = self._change(message.source_type, now_ms)
        latest.schema_version = envelope.schema_version
        latest.environment_type = envelope.environment_type or latest.environment_type
        origin = {"message_id": envelope.message_id, "source_timestamp": at}
        if isinstance(state, FactoryState):
            latest.factory_state, latest.last_factory_state_at = (
                structs.replace(state, **origin),
                at,
            )
        elif isinstance(state, InfraState):
            latest.infra_state, latest.last_infra_state_at = structs.replace(state, **origin), at
        else:
            facts = (
                state.s3_bucket,
                state.s3_key,
                state.content_type,
                state.size_bytes,
                state.sha256,
            )
            latest.latest_image_snapshot = LatestImage(
                state.event_type, at, latest.updated_at, *facts, envelope.message_id
            )
            latest.last_image_snapshot_at = at
            return True
        self._recompute(now_ms)
        return True

    def refresh(self, now_ms: int) -> bool:
        """Let status and risk age. A clock from well before the last change, as in a replay of
        older files, has nothing to say."""
        if not self.latest.updated_at or now_ms < self.updated_ms - _LONGEST_LEAD_MS:
            return False
        self._change(REFRESH, now_ms)
        self._recompute(now_ms)
        return True

    def is_repeat(self, message: Message) -> bool:
        """Return whether this is the message that its part of LATEST is from."""
        position = message.source_ms, message.envelope.message_id
        return position == self._positions.get(message.source_type)

    def status(self, now_ms: int) -> PipelineStatus:
        infra = self._positions.get("infra_state")
        return pipeline_status(age_seconds(now_ms, infra[0]) if infra else None, self.rules)

    def risk(
        self, state: FactoryState, source_ms: int, status: PipelineStatus, now_ms: int
    ) -> Risk:
        age = age_seconds(now_ms, source_ms)
        return assess(state, age, self.latest.infra_state, status, self.rules)

    def _change(self, cause: str, now_ms: int) -> Latest:
        self.updated_ms = max(now_ms, self.updated_ms + 1)
        self.latest = latest = copy(self.latest)
        latest.updated_at, latest.updated_by = format_ms(self.updated_ms), cause
        return latest

    def _recompute(self, now_ms: int) -> None:
        latest = self.latest
        latest.pipeline_status = status = self.status(now_ms)
        if latest.factory_state:
            source_ms, _ = self._positions.get("factory_state", _NEVER)
            latest.risk = risk = self.risk(latest.factory_state, source_ms, status, now_ms)
            risk.calculated_at = (
                latest.updated_at if now_ms == self.updated_ms else format_ms(now_ms)
            )
            risk.calculation_version = VERSION
