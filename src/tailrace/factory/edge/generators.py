"""Simulated factories. A message depends only on the seed, the factory and the time.

So past hours can be made at once, a restart repeats nothing wrongly, and two runs can be compared.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import count, cycle, takewhile
from operator import itemgetter

from tailrace.factory.contract.times import format_time
from tailrace.factory.edge.chance import Draws, Every, Occurrence
from tailrace.factory.edge.envelopes import Json, Origin
from tailrace.factory.edge.profiles import PROFILES, Node, Profile
from tailrace.factory.edge.states import DEVICES, STATE_TYPES, Rhythm, node, state_of, workload

_EXCURSIONS = ((0, 39, 45), (1, 88, 96), (2, 1055, 1075), (2, 940, 960))  # Reading, low, high.
_EXCURSION_MS = 30_000
_FAULTS = ("disk", "device", "workload", "node")
_SOUNDS = ("impact", "alarm", "scream")
_FIRE_MS, _FIRE_DEGREES = 240_000, 20
_LEAST_SILENCE_MS, _MOST_SILENCE_MS = 75_000, 105_000
_PHASE_STEP_MS = 1_237  # Shares no factor with the intervals, so a fleet's load is even.


class SimulatedFactory:
    def __init__(
        self,
        factory_id: str,
        profile: Profile,
        seed: int = 0,
        *,
        rhythm: Rhythm | None = None,
        phase_ms: int = 0,
        input_module_type: str = "dummy",
        instance_id: str | None = None,
    ) -> None:
        instance_id = instance_id or f"dummy-data-generator-{factory_id}"
        self.origin = Origin(factory_id, profile.environment_type, input_module_type, instance_id)
        self.profile, self.rhythm, self.phase_ms = profile, rhythm or Rhythm(), phase_ms
        self._seed = f"{seed}/{factory_id}"

    def factory_state(self, time_ms: int) -> Json:
        profile, draws = self.profile, Draws(self._seed, "factory_state", time_ms)
        readings = list(map(draws.around, profile.baselines, profile.jitters))
        scores, sound = self._detect(time_ms, draws)
        if excursion := self._during(profile.excursions, time_ms, _EXCURSION_MS):
            reading, low, high = _EXCURSIONS[excursion.number % len(_EXCURSIONS)]
            readings[reading] = draws.between(low, high)
        if fire := self._during(profile.fires, time_ms, _FIRE_MS):
            heat = 1 - abs(2 * (time_ms - fire.start_ms) / _FIRE_MS - 1)
            readings[0] = round(readings[0] + _FIRE_DEGREES * heat, 2)
            if heat > 0.7:
                scores[0], sound = round(heat, 2), "alarm"
        payload = self.rhythm.factory_payload(1, readings, 1, scores, sound)
        return self.origin.envelope("factory_state", profile.nodes[-1].node_id, time_ms, payload)

    def infra_state(self, time_ms: int) -> Json | None:
        """Return None while the message is being held back."""
        if self._is_silent(time_ms):
            return None
        profile, draws = self.profile, Draws(self._seed, "infra_state", time_ms)
        due = self._during(profile.faults, time_ms, self.rhythm.infra_state_ms)
        fault = _FAULTS[due.number % len(_FAULTS)] if due else None
        nodes = [self._node(each, fault, draws) for each in profile.nodes]
        broken = draws.choice(DEVICES[1:]) if fault == "device" else None
        seen_at = format_time(time_ms)
        devices = {
            name: {"available": name != broken, "last_seen_at": None if name == broken else seen_at}
            for name in DEVICES
        }
        cluster = {"cluster_name": self.origin.factory_id, "kubernetes_version": "simulated"}
        workloads = self._workloads(nodes[-1], fault)
        payload = self.rhythm.infra_payload(time_ms, cluster, nodes, workloads, devices)
        return self.origin.envelope("infra_state", "cluster", time_ms, payload)

    def _during(self, event: Every | None, time_ms: int, held_ms: int) -> Occurrence | None:
        return event.during(self._seed, time_ms, held_ms) if event else None

    def _detect(self, time_ms: int, draws: Draws) -> tuple[list[float], str]:
        if draws.share() < self.profile.anomaly_probability:
            return [draws.between(0.55, 0.98) for _ in range(3)], draws.choice(_SOUNDS)
        scores = [0.0, 0.0, 0.0]
        if self._during(self.profile.detections, time_ms, self.rhythm.factory_state_ms):
            for score in {draws.choice(range(3)), draws.choice(range(3))}:
                scores[score] = draws.choice((0.5, 0.6, 0.7, 0.8))
            return scores, draws.choice(_SOUNDS)
        return scores, "none"

    def _is_silent(self, time_ms: int) -> bool:
        if self.profile.silences is None:
            return False
        silence = self.profile.silences.latest(self._seed, time_ms)
        interval_ms = self.rhythm.infra_state_ms
        last_sent_ms = silence.start_ms - (silence.start_ms - self.phase_ms) % interval_ms
        # The silence lasts until the turn after this, and must still end within its bounds.
        most_ms = max(_LEAST_SILENCE_MS, _MOST_SILENCE_MS - interval_ms)
        return 0 < time_ms - last_sent_ms < silence.draws.between(_LEAST_SILENCE_MS, most_ms)

    def _node(self, usual: Node, fault: str | None, draws: Draws) -> Json:
        usages = list(map(draws.around, usual.usages, self.profile.usage_jitters))
        fault = fault if usual is self.profile.nodes[-1] else None
        if fault == "disk":
            usages[2] = draws.between(76, 84)
        is_ready = fault != "node" and usual.node_id not in self.profile.down_nodes
        return node(usual.node_id, usual.role, is_ready, usages if is_ready else [None] * 3)

    def _workloads(self, host: Json, fault: str | None) -> list[Json]:
        is_stranded = host["node_id"] in self.profile.down_nodes
        statuses = ["NodeUnavailable" if is_stranded else "Running"] * len(self.profile.workloads)
        if fault == "workload" and not is_stranded:
            statuses[0] = "CrashLoopBackOff"
        return [
            workload(path, it, [it == "Running"], int(it == "CrashLoopBackOff"), host["node_id"])
            for path, it in zip(self.profile.workloads, statuses, strict=True)
        ]


def fleet(size: int = 3, seed: int = 0) -> list[SimulatedFactory]:
    """Return factory-a, -b and -c, then factory-0004 and so on, with those profiles in turn."""
    return [
        SimulatedFactory(name, profile, seed)
        if number <= len(PROFILES)
        else SimulatedFactory(
            f"factory-{number:04}", profile, seed, phase_ms=number * _PHASE_STEP_MS
        )
        for number, (name, profile) in zip(range(1, size + 1), cycle(PROFILES.items()))
    ]


def timeline(
    factories: Iterable[SimulatedFactory], start_ms: int, end_ms: int | None = None
) -> Iterator[tuple[int, Json]]:
    """Yield each message of [start, end) with its time, in time order. No end means for ever."""
    turns = [_turns(factory, each, start_ms) for factory in factories for each in STATE_TYPES]
    merged = heapq.merge(*turns, key=itemgetter(0))
    for time_ms, factory, source_type in takewhile(
        lambda turn: end_ms is None or turn[0] < end_ms, merged
    ):
        if message := state_of(factory, source_type, time_ms):
            yield time_ms, message


def _turns(
    factory: SimulatedFactory, source_type: str, start_ms: int
) -> Iterator[tuple[int, SimulatedFactory, str]]:
    interval_ms = factory.rhythm.interval_ms(source_type)
    first_ms = start_ms + (factory.phase_ms - start_ms) % interval_ms
    return ((time_ms, factory, source_type) for time_ms in count(first_ms, interval_ms))
