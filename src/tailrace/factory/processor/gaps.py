"""What a factory's held readings fail to say, although others keep coming.

| Gap                                                  | Alert        | Warning gate         |
| ---------------------------------------------------- | ------------ | -------------------- |
| A reading has stopped on every node                  | yes          | yes                  |
| A reading has never worked                           | after 120 s  | then, if temperature |
| A reading has stopped on a node where it was unsafe  | yes          | no                   |
| There has been no reading at all                     | no           | yes                  |
| A node's clock is wrong                              | yes          | yes                  |

A whole group that stops is not a gap: its age has gates of its own.
"""

from collections.abc import Iterator

from msgspec import Struct

from tailrace.factory.contract.latest import NEVER, Gate, Held, NodeReadings
from tailrace.factory.contract.readings import AI, AI_SCORES, SENSOR, SENSOR_READINGS
from tailrace.factory.processor.held import SILENT_MS, newest_ms
from tailrace.factory.processor.risk import NO_READINGS, assess_readings
from tailrace.factory.settings import RiskSettings

MISSING, WRONG_CLOCK = "readings_missing", "node_clock_wrong"

_NAMES = SENSOR_READINGS + AI_SCORES
_MOST_NAMED = 5


class Gaps(Struct, gc=False):
    unknown_readings: list[str]
    alerts: dict[str, str]  # The value of each reason. All are warnings.
    gate: Gate | None


def gaps_of(held: Held, rules: RiskSettings) -> Gaps | None:
    nodes = list(held.nodes.values())
    last_ms = newest_ms(nodes, slice(None))
    since_ms = max(last_ms - SILENT_MS, 0)
    if nodes and all(min(it.times_ms) >= since_ms and not it.clock_error_seconds for it in nodes):
        return None
    unknown, told, gated = [], [], []
    for name, has_stopped in _lacking(held, rules):
        unknown.append(name)
        has_group = name in AI_SCORES or newest_ms(nodes, SENSOR) != NEVER
        if has_stopped or (has_group and held.first_ms < since_ms):
            told.append(name)
            if has_stopped or name == "temperature_celsius":
                gated.append(name)
    missing, clocks = [", ".join(told)] if told else [], []
    for node_id, node in sorted(held.nodes.items()):
        if names := [it for it in _stopped_unsafe(node, nodes, rules) if it not in told]:
            unknown += names
            missing.append(f"{node_id}: {', '.join(names)}")
        if (error := node.clock_error_seconds) and max(node.times_ms) >= since_ms:
            clocks.append(f"{node_id} is {abs(error)} s {'ahead' if error > 0 else 'behind'}")
    found = {WRONG_CLOCK: clocks, MISSING: missing}
    alerts = {reason: "; ".join(parts[:_MOST_NAMED]) for reason, parts in found.items() if parts}
    gate = None
    if clocks:
        gate = Gate(WRONG_CLOCK, "warning", "sensor_freshness", alerts[WRONG_CLOCK])
    elif gated or not nodes:
        gate = Gate(MISSING, "warning", "sensor_freshness", ", ".join(gated or unknown))
    return Gaps([it for it in _NAMES if it in unknown], alerts, gate)


def _lacking(held: Held, rules: RiskSettings) -> Iterator[tuple[str, bool]]:
    """Yield each reading that no node gives, and whether one ever did."""
    for group in SENSOR, AI:
        group_ms = newest_ms(held.nodes.values(), group)
        if group is AI and group_ms == NEVER and not held.expects_ai:
            continue
        for field in range(group.start, group.stop):
            field_ms = max((it.times_ms[field] for it in held.nodes.values()), default=NEVER)
            is_lacking = field_ms == NEVER or field_ms < group_ms - SILENT_MS
            if is_lacking and _NAMES[field] not in rules.absent_readings:
                yield _NAMES[field], field_ms != NEVER


def _stopped_unsafe(
    node: NodeReadings, nodes: list[NodeReadings], rules: RiskSettings
) -> list[str]:
    """If a node's last readings were not safe, return those to blame that have stopped coming."""
    stopped = [
        field
        for group in (SENSOR, AI)
        for since_ms in [newest_ms(nodes, group) - SILENT_MS]
        for field in range(group.start, group.stop)
        if NEVER < node.times_ms[field] < since_ms
    ]
    if not stopped or assess_readings(node, rules).level == "safe":
        return []
    return [_NAMES[field] for field in stopped if _lowers_score(node, field, rules)]


def _lowers_score(node: NodeReadings, field: int, rules: RiskSettings) -> bool:
    alone = (*NO_READINGS[:field], node.values[field], *NO_READINGS[field + 1 :])
    return bool(assess_readings(NodeReadings(alone, node.times_ms), rules).top_causes)
