"""Rollups that are left alone are packed. They still heal, and give the same answers."""

from random import Random

import pytest

from tailrace.state import maps, packed_entries

BUCKET_MS, SIGNALS, BUCKETS = 300_000, 120, 14
QUERIES = [
    f"SELECT WINDOWSTART, device, signal, n, lo, hi, mean, last, expected FROM {table}{where}"
    for table in ("signals_5m", "signals_1h")
    for where in ("", " WHERE device = 'plant/press-3' AND signal = 'tag_4'")
]


def readings(first_ms, bucket, steps):
    random, start_ms = Random(bucket), first_ms + bucket * BUCKET_MS
    return [
        (f"plant/press-{n // 10}", f"tag_{n % 10}", start_ms + step * 30_000 + n // 10, value)
        for step in steps
        for n in range(SIGNALS)
        for value in [round(random.gauss(50, 2), 2)]
    ]


def number(plant, query):
    return plant.db.engine.backend.database.sql.execute(query).fetchone()[0]


def history(plant):
    """Send values with a gap, then the backlog, and return the answers after each."""
    first_ms, answers = plant.now_ms - 2 * BUCKETS * BUCKET_MS, []
    for buckets, steps in ((range(BUCKETS), range(7)), ((2, 0, 9), range(5, 10))):
        for bucket in buckets:
            plant.send(readings(first_ms, bucket, steps))
        answers.append([sorted(plant.rows(query)) for query in QUERIES])
        plant.restart()
        answers.append([sorted(plant.rows(query)) for query in QUERIES])
    return answers


@pytest.mark.slow
def test_packed_rollups_are_small_and_heal_as_others_do(new_plant, monkeypatch):
    monkeypatch.setattr(packed_entries, "_IDLE_COMMITS", 2)
    with monkeypatch.context() as patch:
        patch.setattr(maps, "_FEWEST_TO_RELEASE", 1)
        answers = history(packed := new_plant())
    monkeypatch.setattr(packed_entries, "FEWEST_PACKED", 10**9)
    assert history(loose := new_plant()) == answers
    assert answers[0] == answers[1] != answers[2] == answers[3]
    assert number(loose, "SELECT count(*) FROM packed") == 0

    of_windows = "FROM entries JOIN maps ON map = id WHERE name IN ('window', 'revisable')"
    assert number(packed, f"SELECT count(*) {of_windows}") == 0
    rows = len(answers[3][0]) + len(answers[3][2])
    assert number(packed, "SELECT total(length(keys) + length(data)) FROM packed") < 35 * rows


def test_a_window_is_packed_while_the_engine_runs_and_goes_with_its_retention(plant, monkeypatch):
    monkeypatch.setattr(packed_entries, "_IDLE_COMMITS", 2)
    first_ms = plant.now_ms - 100 * 86_400_000
    own = f"SELECT total(count) FROM packed JOIN maps ON map = maps.id WHERE number = {first_ms}"
    for bucket in (0, 12, 13, 14, 15):
        plant.send(readings(first_ms, bucket, range(2)))
    assert number(plant, own) == 4 * SIGNALS  # The rows and the accumulators of both rollups.
    plant.send(readings(plant.now_ms - BUCKET_MS, 0, range(1)))
    assert number(plant, own) == 2 * SIGNALS
    assert number(plant, "SELECT count(*) FROM packed WHERE map NOT IN (SELECT id FROM maps)") == 0


def test_a_window_that_closes_is_kept_neither_in_memory_nor_in_a_journal(plant):
    signals = [(f"d{n}", "temp") for n in range(1100)]
    plant.send([(*signal, plant.now_ms - BUCKET_MS, 1.0) for signal in signals])
    plant.send([(*signals[0], plant.now_ms, 1.0)])
    of_closed = "FROM journal JOIN maps ON map = maps.id WHERE name IN ('revisable', 'notes')"
    assert number(plant, f"SELECT count(*) {of_closed}") == 0
    held = plant.db.engine.backend.catalog_store.state.cache.members
    assert not [m for m in held if m.address[2] == "revisable" and any(m.dictionaries())]
    plant.send([(*signals[5], plant.now_ms - BUCKET_MS + 1, 3.0)])
    assert plant.rows("SELECT n, mean FROM signals_5m WHERE device = 'd5'") == [(2, 2.0)]
