"""Payloads as devices send them. Any field may be null or absent, and other keys are ignored."""

from msgspec import Struct

from tailrace.factory.contract.fields import Count, Number


class Sensor(Struct, gc=False):
    sample_count: Count | None = None
    temperature_celsius_avg: Number | None = None
    humidity_percent_avg: Number | None = None
    pressure_hpa_avg: Number | None = None


class AiResult(Struct, gc=False):
    sample_count: Count | None = None
    fire_score: Number | None = None
    fall_score: Number | None = None
    bend_score: Number | None = None
    abnormal_sound: str | None = None


class FactoryPayload(Struct, gc=False):
    """Sensor and AI averages. A group that has no reading sends `sample_count: 0`."""

    aggregation_window_seconds: Number | None = None
    sensor: Sensor | None = None
    ai_result: AiResult | None = None


class Heartbeat(Struct, gc=False):
    agent_status: str | None = None
    last_successful_publish_at: str | None = None
    last_spool_write_status: str | None = None
    last_spool_write_at: str | None = None
    publish_sequence: Count | None = None


class Cluster(Struct, gc=False):
    cluster_name: str | None = None
    kubernetes_version: str | None = None


class SentNodeSummary(Struct, gc=False):
    total: Count | None = None
    ready: Count | None = None


class SentWorkloadSummary(Struct, gc=False):
    total: Count | None = None
    running: Count | None = None


class SentNode(Struct, gc=False):
    node_id: str | None = None
    name: str | None = None
    role: str | None = None
    ready: bool | None = None
    status: str | None = None
    cpu_usage_percent: Number | None = None
    memory_usage_percent: Number | None = None
    disk_usage_percent: Number | None = None
    network_reachability: str | None = None


class SentWorkload(Struct, gc=False):
    namespace: str | None = None
    name: str | None = None
    status: str | None = None
    ready: bool | None = None
    containers_ready: Count | None = None
    containers_total: Count | None = None
    restart_count: Count | None = None
    node_id: str | None = None


class SentDevice(Struct, gc=False):
    available: bool | None = None
    status: str | None = None
    last_seen_at: str | None = None


class InfraPayload(Struct, gc=False):
    """Nodes, workloads and devices. Its source time is the clock for freshness."""

    heartbeat: Heartbeat | None = None
    cluster: Cluster | None = None
    node_summary: SentNodeSummary | None = None
    nodes: list[SentNode] | None = None
    workload_summary: SentWorkloadSummary | None = None
    workloads: list[SentWorkload] | None = None
    devices: dict[str, SentDevice] | None = None


class ImagePayload(Struct, gc=False):
    """An image that is already in the object store."""

    event_type: str | None = None
    content_type: str | None = None
    size_bytes: Count | None = None
    sha256: str | None = None
    s3_bucket: str | None = None
    s3_key: str | None = None
    local_path: str | None = None
    upload_status: str | None = None
