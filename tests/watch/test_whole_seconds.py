"""Devices that report more often than their clocks tick."""

import random

import pytest

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
TEN = 1_772_445_600_000


def readings(step_ms, steps, values=(1, 1, 1, 5), start_ms=TEN):
    return [("press", "v", start_ms + n * step_ms, value) for n in range(steps) for value in values]


def stored(plant):
    return plant.rows("SELECT COUNT(*) FROM signals;")[0][0]


@pytest.mark.parametrize("step_ms", [SECOND, MINUTE])
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_equal_values_of_one_time_all_count_but_not_when_they_are_sent_again(plant, step_ms, order):
    plant.now_ms += 2 * HOUR
    sent = readings(step_ms, 100, (5, 1, 1, 5))[::order]
    for _ in range(2):
        plant.send(sent)
        assert stored(plant) == 398  # The first time only shows what kind of clock it is.
    assert plant.rows("SELECT SUM(n), AVG(mean) FROM signals_1h;") == [(398, 3)]


@pytest.mark.parametrize("seed", range(3))
def test_the_count_does_not_depend_on_batches_restarts_or_spans(plant, seed):
    chance, start_ms = random.Random(seed), TEN + 14 * MINUTE
    plant.now_ms += HOUR
    sent = readings(SECOND, 2, start_ms=start_ms)
    sent += readings(SECOND, 118, (0, 0, 0, 0), start_ms + 2 * SECOND)  # The machine stands still.
    while sent:
        count = chance.choice([1, 3, 90])
        plant.send(sent[:count])
        del sent[:count]
        chance.choice([plant.restart, int, int])()
    assert stored(plant) == 120 * 4 - 2


def test_a_device_whose_every_message_comes_twice_is_not_taken_for_a_fast_one(plant):
    plant.now_ms += HOUR
    plant.send([("press", "v", TEN + n * SECOND, n) for n in range(50) for _ in range(2)])
    assert stored(plant) == 50


def test_a_value_that_was_once_corrected_does_not_let_later_repeats_in(plant):
    plant.now_ms += HOUR
    plant.send(readings(SECOND, 1, (1, 2)))
    plant.send(readings(10 * SECOND, 9, (3, 3), TEN + 10 * SECOND))
    assert stored(plant) == 11


def test_a_gateway_that_repeats_its_last_reading_without_end_adds_only_a_few(plant):
    plant.now_ms += HOUR
    plant.send(readings(SECOND, 10))
    before = stored(plant)
    plant.send(readings(SECOND, 1, [5] * 500, TEN + 9 * SECOND))
    assert stored(plant) <= before + 2
