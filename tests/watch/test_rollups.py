"""The tables of the shipped script."""

import random
from itertools import permutations

import pytest
from memory.budgets import tiny_budget

import tailrace
from tailrace.watch.script import watch_sql

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
TEN = 1_772_445_600_000
BUCKETS = f"SELECT (WINDOWSTART - {TEN}) / {MINUTE}, n, expected FROM signals_5m ORDER BY 1;"
TABLES = [f"SELECT * FROM signals_{name} ORDER BY 1, 2, 3;" for name in ("latest", "5m", "1h")]


def every(period_ms, start_ms, end_ms, signal="temp"):
    times = range(TEN + start_ms, TEN + end_ms, period_ms)
    return [("press", signal, time, time // SECOND % 7) for time in times]


def test_the_first_value_is_in_every_table_at_once(plant):
    plant.send([("press", "temp", TEN, 20)])
    plant.send([("press", "temp", TEN + 1, 30)])
    assert plant.rows("SELECT value, at, period_ms FROM signals_latest;") == [(30, TEN + 1, None)]
    for table in ("signals_5m", "signals_1h"):
        assert plant.rows(f"SELECT n, lo, hi, mean, last FROM {table};") == [(2, 20, 30, 25, 30)]


def test_an_outage_leaves_partial_buckets_and_a_gap_and_its_backlog_heals_them(plant):
    plant.now_ms += HOUR
    plant.send(every(10 * SECOND, 0, 5 * MINUTE + 10 * SECOND))
    plant.send(every(10 * SECOND, 17 * MINUTE, 25 * MINUTE))
    assert plant.rows(BUCKETS) == [(0, 30, 30), (5, 1, 30), (15, 18, 30), (20, 30, 30)]
    plant.restart()
    plant.send(every(10 * SECOND, 0, HOUR))  # It sends some values a second time.
    assert plant.rows(BUCKETS) == [(minute, 30, 30) for minute in range(0, 60, 5)]
    assert plant.rows("SELECT n, expected, quality FROM signals_1h;") == [(360, 360, 1)]
    assert plant.rows("SELECT COUNT(*) FROM signals;") == [(360,)]


def test_a_slow_signal_fills_the_buckets_that_it_is_in(plant):
    plant.now_ms += DAY
    for reading in every(20 * MINUTE, 0, 3 * HOUR):
        plant.send([reading])
    assert plant.rows(BUCKETS) == [(minute, 1, 1) for minute in range(0, 180, 20)]
    assert plant.rows("SELECT n, expected FROM signals_1h;") == [(3, 3)] * 3
    assert plant.rows("SELECT period_ms FROM signals_latest;") == [(20 * MINUTE,)]


def test_a_signal_that_reports_on_change_is_never_partial(plant):
    plant.now_ms += DAY
    seconds = [3, 44, 52, 69, 159, 700, 703, 1900, 2100, 2133]
    plant.send([("door", "open", TEN + at * SECOND, n % 2) for n, at in enumerate(seconds)])
    assert plant.rows("SELECT DISTINCT quality FROM signals_5m;") == [(None,)]
    assert plant.rows("SELECT period_ms FROM signals_latest;") == [(None,)]


@pytest.mark.parametrize("seed", range(4))
def test_the_tables_are_the_same_however_the_values_arrive(new_plant, seed):
    chance = random.Random(seed)
    readings = every(10 * SECOND, 290 * SECOND, 22 * MINUTE) + every(SECOND, 0, 6 * MINUTE, "rpm")
    readings += every(10 * SECOND, 41 * MINUTE, 70 * MINUTE) + every(HOUR, 0, 6 * HOUR, "kwh")
    in_order, jumbled = new_plant(), new_plant()
    in_order.now_ms = jumbled.now_ms = TEN + DAY
    in_order.send(sorted(readings, key=lambda each: each[2]))
    readings += chance.sample(readings, 200)
    chance.shuffle(readings)
    while readings:
        count = chance.choice([1, 30, 200])
        jumbled.send(readings[:count])
        del readings[:count]
        chance.choice([jumbled.restart, lambda: jumbled.rows(chance.choice(TABLES)), int])()
    assert list(map(jumbled.rows, TABLES)) == list(map(in_order.rows, TABLES))


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_bucket_at_the_edge_of_an_outage_keeps_the_rhythm_of_its_time(plant, order):
    plant.now_ms += DAY
    parts = [
        every(10 * SECOND, 290 * SECOND, 5 * MINUTE),
        every(10 * SECOND, 5 * MINUTE, 15 * MINUTE),
        every(10 * SECOND, 15 * MINUTE, 15 * MINUTE + 20 * SECOND),
        every(30 * SECOND, HOUR, HOUR + 10 * MINUTE + SECOND),  # It has been set to another rate.
    ]
    for number in order:
        plant.send(parts[number])
        plant.rows(BUCKETS)
    before, after = (
        [(0, 1, 30), (5, 30, 30), (10, 30, 30), (15, 2, 30)],
        [(60, 10, 10), (65, 10, 10)],
    )
    assert plant.rows(BUCKETS) == [*before, *after, (70, 1, 10)]


def test_only_a_value_with_its_own_time_can_be_a_repeat(plant):
    rows = [
        {"signal": "own", "value": 1},
        {"signal": "own", "value": 2},  # Another value in the same millisecond.
        {"signal": "state", "text": "run"},
        {"signal": "state", "text": "stop"},
        {"signal": "bare", "value": 1, "timed_by": "no clock"},
    ]
    plant.db.insert("signals", [{"device": "a", "rowtime": TEN, **row} for row in rows * 2])
    counts = plant.rows("SELECT signal, n FROM signals_5m ORDER BY 1;")
    assert counts == [("bare", 2), ("own", 2), ("state", 2)]


def test_buckets_stay_for_90_days_and_hours_for_good(plant):
    plant.now_ms += 400 * DAY
    plant.send([("a", "t", TEN + days * DAY, 1) for days in (0, 305, 311, 400)])
    plant.send([("a", "t", TEN + days * DAY + 1, 1) for days in (0, 311)])
    days = f"SELECT (WINDOWSTART - {TEN}) / {DAY}, n FROM signals_{{}} ORDER BY 1;"
    assert plant.rows(days.format("5m")) == [(311, 2), (400, 1)]
    assert plant.rows(days.format("1h")) == [(0, 2), (305, 1), (311, 2), (400, 1)]


def test_signals_past_the_limit_are_refused_and_counted_across_a_restart(new_plant):
    plant = new_plant(max_signals=2)
    plant.send([(f"id-{number}", "t", TEN, 1) for number in range(5)])
    plant.restart()
    plant.send([("id-9", "t", TEN + 1, 1), ("id-1", "t", TEN + 1, 2), ("id-1", "u", TEN + 1, 2)])
    latest = "SELECT device, value FROM signals_latest ORDER BY 1;"
    assert plant.rows(latest) == [("id-0", 1), ("id-1", 2)]
    facts = {name: detail for name, _, detail in plant.rows("DESCRIBE signals EXTENDED;")}
    assert (facts["(series)"], facts["(records refused)"]) == ("2 of at most 2", "5")
    plant.db.close()
    plant.open(max_signals=3)
    plant.send([("id-8", "t", TEN + 2, 8), ("id-9", "t", TEN + 2, 9)])
    assert plant.rows(latest) == [("id-0", 1), ("id-1", 2), ("id-8", 8)]


def test_the_script_gives_the_same_rows_in_memory_and_when_its_state_has_to_leave(plant):
    readings = every(5 * SECOND, 0, 20 * MINUTE) + every(MINUTE, 0, 20 * MINUTE, "kw")
    plant.now_ms += HOUR
    plant.send(readings)
    wanted = list(map(plant.rows, TABLES))
    plant.db.close()
    with tiny_budget():
        plant.db = tailrace.connect(clock=lambda: plant.now_ms)
    plant.db.execute(watch_sql(max_signals=2))
    plant.send(readings[:100])
    for start in range(0, len(readings), 50):
        plant.send(readings[start : start + 50])
    plant.send([("one", "too many", TEN, 1)])
    assert all(
        each.is_on_disk for each in plant.db.engine.graph.queries.values() if each.holds_updates
    )
    assert list(map(plant.rows, TABLES)) == wanted
