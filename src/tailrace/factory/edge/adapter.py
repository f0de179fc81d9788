"""A real factory's states, from its InfluxDB, Prometheus and Kubernetes.

Only what was measured is reported: an empty window has no samples, and never borrows older rows.
"""

import logging
import re
from collections import defaultdict
from math import fsum

from tailrace import DataError, UsageError
from tailrace.factory.contract.envelope import is_safe_id
from tailrace.factory.contract.times import format_time
from tailrace.factory.edge.envelopes import Json, Origin
from tailrace.factory.edge.influxdb import InfluxDb
from tailrace.factory.edge.kubernetes import Kubernetes, Node, Pod
from tailrace.factory.edge.profiles import REFERENCE_ROLES, REFERENCE_WORKLOADS
from tailrace.factory.edge.prometheus import Prometheus
from tailrace.factory.edge.settings import Settings
from tailrace.factory.edge.states import DEVICES, Rhythm, is_running, node, workload

log = logging.getLogger(__name__)

LAG_MS = 1_000  # A row is written a little after its time, and a window is read only once.

# Both in the order of DEVICES.
_MEASUREMENTS = ("environment_data", "ai_detection", "acoustic_detection")
_DEVICE_WORKLOADS = ("bme280-sensor", "safe-edge-integrated-ai", "safe-edge-audio")

_SENSOR_FIELDS = ("temperature", "humidity", "pressure")
_AI_FIELDS = ("fire_detected", "fallen_detected", "bending_detected")


class Adapter:
    def __init__(self, settings: Settings) -> None:
        def url(name: str, port: int) -> str:
            return settings.url(name, f"http://127.0.0.1:{port}")

        self.origin = Origin.from_settings(settings, "edge-adapter", "sensor")
        self.rhythm = Rhythm.from_settings(settings)
        timeout_seconds = settings.number("HTTP_TIMEOUT_SECONDS", 5)
        database = settings.text("INFLUXDB_DATABASE", "safe_edge_db")
        self._influxdb = InfluxDb(url("INFLUXDB_URL", 8086), database, timeout_seconds)
        self._prometheus = Prometheus(url("PROMETHEUS_URL", 9090), timeout_seconds)
        self._kubernetes = Kubernetes(settings)
        self._workloads = settings.names("WORKLOADS", REFERENCE_WORKLOADS)
        if wrong := [each for each in self._workloads if not re.fullmatch("[^/]+/[^/]+", each)]:
            raise UsageError(
                f"AEGIS_WORKLOADS has {wrong[0]!r}.", fix="Give namespace/name, namespace/name..."
            )

    def factory_state(self, time_ms: int) -> Json:
        tables = self._influxdb.between(_MEASUREMENTS, time_ms - self.rhythm.window_ms, time_ms)
        sensor, ai, sounds = tables
        payload = self.rhythm.factory_payload(
            len(_numbers(sensor, _SENSOR_FIELDS[0])),
            [_mean(_numbers(sensor, name)) for name in _SENSOR_FIELDS],
            len(_numbers(ai, _AI_FIELDS[0])),
            [_mean(_numbers(ai, name)) for name in _AI_FIELDS],
            _abnormal_sound(sounds),
        )
        rows = [row for table in tables for row in table]
        tags = (row["node"] for row in rows if is_safe_id("node_id", row.get("node")))
        newest_ms = max((row["time"] for row in rows), default=time_ms)
        node_id = _node_id(next(tags, "cluster"))
        return self.origin.envelope("factory_state", node_id, newest_ms, payload)

    def infra_state(self, time_ms: int) -> Json:
        members = self._kubernetes.nodes()
        namespaces = dict.fromkeys(path.partition("/")[0] for path in self._workloads)
        pods = {namespace: self._kubernetes.pods(namespace) for namespace in namespaces}
        workloads = [_workload(path, pods) for path in self._workloads]
        version = members[0].status.node_info.kubelet_version if members else ""
        cluster = {"cluster_name": self.origin.factory_id, "kubernetes_version": version}
        nodes, devices = self._nodes(members), self._devices(workloads)
        payload = self.rhythm.infra_payload(time_ms, cluster, nodes, workloads, devices)
        return self.origin.envelope("infra_state", "cluster", time_ms, payload)

    def _nodes(self, members: list[Node]) -> list[Json]:
        try:
            usages = {_node_id(host): each for host, each in self._prometheus.usages().items()}
        except DataError as error:
            log.warning("The nodes' usage is unknown: %s", error)
            usages = {}
        readiness = {_node_id(member.metadata.name): member.is_ready for member in members}
        return [
            node(name, REFERENCE_ROLES.get(name, "unknown"), is_ready, usages.get(name, [None] * 3))
            for name, is_ready in readiness.items()
        ]

    def _devices(self, workloads: list[Json]) -> Json:
        try:
            tables = self._influxdb.newest(_MEASUREMENTS)
        except DataError as error:
            log.warning("When the devices were last seen is unknown: %s", error)
            tables = [[] for _ in DEVICES]
        running = {each["name"] for each in workloads if is_running(each)}
        return {
            device: {
                "available": name in running,
                "last_seen_at": format_time(rows[0]["time"]) if rows else None,
            }
            for device, name, rows in zip(DEVICES, _DEVICE_WORKLOADS, tables, strict=True)
        }


def _node_id(name: str) -> str:
    return re.sub(r"^worker[-_]([12])$", r"worker\1", name.lower())


def _numbers(rows: list[Json], name: str) -> list[float]:
    """A boolean field counts as 0 or 1."""
    return [row[name] for row in rows if isinstance(row.get(name), int | float)]


def _mean(values: list[float]) -> float | None:
    return round(fsum(value / len(values) for value in values), 4) if values else None


def _abnormal_sound(rows: list[Json]) -> str:
    by_label = defaultdict(list)
    for row in rows:
        by_label[str(row.get("event_type") or "abnormal_sound")].append(row)
    ranks = {
        label: (sum(_numbers(heard, "is_danger")), max(_numbers(heard, "confidence"), default=0))
        for label, heard in by_label.items()
    }
    dangerous = [label for label, (danger, _) in ranks.items() if danger > 0]
    return max(dangerous, key=ranks.__getitem__, default="none")


def _workload(path: str, pods: dict[str, list[Pod]]) -> Json:
    namespace, _, name = path.partition("/")
    own = [pod for pod in pods[namespace] if pod.metadata.name.startswith(f"{name}-")]
    if not own:
        return workload(path, "NotFound", [], 0, "unknown")
    pod = max(own, key=lambda pod: pod.metadata.creation_timestamp or "")
    containers = pod.status.container_statuses
    restarts = sum(container.restart_count for container in containers)
    readiness = [container.ready for container in containers]
    return workload(path, pod.status.phase, readiness, restarts, _node_id(pod.spec.node_name))
