"""The reasons for alerts: which are called for now, and which still stand.

Only recent data calls for an alert. Held data of any age keeps one standing. So a fire whose camera
then dies stays one episode: it does not end, and it is never raised again.
"""

from tailrace.factory.contract.latest import BACKLOG_AGE_MS, Latest, PipelineStatus, Risk, Value
from tailrace.factory.contract.messages import Message
from tailrace.factory.contract.readings import AI, AI_KINDS
from tailrace.factory.contract.states import FactoryState, InfraState
from tailrace.factory.processor import held
from tailrace.factory.processor.evidence import Evidence
from tailrace.factory.processor.gaps import WRONG_CLOCK
from tailrace.factory.processor.risk import (
    DETECTION,
    NO_READINGS,
    Findings,
    age_seconds,
    dangers,
    has_sound,
    is_likely,
)
from tailrace.factory.settings import RiskSettings

Key = tuple[str, str]  # A severity and a reason.

PIPELINE = "pipeline_status"

NORMAL = PipelineStatus("normal", 0)
_AI_PENALTY = f"{DETECTION}_weighted_penalty"
_SEVERITIES = {"safe": (), "warning": ("warning",), "danger": ("warning", "danger")}


def called_for(
    latest: Latest, evidence: Evidence | None, now_ms: int, rules: RiskSettings
) -> dict[Key, Value]:
    status, reasons = latest.pipeline_status, dict[Key, Value]()
    assert status
    is_cut_off, infra_age = status.status != "normal", status.latest_infra_state_age_seconds
    if is_cut_off and not is_new(latest, now_ms, rules):
        reasons["danger" if status.status == "critical" else "warning", PIPELINE] = infra_age
    if evidence:
        nodes = [held.since(it, now_ms - BACKLOG_AGE_MS) for it in evidence.nodes]
        is_infra_recent = infra_age is not None and infra_age * 1000 <= BACKLOG_AGE_MS
        recent = Evidence(nodes, evidence.infra if is_infra_recent else None)
        recent.has_samples = evidence.has_samples
        if not is_cut_off:  # Otherwise the pipeline's own alert says that data is missing.
            recent.sensor_age_seconds = evidence.sensor_age_seconds
            recent.ai_age_seconds = evidence.ai_age_seconds
        reasons |= _of_risk(recent.assess(NORMAL, rules), _detections(recent, rules))
        for reason, value in evidence.gaps.alerts.items() if evidence.gaps else ():
            has_recent_readings = any(it.values != NO_READINGS for it in nodes)
            if has_recent_readings and (reason == WRONG_CLOCK or not is_cut_off):
                reasons["warning", reason] = value
    return reasons


def standing(latest: Latest, evidence: Evidence | None, rules: RiskSettings) -> set[Key]:
    """A reason stands for as long as its condition holds, even if a worse one has overtaken it."""
    status, risk = latest.pipeline_status, latest.risk
    assert status
    level = {"normal": "safe", "warning": "warning", "critical": "danger"}[status.status]
    keys = {(severity, PIPELINE) for severity in _SEVERITIES[level]}
    if evidence and risk:
        causes = [it.reason for it in risk.top_causes + latest.other_causes]
        stale, lost = rules.sensor_age_seconds
        silences = {
            "sensor_data_stale": evidence.sensor_age_seconds > stale,
            "sensor_data_lost": evidence.sensor_age_seconds > lost,
            "ai_data_stale": evidence.ai_age_seconds > lost,
        }
        causes += [reason for reason, holds in silences.items() if holds]
        causes += _detections(evidence, rules)
        keys |= {(severity, it) for severity in _SEVERITIES[risk.level] for it in causes}
        if silences["sensor_data_lost"]:  # Its gate gives way to that of a late pipeline.
            keys.add(("danger", "sensor_data_lost"))
        keys |= {("warning", it) for it in (evidence.gaps.alerts if evidence.gaps else ())}
    return keys


def dangers_of(message: Message, rules: RiskSettings) -> dict[str, Value]:
    """Return the reason and value of each danger gate that a message fires on its own."""
    if isinstance(state := message.state, FactoryState):
        return dangers(state.readings(), rules)
    if not isinstance(state, InfraState) or (state.nodes_ready and state.pods_ready):
        return {}
    findings = Findings(rules)
    findings.of_cluster(state)
    return {gate.name: gate.value for gate in findings.gates if gate.level == "danger"}


def is_new(latest: Latest, now_ms: int, rules: RiskSettings) -> bool:
    """A new factory has a while to send its first heartbeat."""
    since_ms = latest.first_seen_ms
    return since_ms is not None and age_seconds(now_ms, since_ms) <= rules.infra_age_seconds[1]


def _of_risk(risk: Risk, detections: dict[str, float]) -> dict[Key, Value]:
    causes = [("danger", it) for it in risk.top_causes if it.severity == "danger"]
    if risk.level != "safe" and risk.top_causes:
        causes.insert(0, (risk.level, max(risk.top_causes, key=lambda it: it.contribution)))
    reasons: dict[Key, Value] = {}
    for severity, cause in causes:
        if cause.field != DETECTION:
            reasons[severity, cause.reason] = cause.value
            continue
        for reason, score in detections.items():
            # Any score above 0 has a penalty, so only the highest is named for it.
            if reason.startswith(cause.reason) and (cause.source == "gate" or score == cause.value):
                reasons[severity, reason] = score
    return reasons


def _detections(evidence: Evidence, rules: RiskSettings) -> dict[str, float]:
    """Return the AI causes that fire, fall and bend would each give alone, with the score."""
    found: dict[str, float] = {}
    for node in evidence.nodes:
        is_loud = has_sound(node.sound)
        if is_loud:
            found[f"{_AI_PENALTY}_sound"] = 0.0
        for kind, score in zip(AI_KINDS, node.values[AI], strict=True):
            if not score:
                continue
            fires = {
                _AI_PENALTY: score > 0,
                "ai_score_warning": is_likely(score, is_loud, rules),
                "ai_score_critical": score >= rules.ai_danger,
            }
            for reason in (f"{name}_{kind}" for name, holds in fires.items() if holds):
                found[reason] = max(score, found.get(reason, score))
    return found
