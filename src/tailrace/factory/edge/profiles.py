"""The three simulated factories: their ordinary readings, their clusters, and what befalls them."""

from math import inf

from msgspec import Struct
from msgspec.structs import replace

from tailrace import UsageError
from tailrace.factory.edge.chance import Every
from tailrace.factory.edge.settings import Settings

Triple = tuple[float, float, float]


class Node(Struct, frozen=True):
    node_id: str
    role: str
    usages: Triple  # CPU, memory, disk.


class Profile(Struct, frozen=True):
    environment_type: str
    baselines: Triple  # Temperature, humidity, pressure.
    jitters: Triple
    nodes: tuple[Node, ...]  # The last one has the sensors and the workloads.
    usage_jitters: Triple
    workloads: tuple[str, ...] = ("ai-apps/dummy-data-generator", "ai-apps/edge-iot-publisher")
    excursions: Every | None = None  # A reading leaves its range.
    detections: Every | None = None  # One or two AI scores rise.
    fires: Every | None = None  # The room heats up, then the camera sees flames.
    faults: Every | None = None  # Something in the cluster fails.
    silences: Every | None = None  # An `infra_state` is held back.
    anomaly_probability: float = 0.0
    down_nodes: tuple[str, ...] = ()


REFERENCE_WORKLOADS = (
    *(f"monitoring/{name}" for name in ("bme280-sensor", "influxdb", "prometheus", "grafana")),
    *(f"ai-apps/{name}" for name in ("safe-edge-integrated-ai", "safe-edge-audio")),
)
REFERENCE_ROLES = {
    "master": "control-plane",
    "worker1": "failover-standby",
    "worker2": "sensor-ai-audio-preferred",
}

PROFILES = {
    "factory-a": Profile(
        "physical-rpi",
        baselines=(23.0, 48.0, 1008.4),
        jitters=(0.4, 1.5, 0.3),
        nodes=tuple(
            Node(name, REFERENCE_ROLES[name], usages)
            for name, usages in [
                ("master", (14, 46, 31)),
                ("worker1", (11, 41, 36)),
                ("worker2", (48, 57, 42)),
            ]
        ),
        usage_jitters=(4, 2, 0.2),
        workloads=REFERENCE_WORKLOADS,
        fires=Every("fire", 80, 100),
    ),
    "factory-b": Profile(
        "vm-mac",
        baselines=(24.5, 45.0, 1013.5),
        jitters=(3, 8, 1.5),
        nodes=(
            Node("master", "control-plane", (7, 32, 24)),
            Node("worker1", "worker", (10, 36, 25)),
        ),
        usage_jitters=(2, 4, 2),
        excursions=Every("excursion", 6, 10),
        detections=Every("detection", 25, 30),
        faults=Every("fault", 5, 8),
        silences=Every("silence", 12, 18),
    ),
    "factory-c": Profile(
        "vm-windows",
        baselines=(27.0, 52.0, 1012.0),
        jitters=(4, 10, 2),
        nodes=(
            Node("factory-c-master", "control-plane", (8, 30, 22)),
            Node("factory-c-worker", "worker", (12, 38, 27)),
        ),
        usage_jitters=(3, 5, 2),
        anomaly_probability=0.06,
    ),
}


def adjusted(profile: Profile, settings: Settings) -> Profile:
    """Apply the `AEGIS_DUMMY_` settings."""

    def triple(what: str, defaults: Triple, least: float) -> tuple[float, ...]:
        pairs = zip(("TEMPERATURE", "HUMIDITY", "PRESSURE"), defaults, strict=True)
        return tuple(settings.number(f"DUMMY_{name}_{what}", each, least) for name, each in pairs)

    probability = settings.number("DUMMY_ANOMALY_PROBABILITY", profile.anomaly_probability, 0, 1)
    return replace(
        profile,
        environment_type=settings.text("ENVIRONMENT_TYPE", profile.environment_type),
        baselines=triple("BASELINE", profile.baselines, -inf),
        jitters=triple("JITTER", profile.jitters, 0),
        anomaly_probability=probability,
        down_nodes=_down_nodes(profile, settings),
    )


def _down_nodes(profile: Profile, settings: Settings) -> tuple[str, ...]:
    scenario = settings.text("DUMMY_SCENARIO", "normal")
    if scenario == "normal":
        return ()
    if scenario != "node_down":
        raise UsageError(f"AEGIS_DUMMY_SCENARIO is {scenario!r}.", fix="Give normal or node_down.")
    known = [node.node_id for node in profile.nodes]
    down = settings.names("DUMMY_SCENARIO_DOWN_NODES", (known[-1],))
    if unknown := [name for name in down if name not in known]:
        raise UsageError(
            f"AEGIS_DUMMY_SCENARIO_DOWN_NODES names {unknown[0]}, which is no node here.",
            fix=f"The nodes are {', '.join(known)}.",
        )
    return down
