"""The two periodic messages, as the adapter and the generators both make them."""

from collections.abc import Sequence
from typing import Protocol, Self

from msgspec import Struct

from tailrace.factory.contract.readings import AI_SCORES, SENSOR_READINGS, USAGES
from tailrace.factory.edge.envelopes import Json
from tailrace.factory.edge.settings import Settings

STATE_TYPES = ("factory_state", "infra_state")
DEVICES = ("bme280", "camera", "microphone")

Readings = Sequence[float | None]


class Rhythm(Struct, frozen=True):
    window_ms: int = 3_000
    factory_state_ms: int = 3_000
    infra_state_ms: int = 20_000

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(
            settings.milliseconds("FACTORY_STATE_WINDOW_SECONDS", 3),
            settings.milliseconds("FACTORY_STATE_INTERVAL_SECONDS", 3),
            settings.milliseconds("INFRA_STATE_INTERVAL_SECONDS", 20),
        )

    def interval_ms(self, source_type: str) -> int:
        return self.factory_state_ms if source_type == "factory_state" else self.infra_state_ms

    def factory_payload(
        self, samples: int, readings: Readings, ai_samples: int, scores: Readings, sound: str
    ) -> Json:
        seconds = self.window_ms / 1000
        sensor = zip((f"{name}_avg" for name in SENSOR_READINGS), readings, strict=True)
        ai_result = dict(zip(AI_SCORES, scores, strict=True))
        return {
            "aggregation_window_seconds": int(seconds) if seconds.is_integer() else seconds,
            "sensor": {"sample_count": samples, **dict(sensor)},
            "ai_result": {"sample_count": ai_samples, **ai_result, "abnormal_sound": sound},
        }

    def infra_payload(
        self, time_ms: int, cluster: Json, nodes: list[Json], workloads: list[Json], devices: Json
    ) -> Json:
        ready, running = sum(node["ready"] for node in nodes), sum(map(is_running, workloads))
        return {
            "heartbeat": {
                "agent_status": "alive",
                "last_successful_publish_at": None,
                "last_spool_write_status": "unknown",
                "last_spool_write_at": None,
                # Counted from the epoch, it goes on rising after a restart with no file to keep.
                "publish_sequence": time_ms // self.infra_state_ms,
            },
            "cluster": cluster,
            "node_summary": {"total": len(nodes), "ready": ready, "not_ready": len(nodes) - ready},
            "nodes": nodes,
            "workload_summary": {
                "total": len(workloads),
                "running": running,
                "not_running": len(workloads) - running,
            },
            "workloads": workloads,
            "devices": devices,
        }


class StateSource(Protocol):
    @property
    def rhythm(self) -> Rhythm: ...

    def factory_state(self, time_ms: int) -> Json: ...

    def infra_state(self, time_ms: int) -> Json | None: ...


def state_of(source: StateSource, source_type: str, time_ms: int) -> Json | None:
    is_factory = source_type == "factory_state"
    return source.factory_state(time_ms) if is_factory else source.infra_state(time_ms)


def node(node_id: str, role: str, ready: bool, usages: Readings) -> Json:
    return {
        "node_id": node_id,
        "role": role,
        "ready": ready,
        **dict(zip(USAGES, usages, strict=True)),
        "network_reachability": "ok" if ready else "not_ready",
    }


def workload(
    path: str, status: str, containers: Sequence[bool], restarts: int, node_id: str
) -> Json:
    """`path` is `namespace/name`, and `containers` says of each whether it is ready."""
    namespace, _, name = path.partition("/")
    return {
        "namespace": namespace,
        "name": name,
        "status": status,
        "ready": bool(containers) and all(containers),
        "containers_ready": sum(containers),
        "containers_total": len(containers),
        "restart_count": restarts,
        "node_id": node_id,
    }


def is_running(workload: Json) -> bool:
    return bool(workload["status"] == "Running" and workload["ready"])
