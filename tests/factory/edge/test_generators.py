import json
from collections import Counter
from functools import cache
from itertools import pairwise
from threading import Event

import pytest
from msgspec.structs import replace
from servers.process import wait_until

from tailrace import DataError, UsageError
from tailrace.factory.contract.envelope import read_envelope
from tailrace.factory.edge.generators import SimulatedFactory, fleet, timeline
from tailrace.factory.edge.producer import Producer
from tailrace.factory.edge.profiles import PROFILES, adjusted

START, MINUTE, HOUR = 1_780_912_800_000, 60_000, 3_600_000
SCORES = ("fire_score", "fall_score", "bend_score")


@cache
def history(name, source_type):
    factory = SimulatedFactory(name, PROFILES[name], seed=7)
    messages = timeline([factory], START, START + 6 * HOUR)
    return [(time, it["payload"]) for time, it in messages if it["source_type"] == source_type]


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def recurs(times, least_minutes, most_minutes, slack_ms=3_000):
    low, high = least_minutes * MINUTE - slack_ms, most_minutes * MINUTE + slack_ms
    return len(times) > 3 and all(low <= gap <= high for gap in gaps(times))


def test_message_depends_only_on_seed_factory_and_time():
    whole = list(timeline(fleet(5, seed=1), START, START + 10 * MINUTE))
    cut = START + 123_456
    later = list(timeline(fleet(5, seed=1), cut, START + 10 * MINUTE))
    assert list(timeline(fleet(5, seed=1), START, cut)) + later == whole
    assert list(timeline(fleet(5, seed=2), START, START + 10 * MINUTE)) != whole


def test_every_factory_of_a_fleet_fills_a_bucket_with_valid_messages():
    times, messages = zip(*timeline(fleet(20), START, START + 5 * MINUTE), strict=True)
    assert list(times) == sorted(times)
    assert len({read_envelope(json.dumps(it).encode())["message_id"] for it in messages}) == len(
        times
    )
    counts = Counter(it["factory_id"] for it in messages if it["source_type"] == "factory_state")
    assert list(counts.values()) == [100] * 20
    assert {"factory-a", "factory-b", "factory-c", "factory-0020"} <= counts.keys()


def test_factory_b_takes_its_excursions_in_turn():
    def kind(sensor):
        _, *readings = sensor.values()
        usual = [(21.5, 27.5), (37, 53), (1012, 1015)]
        odd = [(n, it) for n, it in enumerate(readings) if not usual[n][0] <= it <= usual[n][1]]
        ranges = [(0, 39, 45), (1, 88, 96), (2, 1055, 1075), (2, 940, 960)]
        fits = [
            k for k, (n, lo, hi) in enumerate(ranges) for m, it in odd if n == m and lo <= it <= hi
        ]
        assert len(fits) == len(odd) <= 1
        return fits[0] if fits else None

    kinds = [(time, kind(it["sensor"])) for time, it in history("factory-b", "factory_state")]
    starts = [n for n in range(1, len(kinds) - 11) if kinds[n - 1][1] is None is not kinds[n][1]]
    assert recurs([kinds[n][0] for n in starts], 6, 10)
    assert {gap % 4 for gap in gaps(kinds[n][1] for n in starts)} == {1}
    assert all([k for _, k in kinds[n : n + 11]] == [kinds[n][1]] * 10 + [None] for n in starts)


def test_factory_b_raises_one_or_two_scores_with_a_sound():
    results = {time: it["ai_result"] for time, it in history("factory-b", "factory_state")}
    raised = {time: [it[n] for n in SCORES if it[n]] for time, it in results.items()}
    events = [time for time, scores in raised.items() if scores]
    assert recurs(events, 25, 30)
    assert events == [time for time, it in results.items() if it["abnormal_sound"] != "none"]
    assert {len(raised[time]) for time in events} == {1, 2}
    assert {score for time in events for score in raised[time]} == {0.5, 0.6, 0.7, 0.8}


def test_factory_b_holds_infra_state_back():
    times = [time for time, _ in history("factory-b", "infra_state")]
    silences = {start: end - start for start, end in pairwise(times) if end - start != 20_000}
    assert recurs(list(silences), 12, 18, slack_ms=20_000)
    assert all(75_000 <= silence <= 105_000 for silence in silences.values())


def test_factory_b_takes_its_faults_in_turn():
    factory, faults = SimulatedFactory("b", replace(PROFILES["factory-b"], silences=None)), {}
    for time in range(START, START + 2 * HOUR, 20_000):
        payload = factory.infra_state(time)["payload"]
        signs = [
            any(76 <= (node["disk_usage_percent"] or 0) <= 84 for node in payload["nodes"]),
            not all(payload["devices"][name]["available"] for name in ("camera", "microphone")),
            any(it["status"] == "CrashLoopBackOff" for it in payload["workloads"]),
            payload["node_summary"]["not_ready"] == 1,
        ]
        if any(signs):
            faults[time] = signs.index(True)
    assert recurs(list(faults), 5, 8, slack_ms=20_000)
    assert {gap % 4 for gap in gaps(faults.values())} == {1}


def test_factory_c_has_anomalies_in_six_percent_of_messages():
    results = [it["ai_result"] for _, it in history("factory-c", "factory_state")]
    anomalies = [it for it in results if it["abnormal_sound"] != "none"]
    assert len(anomalies) / len(results) == pytest.approx(0.06, abs=0.01)
    assert all(0.55 <= it[name] <= 0.98 for it in anomalies for name in SCORES)


def test_factory_a_is_hot_when_it_sees_fire():
    states = [it for _, it in history("factory-a", "factory_state")]
    burning = [it["sensor"] for it in states if it["ai_result"]["fire_score"] >= 0.95]
    assert burning and all(it["temperature_celsius_avg"] > 38 for it in burning)


def test_settings_adjust_a_profile(settings):
    values = settings(
        DUMMY_TEMPERATURE_BASELINE=-5,
        DUMMY_TEMPERATURE_JITTER=0,
        DUMMY_ANOMALY_PROBABILITY=1,
        DUMMY_SCENARIO="node_down",
    )
    factory = SimulatedFactory("c", adjusted(PROFILES["factory-c"], values))
    state, infra = factory.factory_state(START)["payload"], factory.infra_state(START)["payload"]
    assert state["sensor"]["temperature_celsius_avg"] == -5
    assert state["ai_result"]["fire_score"] >= 0.55
    assert [node["ready"] for node in infra["nodes"]] == [True, False]
    assert [it["status"] for it in infra["workloads"]] == ["NodeUnavailable"] * 2
    with pytest.raises(UsageError, match="The nodes are master, worker1"):
        wrong = settings(DUMMY_SCENARIO="node_down", DUMMY_SCENARIO_DOWN_NODES="nobody")
        adjusted(PROFILES["factory-b"], wrong)


def test_publish_sequence_survives_a_restart():
    beats = [fleet(1)[0].infra_state(START + n * 20_000)["payload"]["heartbeat"] for n in (0, 1)]
    assert gaps(beat["publish_sequence"] for beat in beats) == [1]


def test_lost_message_is_logged_and_the_loop_goes_on(caplog):
    class Clock(Event):
        now_ms = START

        def wait(self, _):
            super().wait(0.001)

    stop, written = Clock(), []

    def write(message):
        if message["source_type"] == "factory_state":
            written.append(message["source_timestamp"])
            stop.now_ms += 3_000
            if len(written) == 3:
                stop.set()
            raise DataError("No room.")

    Producer(fleet(1)[0], write).run(stop, clock=lambda: stop.now_ms)
    assert written == [f"2026-06-08T10:00:0{second}Z" for second in (0, 3, 6)]
    assert "(3 lost so far): No room." in caplog.text


def test_command_prints_without_writing(edge, outbox):
    output, _ = edge("simulate", "--once", "--print", FACTORY_ID="factory-c").communicate()
    messages = [json.loads(line) for line in output.splitlines()]
    assert [(it["source_type"], it["environment_type"]) for it in messages] == [
        ("factory_state", "vm-windows"),
        ("infra_state", "vm-windows"),
    ]
    assert list(outbox.waiting()) == []


def test_command_writes_past_hours(edge, outbox):
    assert edge("simulate", "--profile", "factory-a", "--hours", "0.05").wait() == 0
    assert len(list(outbox.waiting())) == 60 + 9


def test_command_loops_until_sigterm(edge, outbox):
    process = edge("simulate", FACTORY_STATE_INTERVAL_SECONDS=0.02)
    wait_until(lambda: len(list(outbox.waiting())) > 5)
    process.terminate()
    assert process.wait(20) == 0
    assert list(outbox.root.glob("tmp/*")) == []
