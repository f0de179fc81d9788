"""A factory in one row, as both pages show it. What is unknown is never shown as safe."""

from msgspec import Struct

from tailrace.factory.contract.latest import NEVER, Cause, Latest, NodeReadings
from tailrace.factory.contract.readings import SENSOR, SENSOR_READINGS
from tailrace.factory.contract.times import format_time, parse_time
from tailrace.factory.processor import held


class FleetRow(Struct, gc=False):
    factory_id: str
    score: float | None  # None until there is one, and if it is safe only for want of readings.
    level: str | None
    top_cause: Cause | None
    pipeline_status: str | None
    last_factory_state_at: str | None
    last_infra_state_at: str | None
    updated_at: str
    last_sensor_reading_at: str | None
    unknown_readings: list[str]


def fleet_row(latest: Latest) -> FleetRow:
    is_new = latest.provisional_risk is not None
    risk = latest.provisional_risk or latest.risk
    status = None if is_new else latest.pipeline_status
    sensor_ms, unknown = held.newest_ms(_nodes(latest), SENSOR), latest.unknown_readings
    if sensor_ms == NEVER and not latest.held:
        unknown = list(SENSOR_READINGS)
    scored = None if risk and risk.level == "safe" and (unknown or is_new) else risk
    return FleetRow(
        latest.factory_id,
        scored.score if scored else None,
        scored.level if scored else None,
        risk.top_causes[0] if risk and risk.top_causes else None,
        status.status if status else None,
        latest.last_factory_state_at,
        latest.last_infra_state_at,
        latest.updated_at,
        None if sensor_ms == NEVER else format_time(sensor_ms),
        unknown,
    )


def _nodes(latest: Latest) -> list[NodeReadings]:
    readings, state, at = latest.held, latest.factory_state, latest.last_factory_state_at
    if not readings and state and at:
        readings = held.of_stored_state(state, parse_time(at))
    return list(readings.nodes.values()) if readings else []
