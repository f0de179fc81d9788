"""Which readings count: no data never improves the score, and the worst node decides."""

import json
import random

import pytest
from factory.plant import Plant, at, empty, infra, ms, reading, steady

from tailrace.factory.contract.times import parse_time
from tailrace.factory.stores.interfaces import Item


def risk(plant):
    found = plant.latest()["risk"]
    return found["score"], [gate["name"] for gate in found["gates"]]


def play(plant, start, end, *makers):
    """Send a message of each maker every 10 s, beside a healthy heartbeat."""
    for second in range(start, end, 10):
        plant.wait_until(second)
        plant.send(infra(second), *(make(second) for make in makers))


@pytest.mark.parametrize("first", [reading(0), empty(0)], ids=["died", "never worked"])
def test_a_sensor_that_sends_only_empty_messages_goes_stale_and_is_then_lost(plant, first):
    plant.send(infra(0), first)
    play(plant, 10, 80, empty)
    assert risk(plant) == (84, ["sensor_data_stale"])
    play(plant, 80, 140, empty)
    assert risk(plant) == (49, ["sensor_data_lost"])


@pytest.mark.parametrize(
    ("first", "dead", "expected"),
    [
        ({}, "sensor", (49, ["sensor_data_lost"])),
        ({}, "ai_result", (84, ["ai_data_stale"])),
        ({"dead": ["ai_result"]}, "ai_result", (100, [])),
    ],
)
def test_each_group_has_its_own_age(plant, first, dead, expected):
    plant.send(reading(0, **first))
    play(plant, 10, 140, lambda second: reading(second, dead=[dead]))
    assert risk(plant) == expected


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"fire": 0.99}, {"fire": None}),
        ({"fall": 0.85}, {"fall": None}),
        ({"celsius": 40}, {"celsius": None}),
        ({"pressure": 900}, {"pressure": "broken"}),
        ({"fire": 0.65, "sound": "scream"}, {"dead": ["ai_result"]}),
        ({"fire": 0.99}, {"dead": ["sensor", "ai_result"]}),
    ],
)
def test_a_missing_reading_never_improves_the_score(plant, first, then):
    plant.send(infra(0), reading(0, **first))
    before, _ = risk(plant)
    plant.restart()
    play(plant, 10, 200, lambda second: reading(second, **then))
    assert max(it["risk"]["score"] for it in plant.history()[1:]) == before < 100
    play(plant, 200, 210, reading)
    assert risk(plant) == (100, [])


def test_a_sound_counts_while_the_camera_is_dead(plant):
    plant.send(infra(0), reading(0, sound="scream", dead=["ai_result"]))
    assert risk(plant) == (99.25, [])


@pytest.mark.parametrize("nodes", ["ab", "ba"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_worst_node_counts_for_each_cause(stores, clock, nodes, order):
    plant = Plant(stores, clock)
    sent = reading(0, celsius=90, fire=1, node=nodes[0]), reading(0, pressure=960, node=nodes[1])
    for each in infra(0), *sent[::order]:
        plant.send(each)
    assert risk(plant) == (49, ["temperature_extreme", "ai_score_critical"])
    assert plant.latest()["risk"]["base_score"] == 70


def test_a_silent_node_is_left_out_after_two_minutes(plant):
    plant.send(reading(0, celsius=40, node="old"))
    play(plant, 0, 130, reading)
    assert risk(plant) == (84, ["temperature_critical"])
    play(plant, 130, 140, reading)
    assert risk(plant) == (100, [])


@pytest.mark.parametrize("danger", [{"fire": 0.99}, {"celsius": 200}, {"celsius": -40}])
def test_a_silent_node_in_danger_stays_until_it_reports_again(plant, danger):
    last_words = reading(0, node="old", **danger)
    plant.send(last_words)
    play(plant, 0, 300, reading, lambda second: empty(second, node="old"))
    assert risk(plant)[0] == 49
    plant.send(reading(3, node="old"), last_words)
    assert risk(plant) == (100, [])


def test_many_nodes_neither_fill_latest_nor_hide_the_worst(plant):
    plant.send(infra(0), reading(-1, fire=0.99, node="fire"), reading(-1, celsius=40, node="warm"))
    plant.send(*(reading(0, node=f"n{number}") for number in range(300)))
    assert risk(plant) == (49, ["temperature_critical", "ai_score_critical"])
    assert len(plant.latest()["held"]["nodes"]) == 64


def test_a_backlog_of_one_node_adds_no_risk_points(plant):
    plant.send(infra(0), reading(0), *(reading(it, node="late") for it in range(-110, -70, 3)))
    plant.wait_until(315)
    assert plant.graph()[-1]["risk"]["score"]["count"] == 1 + 4  # With the refreshes.


@pytest.mark.parametrize("node", ["pi", "other"])
@pytest.mark.parametrize("again_at", [20, 295])
def test_a_reading_dated_ahead_hides_no_later_one_even_if_it_is_repeated(plant, node, again_at):
    plant.send(infra(0), ahead := reading(290, node=node))
    plant.play([(10, reading(10, celsius=40))])
    assert plant.latest()["factory_state"]["temperature_celsius"] == 40
    plant.restart()
    plant.wait_until(again_at)
    before = plant.latest()
    plant.send(ahead)
    assert plant.latest() == before
    assert "temperature_critical" in risk(plant)[1]


def test_a_heartbeat_dated_ahead_hides_no_later_one(plant):
    plant.send(infra(290), reading(0))
    plant.play([(10, infra(10, ready=False)), (15, infra(290))])
    assert risk(plant) == (0, ["nodes_all_not_ready"])


def test_a_reading_dated_ahead_ages_from_its_arrival(plant):
    plant.send(reading(290))
    play(plant, 0, 140)
    assert risk(plant) == (49, ["sensor_data_lost"])


def test_what_is_remembered_of_messages_dated_ahead_is_forgotten_in_time(plant):
    plant.send(infra(20), reading(20))
    plant.play(steady(30, 33))
    assert "early" not in plant.latest()


@pytest.mark.parametrize(
    ("message_id", "successor"), [(reading(0)["message_id"], "pi"), ("17", "other")]
)
def test_a_fire_that_the_first_release_stored_is_held(stores, clock, message_id, successor):
    state = {"temperature_celsius": 24.0, "sample_count": 3, "fire_score": 0.99}
    state |= {"pressure_hpa": 1000.0, "ai_sample_count": 3}
    state |= {"message_id": message_id, "source_timestamp": at(0)}
    latest = {"factory_id": "north", "updated_at": at(0.001), "factory_state": state}
    stores.table.swap(Item("FACTORY#north", "LATEST", json.dumps(latest).encode()))
    clock.now_ms = ms(100)
    (plant := Plant(stores, clock)).send(infra(100), empty(100))
    assert risk(plant) == (49, ["ai_score_critical", "sensor_data_stale"])
    assert [it.reason for it in plant.alerts] == ["sensor_data_stale"]
    plant.send(reading(99, node=successor))
    assert risk(plant) == (100, [])


@pytest.mark.parametrize(
    ("dead", "expected"),
    [(["sensor"], (100, 0, False, True)), (["sensor", "ai_result"], (0, 0, True, True))],
)
def test_a_bucket_of_a_dead_sensor_is_not_complete(plant, dead, expected):
    plant.clock.now_ms = ms(300)
    plant.send(*(reading(second, dead=dead) for second in range(0, 300, 3)))
    plant.wait_until(330)
    quality = plant.graph()[0]["quality"]
    names = "source_count", "sensor_count", "is_empty", "is_partial"
    assert tuple(quality[name] for name in names) == expected


@pytest.mark.parametrize("seed", range(60))
def test_no_order_of_arrival_hides_a_fire(plant, seed):
    """Three nodes, with gaps, dead sensors, repeats and restarts, delivered in any order."""
    rng, sent, last_scores = random.Random(seed), [], {}
    kind, span = rng.choice(["fire", "fall"]), rng.choice([30, 200, 1800])
    for node in "abc":
        for second in sorted(rng.sample(range(-span, 0, 3), 6)):
            score = rng.choice([0, 0, 0, 0, None, None, 0.99])
            dead = rng.choice([[], [], ["sensor"]])
            sent.append((score, reading(second, node=node, dead=dead, **{kind: score})))
            last_scores[node] = last_scores.get(node) if score is None else score
    arrivals = [it for _, it in sent + rng.choices(sent, k=6)] + [reading(290, node="d"), infra(0)]
    rng.shuffle(arrivals)
    while arrivals:
        plant.clock.now_ms += rng.randrange(500)
        plant.send(*(arrivals.pop() for _ in range(min(rng.randint(1, 4), len(arrivals)))))
        if rng.random() < 0.3:
            plant.restart()
    assert ("ai_score_critical" in risk(plant)[1]) == any(last_scores.values())
    told = [it for it in plant.reader.alerts() if it["reason"].startswith("ai_score")]
    fires = [it for score, it in sent if score]
    assert {it["reason"] for it in told} == {f"ai_score_critical_{kind}" for _ in fires}
    assert len(told) <= len(fires)
    told_ms = [parse_time(it["source_timestamp"] or it["raised_at"]) for it in told]
    for fire in fires:  # Fires with less than a minute between them may be told as one.
        fire_ms = parse_time(fire["source_timestamp"])
        assert min(abs(fire_ms - it) for it in told_ms) <= 60_000 * len(fires)
