"""Normalised payloads. In LATEST they also say which message they are from."""

from msgspec import UNSET, Struct, UnsetType

from tailrace.factory.contract.readings import AI_SCORES, SENSOR_READINGS

Readings = tuple[float | None, ...]

_READINGS = SENSOR_READINGS + AI_SCORES


class FactoryState(Struct, gc=False):
    """A reading that `missing_readings` names is a placeholder, and no measurement."""

    aggregation_window_seconds: int | float = 0
    temperature_celsius: float | None = 0.0
    humidity_percent: float | None = 0.0
    pressure_hpa: float | None = 0.0
    sample_count: int = 0
    fire_score: float | None = 0.0
    fall_score: float | None = 0.0
    bend_score: float | None = 0.0
    abnormal_sound: str = "none"
    ai_sample_count: int = 0
    # If absent, as in what Aegis-Pi wrote, the missing ones are those of a group with no samples.
    missing_readings: list[str] | UnsetType = UNSET
    message_id: str | UnsetType = UNSET
    source_timestamp: str | UnsetType = UNSET

    def readings(self) -> Readings:
        """Return the three sensor readings and the three AI scores, None where missing."""
        sensed = self.temperature_celsius, self.humidity_percent, self.pressure_hpa
        scores = self.fire_score, self.fall_score, self.bend_score
        if (missing := self.missing_readings) is UNSET:
            nothing = None, None, None
            return (sensed if self.sample_count else nothing) + (
                scores if self.ai_sample_count else nothing
            )
        named = zip(_READINGS, sensed + scores, strict=True)
        return tuple(None if name in missing else value for name, value in named)


class NodeSummary(Struct, gc=False):
    total: int = 0
    ready: int = 0
    not_ready: int = 0


class WorkloadSummary(Struct, gc=False):
    total: int = 0
    running: int = 0
    not_running: int = 0


class Node(Struct, gc=False):
    node_id: str = ""
    role: str = ""
    ready: bool = False
    status: str = "NotReady"
    cpu_usage_percent: float | None = None
    memory_usage_percent: float | None = None
    disk_usage_percent: float | None = None
    network_reachability: str = "unknown"


class Workload(Struct, gc=False):
    namespace: str = ""
    name: str = ""
    status: str = "unknown"
    ready: bool = False
    containers_ready: int | None = None
    containers_total: int | None = None
    restart_count: int | None = None
    node_id: str = "unknown"


class Device(Struct, gc=False):
    available: bool | None = None
    status: str = "unknown"
    last_seen_at: str | None = None


class InfraState(Struct, gc=False):
    agent_status: str = "unknown"
    last_successful_publish_at: str | None = None
    last_spool_write_status: str | None = "unknown"
    last_spool_write_at: str | None = None
    publish_sequence: int = 0
    cluster_name: str = ""
    kubernetes_version: str = ""
    node_summary: NodeSummary | None = None
    nodes_total: int = 0
    nodes_ready: int = 0
    nodes: list[Node] = []
    workload_summary: WorkloadSummary | None = None
    pods_total: int = 0
    pods_ready: int = 0
    workloads: list[Workload] = []
    devices: dict[str, Device] = {}
    message_id: str | UnsetType = UNSET
    source_timestamp: str | UnsetType = UNSET


class Image(Struct, gc=False):
    event_type: str
    content_type: str
    size_bytes: int
    sha256: str
    s3_bucket: str
    s3_key: str
    local_path: str | None
    upload_status: str


State = FactoryState | InfraState | Image
