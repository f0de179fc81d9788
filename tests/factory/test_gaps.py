"""Dead sensors and wrong clocks: a factory is never shown as safe because its data is missing."""

import random
from functools import partial

import pytest
from factory.plant import Plant, empty, infra, ms, reading

from tailrace.factory.dashboard.views import Views
from tailrace.factory.settings import RiskSettings


def play(plant, start, end, *makers, step=10):
    for second in range(start, end, step):
        plant.wait_until(second)
        plant.send(infra(second), *(make(second) for make in makers))


def row(plant):
    views = Views(plant.stores, plant.pipeline.settings)
    return views.row(views.latest("north"), plant.clock())


def level(plant):
    return plant.latest()["risk"]["level"]


def told(plant):
    return {it.reason: it.value for it in plant.alerts if it.scope != "past"}


def dated(error, **values):
    return lambda second: reading(second + error, node="w2", **values)


HOT = [({"celsius": 55}, "temperature_celsius"), ({"fire": 0.94}, "fire_score")]


@pytest.mark.parametrize(("last", "name"), HOT)
def test_a_node_whose_sensor_dies_keeps_its_warning(plant, last, name):
    plant.send(infra(0), reading(0, node="w2", **last))
    play(plant, 0, 200, reading, partial(empty, node="w2"))
    play(plant, 200, 400, reading)
    assert {it["risk"]["level"] for it in plant.history() if "risk" in it} == {"warning"}
    assert (row(plant).unknown_readings, told(plant)["readings_missing"]) == ([name], f"w2: {name}")
    plant.send(reading(390, node="w2"))
    assert (row(plant).level, row(plant).unknown_readings) == ("safe", [])
    assert all(it.get("ended_at") for it in plant.latest()["alerts"])


@pytest.mark.parametrize(("last", "name"), HOT)
def test_a_node_that_falls_silent_with_a_warning_leaves_no_score(plant, last, name):
    plant.send(infra(0), reading(0, node="w2", **last))
    play(plant, 0, 200, reading)
    assert (row(plant).level, told(plant)["readings_missing"]) == (None, f"w2: {name}")


def test_a_failover_from_a_harmless_node_is_safe(plant):
    plant.send(infra(0), reading(0, node="w2"))
    play(plant, 0, 200, reading, partial(empty, node="w2"))
    assert (row(plant).score, plant.alerts) == (100, [])


@pytest.mark.parametrize("last", [{"fire": 0.99}, {"celsius": 55}])
def test_a_node_that_never_comes_back_can_be_cleared(stores, clock, last):
    plant, last_words = Plant(stores, clock), reading(0, node="w2", **last)
    plant.send(infra(0), last_words)
    play(plant, 0, 200, reading, step=40)
    assert plant.pipeline.clear_node("north", "other", clock()).latest == {}
    assert row(plant).level != "safe"
    assert plant.pipeline.clear_node("north", "w2", clock()).latest
    assert all(it.get("ended_at") for it in plant.latest()["alerts"])
    count = len(plant.alerts)
    plant.send(last_words)
    assert (row(plant).score, len(plant.alerts)) == (100, count)
    play(plant, 200, 210, dated(0, **last))
    assert row(plant).level in ("warning", "danger")


def test_the_function_clears_a_node_and_that_leaves_no_safe_factory_without_readings(plant):
    plant.send(infra(0), reading(0, fire=0.99))
    event = {"action": "clear_node", "factory_id": "north", "node_id": "pi"}
    answers = [plant.pipeline.processor.handle(event, ms(1))[0] for _ in range(2)]
    assert (answers, level(plant)) == ([{"status": "ok"}, {"status": "missing"}], "warning")


@pytest.mark.parametrize("error", [360, 86_400, -150, -86_400])
@pytest.mark.parametrize(
    ("values", "expected", "reason"),
    [
        ({"fire": 0.99}, "danger", "ai_score_critical_fire"),
        ({"fire": 0.94}, "warning", "ai_score_warning_fire"),
        ({"celsius": 55}, "warning", "temperature_weighted_penalty"),
        ({}, "warning", "node_clock_wrong"),
    ],
)
def test_a_node_with_a_wrong_clock_is_live_and_is_named(plant, error, values, expected, reason):
    plant.send(infra(0), reading(0), reading(0, node="w2"))
    play(plant, 3, 30, reading, dated(error, **values), step=3)
    words = f"w2 is {abs(error)} s {'ahead' if error > 0 else 'behind'}"
    assert (level(plant), told(plant)["node_clock_wrong"]) == (expected, words)
    assert reason in told(plant)
    assert len([it for it in plant.alerts if it.scope == "past"]) <= 1
    play(plant, 30, 36, reading, dated(0), step=3)
    assert row(plant).score == 100


def test_a_wrong_clock_is_found_on_any_store_and_its_messages_stay_refused(stores, clock):
    for second in range(0, 21, 3):
        clock.now_ms, plant = ms(second), Plant(stores, clock)
        ahead, behind = reading(second + 360, fire=0.99, node="a"), reading(second - 150, node="b")
        changes = plant.send(infra(second), ahead, behind)
        assert (len(changes.accepted), len(changes.refused)) == (2, 1)
    gates = {it["name"]: it["value"] for it in plant.latest()["risk"]["gates"]}
    clocks = "a is 360 s ahead; b is 150 s behind"
    assert gates == {"ai_score_critical": 0.99, "node_clock_wrong": clocks}
    assert not [key for key in plant.objects() if ":a:" in key]


def test_a_message_that_is_refused_again_and_again_changes_nothing(plant):
    for second in range(0, 40, 3):
        plant.wait_until(second)
        plant.send(reading(400, fire=0.99))
    assert plant.reader.latest("north") is None


@pytest.mark.parametrize("seed", range(8))
def test_a_backlog_that_catches_up_is_not_taken_for_a_wrong_clock(plant, seed):
    rng = random.Random(seed)
    speed = rng.choice([2, 3, 30])
    for second in range(0, 90, 3):
        plant.wait_until(second / speed + rng.random() / 20)
        plant.send(infra(second / speed), reading(second - 1800, fire=0.99))
    assert "node_clock_wrong" not in told(plant)
    assert [it.scope for it in plant.alerts if "fire" in it.reason] == ["past"]


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ({"celsius": None}, ["temperature_celsius"]),
        ({"celsius": 1e200}, ["temperature_celsius"]),
        ({"fire": None}, ["fire_score"]),
        ({"dead": ["ai_result"]}, ["fire_score", "fall_score", "bend_score"]),
    ],
)
def test_a_reading_that_never_worked_is_unknown(plant, values, names):
    play(plant, 0, 10, partial(reading, **values))
    assert (row(plant).level, row(plant).unknown_readings, plant.alerts) == (None, names, [])
    play(plant, 10, 140, partial(reading, **values))
    assert row(plant).level != "safe"
    assert told(plant) == {"readings_missing": ", ".join(names)}
    plant.restart(risk=RiskSettings(absent_readings=tuple(names)))
    play(plant, 140, 150, partial(reading, **values))
    assert row(plant).score == 100


def test_a_factory_that_sends_no_ai_group_has_no_camera(plant):
    def without_ai(second):
        del (sent := reading(second))["payload"]["ai_result"]
        return sent

    play(plant, 0, 200, without_ai)
    assert (row(plant).score, plant.alerts) == (100, [])


@pytest.mark.parametrize("first", [24, None])
def test_a_dead_thermometer_is_a_warning(plant, first):
    plant.send(reading(0, celsius=first))
    play(plant, 0, 140, partial(reading, celsius=None))
    assert (level(plant), told(plant)) == ("warning", {"readings_missing": "temperature_celsius"})


def test_a_factory_that_never_had_a_reading_is_never_safe(plant):
    play(plant, 0, 50, empty)
    assert (level(plant), plant.alerts) == ("warning", [])
    plant.wait_until(315)
    assert plant.graph()[-1]["risk"]["score"]["max"] == 84


@pytest.mark.parametrize(
    ("values", "shown"), [({}, None), ({"celsius": 40}, "warning"), ({"fire": 1}, "danger")]
)
def test_a_new_factory_is_shown_by_its_readings_until_its_heartbeat_is_due(plant, values, shown):
    plant.send(reading(0, **values))
    assert (row(plant).level, row(plant).pipeline_status) == (shown, None)
    plant.wait_until(180)
    assert (row(plant).level, row(plant).pipeline_status) == ("danger", "critical")
