import json
import random
from importlib.resources import files

import pytest
from factory.plant import START_MS, at, encoded, message, ms

import tailrace
from tailrace.factory.contract.messages import read_message
from tailrace.factory.contract.times import parse_time
from tailrace.factory.graph.observations import RiskPoint, observe
from tailrace.factory.graph.rollup import Bucket, roll_up

BUCKET = Bucket("north", START_MS)
DAY = 86_400


def observed(sent):
    found = read_message(*encoded(sent))
    return observe(sent["factory_id"], found.source_ms, sent["message_id"], found.state)


def observation(source_type, second, payload, **sender):
    return observed(message(source_type, second, payload, **sender))


def heat(second, celsius, **sender):
    payload = {"sensor": {"temperature_celsius_avg": celsius}}
    return observation("factory_state", second, payload, **sender)


def scores(second, **ai_result):
    return observation("factory_state", second, {"ai_result": ai_result})


def cluster(second, *nodes):
    names = ("node_id", "cpu_usage_percent", "role")
    payload = {"nodes": [dict(zip(names, node, strict=False)) for node in nodes]}
    return observation("infra_state", second, payload)


def graph(*observations, **settings):
    return roll_up([BUCKET], observations, **settings)[BUCKET]


@pytest.mark.parametrize("seed", [None, 1, 2], ids=["as sent", "shuffled", "shuffled again"])
def test_the_reference_messages_give_the_reference_graph(shared, seed):
    folder = shared / "factory" / "clean-15min"
    messages = list(map(json.loads, (folder / "messages.jsonl").read_text().splitlines()))
    if seed:
        rng = random.Random(seed)
        messages += rng.choices(messages, k=100 * (seed - 1))
        rng.shuffle(messages)
    expected = json.loads((folder / "expected-graph.json").read_text())
    buckets = [Bucket(item["factory_id"], parse_time(item["bucket_start"])) for item in expected]
    found = roll_up(buckets, filter(None, map(observed, messages))).values()
    assert [{key: item[key] for key in expected[0]} for item in found] == expected
    assert [item["quality"]["source_count"] for item in found] == [100, 100, 100]


def test_an_empty_bucket_has_every_section():
    assert graph() == {
        "factory_id": "north",
        "bucket_start": "2026-06-08T10:00:00Z",
        "bucket_end": "2026-06-08T10:04:59.999Z",
        "sensor": {},
        "risk": {},
        "infra": {},
        "ai_detection": {
            "threshold": 0.7,
            "max_score": None,
            "max_score_type": None,
            "max_score_at": None,
            "above_threshold_count": 0,
            "by_type": {},
        },
        "quality": {
            "source_count": 0,
            "sensor_count": 0,
            "expected_count": 100,
            "collection_rate": 0,
            "missing_count": 100,
            "is_empty": True,
            "is_partial": True,
        },
    }


def test_a_summary_goes_by_time_and_leaves_out_missing_readings():
    assert graph(heat(9, 0), heat(6, 1), heat(12, None), heat(3, 0))["sensor"] == {
        "temperature_celsius": {
            "unit": "celsius",
            "count": 3,
            "min": 0,
            "min_at": at(3),
            "max": 1,
            "max_at": at(6),
            "mean": 0.3333,
            "first": 0,
            "first_at": at(3),
            "last": 0,
            "last_at": at(9),
        }
    }


def test_a_bucket_holds_its_own_factory_from_its_first_ms_to_its_last():
    others = heat(-0.001, 9), heat(300, 9), heat(5, 9, factory="south")
    summary = graph(heat(0, 1), heat(299.999, 2), *others)["sensor"]["temperature_celsius"]
    assert (summary["count"], summary["max"], summary["last_at"]) == (2, 2, at(299.999))


def test_two_nodes_in_one_second_both_count_in_either_order():
    first, second = heat(3, 20, node="a"), heat(3, 45, node="b")
    item = graph(first, second)
    assert item["sensor"]["temperature_celsius"]["count"] == 2
    assert item["quality"]["source_count"] == 1
    assert graph(second, first) == item


def test_repeats_and_other_messages_do_not_make_up_for_lost_ones(caplog):
    half = [heat(second, 20) for second in range(0, 300, 6)]
    item = graph(*half, *half, cluster(1, ("a", 5)), RiskPoint("north", ms(2), "refresh", 90))
    assert item["sensor"]["temperature_celsius"]["count"] == 50
    assert list(item["quality"].values()) == [50, 100, 0.5, 50, False, True, 50]
    assert caplog.records == []


def test_an_image_is_no_observation():
    assert observation("image_snapshot", 0, {}) is None


def test_risk_counts_once_per_calculation_while_the_sensors_are_silent():
    points = [(1.25, "a", 100), (1.25, "a", 100), (1.25, "b", 70), (60, "c", 49)]
    item = graph(*(RiskPoint("north", ms(second), *rest) for second, *rest in points))
    score = item["risk"]["score"]
    assert (score["unit"], score["count"], score["mean"]) == ("score", 3, 73)
    assert score["first_at"] == "2026-06-08T10:00:01.250Z"
    assert item["quality"]["is_empty"]


def test_an_infra_message_is_one_point_over_the_nodes_that_have_a_value():
    infra = graph(
        cluster(0, ("a", 10), (None, 20), ("c", None)),
        cluster(20, ("a", 45)),
        cluster(40, ("a", None)),
        cluster(60),
    )["infra"]
    cpu = infra["cpu_usage_percent"]
    assert (cpu["count"], cpu["min"], cpu["mean"]) == (2, 15, 30)
    assert list(infra) == ["cpu_usage_percent", "nodes"]
    assert [node["node_id"] for node in infra["nodes"]] == ["a"]


def test_equal_means_tie_however_their_sums_round():
    states = cluster(0, ("a", 0.15), ("b", 0.15)), cluster(20, ("a", 0.1), ("b", 0.2))
    cpu = graph(*states)["infra"]["cpu_usage_percent"]
    assert cpu["min_at"] == cpu["max_at"] == at(0)


def test_nodes_are_sorted_and_keep_the_role_they_first_had():
    nodes = graph(
        cluster(20, ("b", 1, "standby"), ("a", 1, "standby")),
        cluster(0, ("b", None, "master"), ("a", 1, "")),
    )["infra"]["nodes"]
    assert [list(node) for node in nodes] == [
        ["node_id", "cpu_usage_percent"],
        ["node_id", "role", "cpu_usage_percent"],
    ]
    assert (nodes[1]["node_id"], nodes[1]["role"]) == ("b", "master")


def test_nodes_without_values_leave_the_section_empty():
    assert graph(cluster(0, ("a", None, "master")))["infra"] == {}


def test_a_score_at_the_threshold_is_above_it():
    observations = scores(0, fall_score=0.6999), scores(3, fall_score=0.7), scores(6, fall_score=0)
    assert graph(*observations)["ai_detection"]["by_type"] == {
        "fall_score": {
            "count": 3,
            "min": 0,
            "max": 0.7,
            "max_at": at(3),
            "mean": 0.4666,
            "last": 0,
            "last_at": at(6),
            "threshold": 0.7,
            "above_threshold_count": 1,
            "above_threshold_ratio": 0.3333,
            "first_above_threshold_at": at(3),
        }
    }


@pytest.mark.parametrize(
    ("fire", "fall", "winner", "second"),
    [(0.9, 0.9, "fire_score", 6), (0.8, 0.9, "fall_score", 3), (0.8, 0.8, "bend_score", 0)],
)
def test_a_tied_maximum_goes_to_fire_then_fall_then_bend(fire, fall, winner, second):
    observations = scores(0, bend_score=0.9), scores(3, fall_score=fall), scores(6, fire_score=fire)
    found = graph(*observations)["ai_detection"]
    assert (found["max_score_type"], found["max_score_at"]) == (winner, at(second))
    assert (found["max_score"], found["above_threshold_count"]) == (0.9, 3)


def test_settings_override_the_scripts_defaults():
    settings = {"bucket_minutes": 10, "ai_threshold": 0.5, "sample_interval_ms": 7000}
    item = graph(scores(599, fire_score=0.5), **settings)
    assert item["bucket_end"] == "2026-06-08T10:09:59.999Z"
    assert item["quality"]["expected_count"] == 86
    assert item["ai_detection"]["threshold"] == 0.5
    assert item["ai_detection"]["above_threshold_count"] == 1


def test_buckets_days_apart_are_all_written():
    days = [0, 2, 40_000]
    buckets = [Bucket("north", START_MS + day * DAY * 1000) for day in days]
    found = roll_up(buckets, [scores(day * DAY, fire_score=1) for day in days])
    assert [item["ai_detection"]["max_score"] for item in found.values()] == [1, 1, 1]


def test_a_start_that_is_not_a_buckets_is_refused():
    with pytest.raises(ValueError, match="No bucket starts at 2026-06-08T10:00:01Z"):
        roll_up([Bucket("north", START_MS + 1000)], [])


def test_the_script_itself_takes_a_backlog_in_any_order_and_repeated():
    rows = [
        {"factory_id": "north", "time_ms": START_MS + hour * 3_600_000, "id": str(hour)}
        | {"fire_score": 0.9}
        for hour in range(72)
    ]
    with tailrace.connect(bounded=True) as db:
        db.execute(files("tailrace.factory.graph").joinpath("rollup.sql").read_text())
        counts = db.subscribe("SELECT above_threshold_count AS n FROM ai_detection EMIT CHANGES;")
        db.insert("factory_states", random.Random(1).sample(rows * 2, 144))
        db.finish()
    assert counts.poll() == [{"N": 1}] * 72
