"""A factory in one row, as both pages show it. What is unknown is never shown as safe."""

from msgspec import Struct

from tailrace.factory.contract.latest import NEVER, Episode, Latest, NodeReadings, Value
from tailrace.factory.contract.readings import SENSOR, SENSOR_READINGS
from tailrace.factory.contract.times import format_time, parse_time
from tailrace.factory.dashboard.ageing import aged
from tailrace.factory.dashboard.causes import Explained, concern_of, explain
from tailrace.factory.processor import held
from tailrace.factory.processor.risk import age_seconds
from tailrace.factory.settings import RiskSettings


class RowAlert(Struct, gc=False):
    """An episode, with the names that it has in the log of alerts."""

    severity: str
    reason: str
    value: Value
    concern: str
    node_id: str | None
    raised_at: str
    ended_at: str | None


class FleetRow(Struct, gc=False):
    factory_id: str
    score: float | None  # None until there is one, and if it is safe only for want of readings.
    level: str | None
    top_cause: Explained | None
    causes: list[Explained]
    pipeline_status: str | None  # It goes by the heartbeat alone.
    data_status: str | None  # The same, unless that is normal and readings are not coming.
    last_factory_state_at: str | None
    last_infra_state_at: str | None
    updated_at: str
    as_of: str  # Later than `updated_at` if an age has passed its limit since.
    last_sensor_reading_at: str | None
    unknown_readings: list[str]
    alerts: list[RowAlert]  # Those that fire, and those that ended in the last few minutes.


def fleet_row(stored: Latest, rules: RiskSettings, now_ms: int) -> FleetRow:
    latest = aged(stored, rules, now_ms)
    is_new = latest.provisional_risk is not None
    risk = latest.provisional_risk or latest.risk
    status = None if is_new or not latest.pipeline_status else latest.pipeline_status.status
    sensor_ms, unknown = held.newest_ms(_nodes(latest), SENSOR), latest.unknown_readings
    if sensor_ms == NEVER and not latest.held:
        unknown = list(SENSOR_READINGS)
    scored = None if risk and risk.level == "safe" and (unknown or is_new) else risk
    causes = explain(latest, risk, rules) if risk else []
    return FleetRow(
        latest.factory_id,
        scored.score if scored else None,
        scored.level if scored else None,
        causes[0] if causes else None,
        causes,
        status,
        _readings_status(sensor_ms, causes, rules, now_ms) if status == "normal" else status,
        latest.last_factory_state_at,
        latest.last_infra_state_at,
        stored.updated_at,
        latest.updated_at,
        None if sensor_ms == NEVER else format_time(sensor_ms),
        unknown,
        list(map(_row_alert, latest.alerts)),
    )


def _readings_status(
    sensor_ms: int, causes: list[Explained], rules: RiskSettings, now_ms: int
) -> str:
    age, (stale_after, lost_after) = age_seconds(now_ms, sensor_ms), rules.sensor_age_seconds
    if sensor_ms == NEVER or age > lost_after:
        return "no_sensor_data"
    if age > stale_after:
        return "sensors_late"
    return "no_ai_data" if any(it.reason == "ai_data_stale" for it in causes) else "normal"


def _row_alert(it: Episode) -> RowAlert:
    concern = concern_of(it.reason)
    return RowAlert(
        it.severity, it.reason, it.value, concern, it.node_id, it.started_at, it.ended_at
    )


def _nodes(latest: Latest) -> list[NodeReadings]:
    readings, state, at = latest.held, latest.factory_state, latest.last_factory_state_at
    if not readings and state and at:
        readings = held.of_stored_state(state, parse_time(at))
    return list(readings.nodes.values()) if readings else []
