"""What a risk score is reckoned from at one moment, taken from LATEST."""

from msgspec import Struct

from tailrace.factory.contract.latest import NEVER, Latest, NodeReadings, PipelineStatus, Risk
from tailrace.factory.contract.readings import AI, SENSOR
from tailrace.factory.contract.states import FactoryState, InfraState
from tailrace.factory.processor import held
from tailrace.factory.processor.gaps import Gaps, gaps_of
from tailrace.factory.processor.risk import NO_READINGS, Findings, age_seconds, has_sound
from tailrace.factory.settings import RiskSettings


class Evidence(Struct, gc=False):
    nodes: list[NodeReadings]  # Only the readings that count.
    infra: InfraState | None = None
    sensor_age_seconds: int = 0
    ai_age_seconds: int = 0  # 0 if there has never been an AI reading.
    has_samples: bool = True  # Whether the newest message has a sensor sample.
    gaps: Gaps | None = None

    def assess(self, status: PipelineStatus, rules: RiskSettings) -> Risk:
        """Return the risk, with every cause in `top_causes`."""
        findings = Findings(rules)
        findings.of_readings(self.nodes)
        if infra := self.infra:
            findings.of_cluster(infra)
            findings.of_devices(infra, self.has_samples)
            findings.of_nodes(infra)
        gap = self.gaps.gate if self.gaps else None
        findings.of_freshness(status, self.sensor_age_seconds, self.ai_age_seconds, gap)
        return findings.risk()


def evidence_of(latest: Latest, state_ms: int, now_ms: int, rules: RiskSettings) -> Evidence:
    """`state_ms` is the time of LATEST's `factory_state`."""
    state, readings = latest.factory_state, latest.held
    assert state and readings
    nodes = list(readings.nodes.values())
    if len(nodes) == 1 and nodes[0].times_ms.count(state_ms) == len(NO_READINGS):
        age = age_seconds(now_ms, state_ms)  # As is usual, all is from the newest message.
        gaps = gaps_of(readings, rules) if nodes[0].clock_error_seconds else None
        return Evidence(nodes, latest.infra_state, age, age, bool(state.sample_count), gaps)
    sensor_ms, ai_ms = held.newest_ms(nodes, SENSOR), held.newest_ms(nodes, AI)
    nodes = held.counted(nodes, rules)
    if ai_ms < state_ms and has_sound(state.abnormal_sound):
        nodes = _with_sound(nodes, state, state_ms)
    return Evidence(
        nodes,
        latest.infra_state,
        age_seconds(now_ms, readings.first_ms if sensor_ms == NEVER else sensor_ms),
        0 if ai_ms == NEVER else age_seconds(now_ms, ai_ms),
        # With two nodes on one tick, it must not matter whose message is in LATEST.
        bool(state.sample_count) or (sensor_ms >= state_ms and len(readings.nodes) > 1),
        gaps_of(readings, rules),
    )


def evidence_of_message(
    latest: Latest, state: FactoryState, source_ms: int, now_ms: int, rules: RiskSettings
) -> Evidence:
    """Return the evidence for a message that has not changed LATEST. It is judged by its own
    readings, and by the held ones too if it lacks any."""
    own, age = held.of_message(state, source_ms), age_seconds(now_ms, source_ms)
    if None not in own.values:
        return Evidence([own], latest.infra_state, age, age, bool(state.sample_count))
    evidence = evidence_of(latest, source_ms, now_ms, rules)
    evidence.nodes = [*evidence.nodes, own]
    return evidence


def _with_sound(nodes: list[NodeReadings], state: FactoryState, at_ms: int) -> list[NodeReadings]:
    """The microphone can hear a sound while the camera gives no scores to hold it with."""
    heard = NodeReadings(NO_READINGS, (at_ms,) * len(NO_READINGS), state.abnormal_sound)
    return [heard, *(NodeReadings(it.values, it.times_ms, heard.sound) for it in nodes)]
