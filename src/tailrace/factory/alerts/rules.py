"""Which alerts a snapshot calls for, before any cooldown."""

from msgspec import Struct

from tailrace.factory.contract.latest import Cause, Gate, Latest, PipelineStatus, Risk, Value
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.states import FactoryState, InfraState
from tailrace.factory.processor.risk import FRESHNESS, assess, capped, level_of
from tailrace.factory.settings import RiskSettings

_FRESH = PipelineStatus("normal", 0)


class Alert(Struct, gc=False):
    factory_id: str
    severity: str  # warning or danger
    reason: str
    scope: str  # state_snapshot, the pipeline status, or past
    value: Value
    score: float | None
    raised_at: str
    source_timestamp: str | None = None  # Only of a past one.


def alerts_of(snapshot: Latest, rules: RiskSettings) -> list[Alert]:
    status, risk, alerts = snapshot.pipeline_status, snapshot.risk, []
    factory_id, at, score = snapshot.factory_id, snapshot.updated_at, risk.score if risk else None
    if status and status.status != "normal":
        severity = "danger" if status.status == "critical" else "warning"
        age = status.latest_infra_state_age_seconds
        alerts.append(Alert(factory_id, severity, "pipeline_status", status.status, age, score, at))
    if risk and (risk.top_causes or risk.gates):
        for (severity, reason), value in _reasons(risk, bool(alerts), rules).items():
            alerts.append(Alert(factory_id, severity, reason, "state_snapshot", value, score, at))
    return alerts


def past_alerts(message: Message, raised_at: str, rules: RiskSettings) -> list[Alert]:
    """Return an alert for each danger gate that a message too old for LATEST fires on its own."""
    if isinstance(message.state, FactoryState):
        risk = assess(message.state, 0, None, _FRESH, rules)
    elif isinstance(message.state, InfraState):
        risk = assess(_NO_READINGS, 0, message.state, _FRESH, rules)
    else:
        return []
    factory_id, then = message.envelope.factory_id, message.source_timestamp
    return [
        Alert(factory_id, "danger", gate.name, "past", gate.value, None, raised_at, then)
        for gate in risk.gates
        if gate.level == "danger"
    ]


_NO_READINGS = FactoryState(temperature_celsius=None, pressure_hpa=None, sample_count=1)


def _reasons(risk: Risk, is_cut_off: bool, rules: RiskSettings) -> dict[tuple[str, str], Value]:
    causes, gates, level = risk.top_causes, risk.gates, risk.level
    if is_cut_off:
        causes = [it for it in causes if it.field != FRESHNESS]
        gates = [it for it in gates if it.field != FRESHNESS]
        level = _level_without_freshness(risk, gates, rules)
    reasons = {}
    if level != "safe" and causes:
        largest = max(causes, key=_size)
        reasons[level, largest.reason] = largest.value
    reasons |= {("danger", it.reason): it.value for it in causes if it.severity == "danger"}
    return reasons | {("danger", it.name): it.value for it in gates if it.level == "danger"}


def _size(cause: Cause) -> float:
    return cause.contribution


def _level_without_freshness(risk: Risk, gates: list[Gate], rules: RiskSettings) -> str:
    """Otherwise an outage would raise any half degree of heat to a danger."""
    stale = (it for it in risk.top_causes if it.field == FRESHNESS and it.source == "weighted")
    return level_of(capped(risk.base_score + sum(map(_size, stale)), gates, rules), rules)
