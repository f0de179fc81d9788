"""Reading a message: from bytes to a valid envelope with a normalised payload."""

from functools import cache, lru_cache

from msgspec import MsgspecError, Struct, convert, inspect, json

from tailrace.factory.contract import normaliser
from tailrace.factory.contract.envelope import (
    AnyMessage,
    FactoryMessage,
    InfraMessage,
    InvalidMessage,
    check_id,
    check_size,
    read_envelope,
    read_time,
)
from tailrace.factory.contract.fields import repaired
from tailrace.factory.contract.states import State
from tailrace.factory.contract.times import format_time

_DECODER = json.Decoder(AnyMessage)


class Message(Struct, gc=False):
    body: bytes  # As it was sent.
    envelope: AnyMessage
    source_type: str
    source_ms: int
    source_timestamp: str  # In UTC.
    state: State
    clock_error_seconds: int = 0  # Not 0 if it is live, although its time says otherwise.

    def has_ai_group(self) -> bool:
        envelope = self.envelope
        return isinstance(envelope, FactoryMessage) and envelope.payload.ai_result is not None

    def published_ms(self) -> int:
        """Return when it was published or, if it does not say, its source time."""
        try:
            return read_time("published_at", self.envelope.published_at)
        except InvalidMessage:
            return self.source_ms


def read_message(body: bytes) -> Message:
    """Raise InvalidMessage, with the reason, unless this is a valid message."""
    check_size(body)
    envelope: AnyMessage
    try:
        envelope = _DECODER.decode(body)
    except (MsgspecError, UnicodeError, RecursionError):
        envelope = _read_leniently(body)
    _check_sender(envelope.factory_id, envelope.node_id)
    check_id("message_id", envelope.message_id)
    source_ms = read_time("source_timestamp", envelope.source_timestamp)
    state: State
    if isinstance(envelope, FactoryMessage):
        source_type, state = "factory_state", normaliser.factory_state(envelope.payload)
    elif isinstance(envelope, InfraMessage):
        source_type, state = "infra_state", normaliser.infra_state(envelope.payload)
    else:
        source_type, state = "image_snapshot", normaliser.image(envelope.payload)
    return Message(body, envelope, source_type, source_ms, format_time(source_ms), state)


@lru_cache(maxsize=4096)
def _check_sender(factory_id: str, node_id: str) -> None:
    check_id("factory_id", factory_id)
    check_id("node_id", node_id)


def _read_leniently(body: bytes) -> AnyMessage:
    sent = read_envelope(body)
    if sent["schema_version"] is None:
        raise InvalidMessage("it has no schema_version")
    fields = repaired(sent, _kinds()[sent["source_type"]])
    defaults = {"schema_version": "", "published_at": None, "source_type": sent["source_type"]}
    message: AnyMessage = convert(defaults | fields, AnyMessage)
    return message


@cache
def _kinds() -> dict[object, inspect.Type]:
    kinds = inspect.multi_type_info(AnyMessage.__args__)
    return {kind.tag: kind for kind in kinds if isinstance(kind, inspect.StructType)}
