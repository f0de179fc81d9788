"""From a payload as it was sent to a state with every field in place."""

from tailrace.factory.contract import payloads
from tailrace.factory.contract.fields import DECIMALS
from tailrace.factory.contract.readings import AI_SCORES, SENSOR_READINGS
from tailrace.factory.contract.states import (
    Device,
    FactoryState,
    Image,
    InfraState,
    Node,
    NodeSummary,
    Workload,
    WorkloadSummary,
)


def factory_state(payload: payloads.FactoryPayload) -> FactoryState:
    sensor, ai = payload.sensor or payloads.Sensor(), payload.ai_result or payloads.AiResult()
    sensed = sensor.temperature_celsius_avg, sensor.humidity_percent_avg, sensor.pressure_hpa_avg
    scores = ai.fire_score, ai.fall_score, ai.bend_score
    temperature, humidity, pressure, fire, fall, bend = [
        round(value, DECIMALS) if value else 0.0 for value in sensed + scores
    ]
    window = payload.aggregation_window_seconds or 0.0
    state = FactoryState(
        int(window) if window.is_integer() and abs(window) < 1e9 else round(window, DECIMALS),
        temperature,
        humidity,
        pressure,
        sensor.sample_count or 0,
        fire,
        fall,
        bend,
        ai.abnormal_sound or "none",
        ai.sample_count or 0,
    )
    if not (sensor.sample_count and ai.sample_count) or None in sensed or None in scores:
        state.missing_readings = _missing(SENSOR_READINGS, sensed, sensor.sample_count)
        state.missing_readings += _missing(AI_SCORES, scores, ai.sample_count)
    return state


def infra_state(payload: payloads.InfraPayload) -> InfraState:
    heartbeat = payload.heartbeat or payloads.Heartbeat()
    cluster = payload.cluster or payloads.Cluster()
    nodes = list(map(_node, payload.nodes or ()))
    workloads = list(map(_workload, payload.workloads or ()))
    sent_nodes = payload.node_summary or payloads.SentNodeSummary()
    sent_pods = payload.workload_summary or payloads.SentWorkloadSummary()
    nodes_total, nodes_ready, not_ready = _tally(
        sent_nodes.total, sent_nodes.ready, [node.ready for node in nodes]
    )
    pods_total, pods_ready, not_running = _tally(
        sent_pods.total, sent_pods.running, [it.ready or it.status == "Running" for it in workloads]
    )
    return InfraState(
        agent_status=heartbeat.agent_status or "unknown",
        last_successful_publish_at=heartbeat.last_successful_publish_at,
        last_spool_write_status=heartbeat.last_spool_write_status or "unknown",
        last_spool_write_at=heartbeat.last_spool_write_at,
        publish_sequence=heartbeat.publish_sequence or 0,
        cluster_name=cluster.cluster_name or "",
        kubernetes_version=cluster.kubernetes_version or "",
        node_summary=NodeSummary(nodes_total, nodes_ready, not_ready),
        nodes_total=nodes_total,
        nodes_ready=nodes_ready,
        nodes=nodes,
        workload_summary=WorkloadSummary(pods_total, pods_ready, not_running),
        pods_total=pods_total,
        pods_ready=pods_ready,
        workloads=workloads,
        devices={name: _device(sent) for name, sent in (payload.devices or {}).items()},
    )


def image(payload: payloads.ImagePayload) -> Image:
    return Image(
        event_type=payload.event_type or "UNKNOWN",
        content_type=payload.content_type or "",
        size_bytes=payload.size_bytes or 0,
        sha256=payload.sha256 or "",
        s3_bucket=payload.s3_bucket or "",
        s3_key=payload.s3_key or "",
        local_path=payload.local_path,
        upload_status=payload.upload_status or "uploaded",
    )


def _missing(
    names: tuple[str, ...], values: tuple[float | None, ...], sample_count: int | None
) -> list[str]:
    """A group that sent `sample_count: 0` holds placeholders. One that sent no count does not."""
    return [name for name, it in zip(names, values, strict=True) if it is None or sample_count == 0]


def _tally(total: int | None, good: int | None, members: list[bool]) -> tuple[int, int, int]:
    total = len(members) if total is None else total
    good = sum(members) if good is None else good
    return total, good, max(total - good, 0)


def _node(sent: payloads.SentNode) -> Node:
    is_ready = sent.status == "Ready" if sent.ready is None else sent.ready
    return Node(
        sent.node_id or sent.name or "",
        sent.role or "",
        is_ready,
        "Ready" if is_ready else "NotReady",
        sent.cpu_usage_percent and round(sent.cpu_usage_percent, DECIMALS),
        sent.memory_usage_percent and round(sent.memory_usage_percent, DECIMALS),
        sent.disk_usage_percent and round(sent.disk_usage_percent, DECIMALS),
        sent.network_reachability or "unknown",
    )


def _workload(sent: payloads.SentWorkload) -> Workload:
    return Workload(
        sent.namespace or "",
        sent.name or "",
        sent.status or "unknown",
        sent.ready or False,
        sent.containers_ready,
        sent.containers_total,
        sent.restart_count,
        sent.node_id or "unknown",
    )


def _device(sent: payloads.SentDevice) -> Device:
    if sent.available is None:
        return Device(None, sent.status or "unknown", sent.last_seen_at)
    status = "available" if sent.available else "unavailable"
    return Device(sent.available, status, sent.last_seen_at)
