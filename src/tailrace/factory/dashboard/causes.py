"""Why a score is what it is: every cause with its points and its nodes, the largest first.

The risk model gives penalties, and gates that cap what the penalties leave. Here a gate and the
penalty for the same thing are one cause, and the lowest gate also has the points that its cap
takes off. So the points add up to what the score has lost. For example, a fire alone has a
penalty of 15 and a cap of 49, and is one cause of 51 points.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import asdict

from tailrace.factory.contract.latest import Cause, Gate, Latest, NodeReadings, Risk
from tailrace.factory.contract.readings import AI_KINDS
from tailrace.factory.contract.states import Node, Workload
from tailrace.factory.processor import held
from tailrace.factory.processor.risk import (
    DETECTION,
    NO_READINGS,
    assess_readings,
    cap_of,
    has_sound,
    is_unreachable,
)
from tailrace.factory.settings import RiskSettings

# What a cause or an alert is about, the most urgent first.
READINGS, EQUIPMENT, MISSING_DATA = CONCERNS = "readings", "equipment", "missing_data"

_ABOUT_READINGS = "temperature", "humidity", "pressure", "ai_score", DETECTION
_ABOUT_MISSING_DATA = "pipeline_", "data_", "sensor_data", "ai_data", "readings_", "node_clock"
# The field of the model that each of a node's six readings counts in, and what the AI saw.
_FIELDS = "temperature", "humidity", "pressure", DETECTION, DETECTION, DETECTION
_SEEN = None, None, None, *AI_KINDS


class Explained(Cause, gc=False):
    """A cause with what the page shows beside it."""

    concern: str
    score_cap: float | None = None
    seen: str | None = None  # fire, fall or bend
    nodes: Sequence[str] = ()


def concern_of(reason: str) -> str:
    if reason.startswith(_ABOUT_READINGS):
        return READINGS
    return MISSING_DATA if reason.startswith(_ABOUT_MISSING_DATA) else EQUIPMENT


def explain(latest: Latest, risk: Risk, rules: RiskSettings) -> list[Explained]:
    """`risk` is the risk of `latest`, or its provisional one."""
    if not risk.top_causes:
        return []
    causes = [_of_gate(gate, rules) for gate in risk.gates]
    others = latest.other_causes if risk is latest.risk else []
    for it in (it for it in risk.top_causes + others if it.source == "weighted"):
        # Two nodes can be to blame for one field, as when one is frozen and the other hot.
        same = (gate for gate in causes if gate.field == it.field)
        if gate := next((g for g in same if g.value == it.value or g.concern != READINGS), None):
            gate.contribution = it.contribution
        else:
            causes.append(Explained(**asdict(it), concern=concern_of(it.reason)))
    if gates := causes[: len(risk.gates)]:
        lowest = min(gates, key=lambda it: (it.score_cap, _urgency(it), -it.contribution))
        lowest.contribution = round(lowest.contribution + risk.base_score - risk.score, 2)
    nodes = _counted_nodes(latest, rules)
    for cause in causes:
        _attribute(cause, latest, nodes)
    causes += _outweighed(causes, nodes, rules)
    return sorted(causes, key=lambda it: (-it.contribution, it.severity != "danger"))


def _urgency(cause: Explained) -> int:
    return CONCERNS.index(cause.concern)


def _of_gate(gate: Gate, rules: RiskSettings) -> Explained:
    concern, cap = concern_of(gate.name), cap_of(gate, rules)
    return Explained(gate.field, gate.name, gate.value, 0.0, gate.level, "gate", concern, cap)


def _counted_nodes(latest: Latest, rules: RiskSettings) -> dict[str, NodeReadings]:
    nodes = latest.held.nodes if latest.held else {}
    return dict(zip(nodes, held.counted(list(nodes.values()), rules), strict=True))


def _attribute(cause: Explained, latest: Latest, nodes: dict[str, NodeReadings]) -> None:
    """Say which nodes a cause comes from, and what the AI saw there."""
    if cause.field == DETECTION and not cause.value:
        cause.nodes = [name for name, it in nodes.items() if has_sound(it.sound)]
    elif cause.concern == READINGS:
        for index in (index for index, field in enumerate(_FIELDS) if field == cause.field):
            if names := [name for name, it in nodes.items() if it.values[index] == cause.value]:
                cause.nodes, cause.seen = names, _SEEN[index]
                break
    elif cause.concern == EQUIPMENT and (infra := latest.infra_state):
        blamed: dict[str, Iterable[Node | Workload]] = {
            "node_status": (it for it in infra.nodes if not it.ready),
            "pod_health": (it for it in infra.workloads if not it.ready),
            "storage_pressure": (it for it in infra.nodes if it.disk_usage_percent == cause.value),
            "network_reachability": (it for it in infra.nodes if is_unreachable(it)),
        }
        cause.nodes = sorted({it.node_id for it in blamed.get(cause.field, ())} - {"", "unknown"})


def _outweighed(
    causes: list[Explained], nodes: dict[str, NodeReadings], rules: RiskSettings
) -> Iterator[Explained]:
    """Yield the readings that would fire a gate, but have no points since a worse one counts.

    Otherwise a fall that scores 0.99 would hide a fire that scores 0.97.
    """
    gated = {it.field for it in causes if it.source == "gate"}
    named = {(it.field, it.seen, node) for it in causes for node in it.nodes}
    for index in (index for index, field in enumerate(_FIELDS) if field in gated):
        for name, node in nodes.items():
            if (_FIELDS[index], _SEEN[index], name) in named:
                continue
            alone = (*NO_READINGS[:index], node.values[index], *NO_READINGS[index + 1 :])
            risk = assess_readings(NodeReadings(alone, node.times_ms, node.sound), rules)
            for gate in (gate for gate in risk.gates if gate.field == _FIELDS[index]):
                cause = _of_gate(gate, rules)
                cause.nodes, cause.seen = [name], _SEEN[index]
                yield cause
