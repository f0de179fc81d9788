"""Messages and risk scores as rows of the streams in `rollup.sql`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tailrace.factory.contract.readings import factory_readings, node_readings
from tailrace.factory.contract.times import parse_time


class Observation(NamedTuple):
    stream: str
    factory_id: str
    time_ms: int
    id: str  # Of the message or the calculation. Each counts once, however often it is given.
    values: Mapping[str, object]


def observe(message: Mapping[str, Any]) -> Observation | None:
    """Return what a valid message adds to the graph, at its source time. An image adds nothing."""
    values: Mapping[str, object]
    match message["source_type"]:
        case "factory_state":
            stream, values = "factory_states", factory_readings(message["payload"])
        case "infra_state":
            stream, values = "infra_states", {"nodes": node_readings(message["payload"])}
        case _:
            return None
    time_ms = parse_time(message["source_timestamp"])
    return Observation(stream, message["factory_id"], time_ms, message["message_id"], values)


def risk_point(
    factory_id: str, calculated_at: str, calculation_id: str, score: float
) -> Observation:
    time_ms = parse_time(calculated_at)
    return Observation("risk_points", factory_id, time_ms, calculation_id, {"score": score})
