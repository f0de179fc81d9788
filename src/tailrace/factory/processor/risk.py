"""Pipeline status, and the risk model: weighted penalties, then gates that cap the score."""

from tailrace.factory.contract.latest import Cause, Gate, NodeReadings, PipelineStatus, Risk, Value
from tailrace.factory.contract.readings import AI, AI_KINDS
from tailrace.factory.contract.states import InfraState, Node, Readings
from tailrace.factory.settings import Ramp, RiskSettings

VERSION = "risk-v0.4.0"
FRESHNESS, DETECTION = "data_freshness", "ai_event_rate"
TOP_CAUSES = 5
NO_READINGS: Readings = (None,) * 6

_RANKS = {"danger": 0, "warning": 1, "safe": 2}
_REACHABLE = ("ok", "reachable", "ready")


def age_seconds(now_ms: int, then_ms: int) -> int:
    return max(now_ms - then_ms, 0) // 1000


def pipeline_status(infra_age_seconds: int | None, rules: RiskSettings) -> PipelineStatus:
    warning_after, critical_after = rules.infra_age_seconds
    if infra_age_seconds is None or infra_age_seconds > critical_after:
        return PipelineStatus("critical", infra_age_seconds)
    status = "warning" if infra_age_seconds > warning_after else "normal"
    return PipelineStatus(status, infra_age_seconds)


def assess_readings(node: NodeReadings, rules: RiskSettings) -> Risk:
    """Return the risk of one node's readings, with nothing else counted."""
    findings = Findings(rules)
    findings.of_readings([node])
    return findings.risk()


def dangers(values: Readings, rules: RiskSettings) -> dict[str, Value]:
    """Return the danger gates that these readings fire, named as alerts are, with their values."""
    found: dict[str, Value] = {}
    if (temperature := values[0]) is not None and _is_extreme(temperature, rules):
        found["temperature_extreme"] = temperature
    if any(scores := values[AI]):
        for kind, score in zip(AI_KINDS, scores, strict=True):
            if score and score >= rules.ai_danger:
                found[f"ai_score_critical_{kind}"] = score
    return found


def has_sound(sound: str) -> bool:
    return sound not in ("none", "")


def is_likely(score: float, is_loud: bool, rules: RiskSettings) -> bool:
    """Return whether an AI score is enough for a warning."""
    return score >= rules.ai_warning or (is_loud and score >= rules.ai_warning_with_sound)


def _is_extreme(temperature: float, rules: RiskSettings) -> bool:
    return not rules.extreme_cold < temperature < rules.temperature[1] + rules.extreme_heat_margin


def is_unreachable(node: Node) -> bool:
    return node.network_reachability.lower() not in (*_REACHABLE, "unknown")


def cap_of(gate: Gate, rules: RiskSettings) -> float:
    cap = rules.danger_cap if gate.level == "danger" else rules.warning_cap
    return cap if gate.score_cap is None else min(cap, gate.score_cap)


def _capped(base_score: float, gates: list[Gate], rules: RiskSettings) -> float:
    score = base_score
    for gate in gates:
        score = min(score, cap_of(gate, rules))
    return score


def _level_of(score: float, rules: RiskSettings) -> str:
    if score >= rules.safe_from:
        return "safe"
    return "warning" if score >= rules.warning_from else "danger"


class Findings:
    """Penalties and gates, each in the model's order, which decides ties."""

    __slots__ = ("causes", "gates", "rules")

    def __init__(self, rules: RiskSettings) -> None:
        self.rules = rules
        self.causes: list[Cause] = []
        self.gates: list[Gate] = []

    def of_readings(self, nodes: list[NodeReadings]) -> None:
        """For each cause, the worst node counts."""
        rules, temperatures, humidities, pressures, detections = self.rules, [], [], [], []
        for node in nodes:
            temperature, humidity, pressure, fire, fall, bend = node.values
            if (
                temperature is not None
                and not rules.extreme_cold < temperature <= rules.temperature[0]
            ):
                temperatures.append(temperature)
            if humidity is not None and humidity > rules.humidity[0]:
                humidities.append(humidity)
            if (
                pressure is not None
                and not rules.low_pressure[0] <= pressure <= rules.high_pressure[0]
            ):
                ratio = max(
                    _ramp(pressure, rules.low_pressure), _ramp(pressure, rules.high_pressure)
                )
                pressures.append((ratio, pressure))
            if (is_loud := has_sound(node.sound)) or fire or fall or bend:
                detections.append((max(fire or 0.0, fall or 0.0, bend or 0.0), is_loud))
        if temperatures:
            extremes = [it for it in temperatures if _is_extreme(it, rules)]
            gate = (
                Gate("temperature_extreme", "danger", "temperature", max(extremes))
                if extremes
                else None
            )
            self._excess("temperature", max(temperatures), rules.temperature, gate)
        if humidities:
            self._excess("humidity", max(humidities), rules.humidity)
        if pressures:
            self._penalty("pressure", *max(pressures))
        if detections:
            self._detection(detections)

    def of_cluster(self, infra: InfraState) -> None:
        if infra.nodes_ready < infra.nodes_total:
            value = self._shortfall("node_status", infra.nodes_ready, infra.nodes_total)
            self.gates.append(
                Gate("nodes_partially_not_ready", "warning", "node_status", value)
                if infra.nodes_ready
                else Gate("nodes_all_not_ready", "danger", "node_status", value, 0.0)
            )
        if infra.pods_ready < infra.pods_total:
            value = self._shortfall("pod_health", infra.pods_ready, infra.pods_total)
            self.gates.append(
                Gate("pods_partially_unready", "warning", "pod_health", value)
                if infra.pods_ready
                else Gate("pods_all_unready", "danger", "pod_health", value)
            )

    def of_devices(self, infra: InfraState, has_samples: bool) -> None:
        listed, down = 0, []
        for name in self.rules.required_devices:
            if device := infra.devices.get(name):
                listed += 1
                if device.available is False or device.status == "unavailable":
                    down.append(name)
        if down:
            field, names = "device_availability", ",".join(down)
            self._penalty(field, len(down) / listed, names)
            is_blind = self.rules.sensor_device in down and not has_samples
            level = "danger" if is_blind else "warning"
            self.gates.append(Gate("required_device_unavailable", level, field, names))

    def of_nodes(self, infra: InfraState) -> None:
        fullest, known, bad = 0.0, 0, 0
        for node in infra.nodes:
            if node.disk_usage_percent and node.disk_usage_percent > fullest:
                fullest = node.disk_usage_percent
            if node.network_reachability.lower() != "unknown":
                known += 1
                bad += is_unreachable(node)
        if fullest > self.rules.disk[0]:
            self._penalty("storage_pressure", _ramp(fullest, self.rules.disk), fullest)
        if bad:
            words = ",".join(node.network_reachability for node in infra.nodes)
            self._penalty("network_reachability", bad / known, words)

    def of_freshness(
        self, status: PipelineStatus, sensor_age: int, ai_age: int, gap: Gate | None
    ) -> None:
        rules, age = self.rules, status.latest_infra_state_age_seconds
        if status.status != "normal":
            self._penalty(FRESHNESS, 1 if age is None else _ramp(age, rules.infra_age_seconds), age)
        if age is not None and age > rules.outage_seconds:
            value = f"stale_over_{rules.outage_seconds:g}s"
            self.gates.append(Gate("pipeline_status_outage", "danger", FRESHNESS, value, 0.0))
        elif status.status != "normal":
            name = f"pipeline_status_{status.status}"
            level = "danger" if status.status == "critical" else "warning"
            self.gates.append(Gate(name, level, FRESHNESS, status.status))
        elif sensor_age > rules.sensor_age_seconds[1]:
            self.gates.append(Gate("sensor_data_lost", "danger", "sensor_freshness", sensor_age))
        elif sensor_age > rules.sensor_age_seconds[0]:
            self.gates.append(Gate("sensor_data_stale", "warning", "sensor_freshness", sensor_age))
        elif ai_age > rules.sensor_age_seconds[1]:
            self.gates.append(Gate("ai_data_stale", "warning", "sensor_freshness", ai_age))
        elif gap:
            self.gates.append(gap)

    def risk(self) -> Risk:
        rules, causes = self.rules, self.causes
        base = score = 100.0
        if causes or self.gates:
            base = round(max(0.0, base - sum([cause.contribution for cause in causes])), 2)
            score = _capped(base, self.gates, rules)
            for gate in self.gates:
                points = round(max(base - score, getattr(rules.weights, gate.field)), 2)
                causes.append(Cause(gate.field, gate.name, gate.value, points, gate.level, "gate"))
            causes.sort(key=lambda cause: (_RANKS[cause.severity], -cause.contribution))
        level, base_level = _level_of(score, rules), _level_of(base, rules)
        return Risk(score, base, level, base_level, causes, self.gates)

    def _excess(self, field: str, reading: float, ramp: Ramp, worse: Gate | None = None) -> None:
        self._penalty(field, _ramp(reading, ramp), reading)
        if worse or reading >= ramp[1]:
            self.gates.append(worse or Gate(f"{field}_critical", "warning", field, reading))

    def _detection(self, detections: list[tuple[float, bool]]) -> None:
        """Take each node's peak, and whether it has a sound."""
        rules, (highest, _) = self.rules, max(detections)
        ratios = [(peak + rules.sound_penalty * is_loud, peak) for peak, is_loud in detections]
        self._penalty(DETECTION, *max(ratios))
        if highest >= rules.ai_danger:
            self.gates.append(Gate("ai_score_critical", "danger", DETECTION, highest))
        elif likely := [peak for peak, is_loud in detections if is_likely(peak, is_loud, rules)]:
            self.gates.append(Gate("ai_score_warning", "warning", DETECTION, max(likely)))

    def _shortfall(self, field: str, ready: int, total: int) -> str:
        self._penalty(field, (total - ready) / total, value := f"{ready}/{total}")
        return value

    def _penalty(self, field: str, ratio: float, value: Value) -> None:
        if ratio > 0:
            points = round(getattr(self.rules.weights, field) * min(ratio, 1.0), 2)
            severity = "warning" if points else "safe"
            if points >= self.rules.danger_contribution:
                severity = "danger"
            reason = f"{field}_weighted_penalty"
            self.causes.append(Cause(field, reason, value, points, severity, "weighted"))


def _ramp(value: float, ramp: Ramp) -> float:
    return (value - ramp[0]) / (ramp[1] - ramp[0])
