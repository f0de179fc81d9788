"""LATEST: all that is known of a factory now. A snapshot is a copy of it."""

from msgspec import Struct

from tailrace.factory.contract.states import FactoryState, InfraState

Value = int | float | str | None

REFRESH = "refresh"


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
