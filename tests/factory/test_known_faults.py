"""Scenarios that Aegis-Pi gets wrong."""

import pytest
from factory.plant import at, infra, message, ms, reading, steady


def counts(plant):
    return [item["quality"]["source_count"] for item in plant.graph()]


def test_a_backlog_heals_its_buckets_and_adds_no_risk_points(plant):
    backlog = dict(enumerate(it for _, it in steady(300, 900)))
    fire = next(n for n, it in backlog.items() if it["source_timestamp"] == at(402))
    backlog[fire] = reading(402, celsius=45, fire=0.99)
    plant.play(steady(0, 300))
    plant.wait_until(961)
    before = plant.graph()
    assert counts(plant) == [100, 0, 0]
    assert (before[1]["sensor"], before[1]["risk"]["score"]["last"]) == ({}, 49)
    assert len(plant.send(*backlog.values()).accepted) == 230
    plant.wait_until(1215)
    after = plant.graph()
    assert counts(plant) == [100, 100, 100, 0]
    assert after[1]["ai_detection"]["max_score"] == 0.99
    assert after[1]["sensor"]["temperature_celsius"]["max"] == 45
    assert [it["risk"] for it in after[:3]] == [it["risk"] for it in before]
    assert after[3]["risk"]["score"]["count"] == 5  # The refreshes.


def test_a_steady_delay_loses_no_sample(plant):
    plant.play(steady(0, 330), delay=6)
    assert plant.graph()[0]["sensor"]["temperature_celsius"]["count"] == 100


def test_thirty_lost_seconds_make_a_bucket_partial(plant):
    plant.play(it for it in steady(0, 330) if not 60 <= it[0] < 90)
    quality = plant.graph()[0]["quality"]
    assert (quality["source_count"], quality["is_partial"]) == (90, True)


def test_repeats_do_not_make_up_for_losses(plant, caplog):
    plant.play((second, reading(second)) for second in range(0, 330, 6) for _ in range(2))
    quality = plant.graph()[0]["quality"]
    assert (quality["source_count"], quality["collection_rate"]) == (50, 0.5)
    assert plant.graph()[0]["risk"]["score"]["count"] == 50 + 4
    assert caplog.records == []


def test_null_readings_are_no_measurements(plant):
    nulls = {second: reading(second, pressure=None) for second in range(3, 300, 30)}
    plant.play((second, nulls.get(second, it)) for second, it in steady(0, 330))
    [item] = plant.graph()
    pressure = item["sensor"]["pressure_hpa"]
    assert (pressure["count"], pressure["min"], pressure["mean"]) == (90, 1008.4, 1008.4)
    assert item["risk"]["score"]["min"] == 100


def test_a_fire_in_a_buckets_first_second_counts(plant):
    plant.play([(0.2, reading(0, fire=0.99)), *steady(3, 330)])
    assert (counts(plant), plant.graph()[0]["ai_detection"]["max_score"]) == ([100], 0.99)


@pytest.mark.parametrize(("fire", "score"), [(0.99, 49), (0, 100)])
def test_an_older_message_leaves_latest_alone(plant, fire, score):
    plant.send(infra(0), reading(0, fire=fire))
    before = plant.latest()
    plant.send(reading(-3), infra(-3600, ready=False))
    assert (plant.latest(), before["risk"]["score"]) == (before, score)
    assert len(plant.objects("processed/north/risk_score/")) == 2


def test_two_messages_in_one_millisecond_both_count(plant):
    plant.send(reading(0, fire=0.99, node="a"), reading(0, node="b"))
    assert len(plant.history()) == len(plant.objects("processed/north/state_snapshot/")) == 2
    plant.wait_until(315)
    fire = plant.graph()[0]["ai_detection"]["by_type"]["fire_score"]
    assert (fire["count"], fire["max"]) == (2, 0.99)


@pytest.mark.parametrize("hours", [3, 47, 100])
def test_a_rerun_never_makes_a_bucket_poorer(plant, hours):
    plant.play(steady(0, 330))
    [before] = plant.graph()
    plant.clock.now_ms = ms(hours * 3600)
    plant.pipeline.aggregator.handle({"factories": ["north"], "bucket_start": at(0)}, plant.clock())
    [kept] = plant.objects("processed_agg/").values()
    for name in "sensor", "risk", "infra", "ai_detection", "quality":
        assert plant.graph()[0][name] == kept[name] == before[name]


def test_a_message_from_the_future_cannot_hide_a_silence(plant):
    plant.send(infra(0), reading(0))
    assert "86400 s ahead" in plant.send(infra(86_400)).refused[0].reason
    plant.wait_until(3600)
    latest = plant.latest()
    assert latest["pipeline_status"] == {
        "status": "critical",
        "latest_infra_state_age_seconds": 3600,
    }
    assert latest["risk"]["score"] == 0


def test_silent_sensors_are_a_danger_though_infra_is_alive(plant):
    plant.play([(0, infra(0)), (0, reading(0)), *((it, infra(it)) for it in range(20, 3601, 20))])
    risk = plant.latest()["risk"]
    assert (risk["score"], risk["gates"][0]["name"]) == (49, "sensor_data_lost")
    assert ("danger", "sensor_data_lost") in {(it.severity, it.reason) for it in plant.alerts}


@pytest.mark.parametrize(
    "sensor", [None, {"sample_count": None}, {"temperature_celsius_avg": float("nan")}]
)
def test_nulls_and_nan_do_not_cost_the_fire(plant, sensor):
    plant.send(
        message(
            "infra_state", 0, {"nodes": None, "workloads": [{"ready": True, "restart_count": None}]}
        ),
        message("factory_state", 0, {"sensor": sensor, "ai_result": {"fire_score": 0.99}}),
    )
    latest = plant.latest()
    assert (latest["risk"]["score"], latest["factory_state"]["temperature_celsius"]) == (49, 0)
    assert latest["infra_state"]["workloads"][0]["restart_count"] is None


def test_text_is_not_taken_for_a_value(plant):
    plant.send(infra(0), reading(0, celsius="hot", fire=0.65, sound=None))
    latest = plant.latest()
    assert latest["factory_state"]["missing_readings"] == ["temperature_celsius"]
    assert (latest["factory_state"]["abnormal_sound"], latest["risk"]["gates"]) == ("none", [])
    plant.send(infra(1, ready="false"))
    assert plant.latest()["infra_state"]["nodes_ready"] == 0


def test_a_time_with_an_offset_is_filed_and_ordered_in_utc(plant):
    seoul = reading(4, celsius=1, source_timestamp="2026-06-08T19:00:04+09:00")
    plant.play([(4, seoul), (7, reading(7, celsius=2))])
    plant.wait_until(315)
    assert len(plant.objects("processed/north/factory_state/yyyy=2026/mm=06/dd=08/hh=10/")) == 2
    assert plant.graph()[0]["sensor"]["temperature_celsius"]["last"] == 2


@pytest.mark.parametrize(
    "wrong",
    [{"source_timestamp": "yesterday"}, *({"factory_id": it} for it in ("../x/y", None, ""))],
)
def test_an_invalid_message_is_kept_with_its_reason_and_changes_nothing_else(plant, wrong):
    plant.send(reading(0) | wrong)
    plant.wait_until(315)
    [refusal] = plant.reader.refused(plant.clock())
    assert next(iter(wrong)) in refusal["reason"]
    assert '"temperature_celsius_avg": 24.0' in refusal["message"]
    assert (plant.reader.factory_ids(), len(plant.objects())) == ([], 1)
