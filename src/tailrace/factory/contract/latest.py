"""LATEST: all that is known of a factory now. A snapshot is a copy of it."""

from msgspec import Struct

from tailrace.factory.contract.states import FactoryState, InfraState, Readings

Value = int | float | str | None

REFRESH = "refresh"
NEVER = -1  # In place of a time in ms.
BACKLOG_AGE_MS = 60_000  # A message that is older than this when it arrives is from a backlog.


class PipelineStatus(Struct, gc=False):
    status: str  # normal, warning or critical
    latest_infra_state_age_seconds: int | None


class Cause(Struct, gc=False):
    field: str
    reason: str
    value: Value
    contribution: float
    severity: str
    source: str  # weighted or gate


class Gate(Struct, omit_defaults=True, gc=False):
    name: str
    level: str
    field: str
    value: Value
    score_cap: float | None = None


class Risk(Struct, omit_defaults=True, gc=False):
    """Higher scores are safer. Only in LATEST does it say when and how it was calculated."""

    score: float
    base_score: float
    level: str
    base_level: str
    top_causes: list[Cause]
    gates: list[Gate]
    calculated_at: str | None = None
    calculation_version: str | None = None


class LatestImage(Struct, gc=False):
    event_type: str
    source_timestamp: str
    processed_at: str
    s3_bucket: str
    s3_key: str
    content_type: str
    size_bytes: int
    sha256: str
    message_id: str


class NodeReadings(Struct, omit_defaults=True, gc=False):
    """A node's newest real temperature, humidity, pressure, fire, fall and bend, with times."""

    values: Readings
    times_ms: tuple[int, ...]  # -1 where there has never been a value.
    sound: str = "none"  # That which came with the newest AI scores.
    empty_ms: int = NEVER  # The time of a message with no reading, if that came after them.
    clock_error_seconds: int = 0  # How far its clock was ahead, or behind if negative, if wrong.


class Held(Struct, omit_defaults=True, gc=False):
    """The readings that risk is reckoned from."""

    nodes: dict[str, NodeReadings]
    first_ms: int  # The time of the first factory state.
    forgotten_ms: int = NEVER  # The newest time of a node that was dropped for lack of room.
    expects_ai: bool = False  # Whether a message has had the AI group, but no score in it.
    cleared_ms: dict[str, int] = {}  # For each node that an operator cleared, its newest time.


class Episode(Struct, omit_defaults=True, gc=False):
    """An alert, from when it fires until a real reading ends it."""

    severity: str
    reason: str
    value: Value  # At its start, as is the score.
    score: float | None
    started_at: str
    first_ms: int  # The source times of its first and last messages.
    last_ms: int
    last_value: Value = None
    is_confirmed: bool = False  # Whether recent data calls for it, and not only held data.
    node_id: str | None = None  # Of its last message that was a danger on its own.
    ended_at: str | None = None
    refreshes: int = 0  # Since it ended.


class Latest(Struct, omit_defaults=True, gc=False):
    """A part is absent until it is first set."""

    factory_id: str
    schema_version: str | None = None
    environment_type: str | None = None
    updated_at: str = ""
    updated_by: str | None = None  # A source type, or "refresh".
    factory_state: FactoryState | None = None
    infra_state: InfraState | None = None
    latest_image_snapshot: LatestImage | None = None
    last_factory_state_at: str | None = None
    last_infra_state_at: str | None = None
    last_image_snapshot_at: str | None = None
    pipeline_status: PipelineStatus | None = None
    risk: Risk | None = None
    other_causes: list[Cause] = []  # Those that follow the risk's five top causes.
    # While a new factory's first heartbeat is not yet due, the risk of its readings alone.
    provisional_risk: Risk | None = None
    unknown_readings: list[str] = []  # Those that have stopped, or have never worked.
    held: Held | None = None
    alerts: list[Episode] = []
    is_backlog: bool = False  # Whether a message from a backlog made this change.
    first_seen_ms: int | None = None  # Only until the first infra state.
    arrived_ms: dict[str, int] = {}  # By source type, for a part that was dated ahead.
    early: dict[str, list[int]] = {}  # By sender, the source times that were ahead of the clock.
