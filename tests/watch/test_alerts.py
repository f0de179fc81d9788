"""The alerts of the shipped script."""

import json
import subprocess
import sys

import pytest

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
SILENT = "SELECT device, state FROM device_silent;"


def run(plant, period_ms, count, signals=("temp",)):
    for _ in range(count):
        plant.wait(period_ms, max(period_ms // 4, SECOND))
        plant.send([("press", signal, plant.now_ms, 1) for signal in signals])


@pytest.mark.parametrize(
    ("period_ms", "quiet_ms", "loud_ms"),
    [(SECOND, 9 * SECOND, 16 * SECOND), (HOUR, 2 * HOUR, 4 * HOUR)],
)
def test_a_device_that_stops_is_told_after_a_time_that_fits_its_rhythm(
    plant, period_ms, quiet_ms, loud_ms
):
    run(plant, period_ms, 25)
    plant.wait(quiet_ms, period_ms)
    assert plant.rows(SILENT) == []
    plant.wait(loud_ms - quiet_ms, period_ms)
    assert plant.rows(SILENT) == [("press", "firing")]
    run(plant, period_ms, 1)
    assert plant.rows(SILENT) == [("press", "firing"), ("press", "resolved")]


def test_a_device_that_never_had_a_rhythm_raises_nothing(plant):
    for seconds in (3, 41, 8, 17, 90, 2, 30):
        run(plant, seconds * SECOND, 1)
    plant.wait(24 * HOUR, HOUR)
    assert plant.rows(SILENT) == []


def test_the_fastest_signal_counts_only_while_it_reports(plant):
    for _ in range(6):
        run(plant, MINUTE, 1, ["beat"])
    run(plant, SECOND, 59, ["rpm"])
    run(plant, SECOND, 1, ["rpm", "beat"])
    run(plant, MINUTE, 10, ["beat"])
    assert plant.rows(SILENT) == [("press", "firing"), ("press", "resolved")]
    plant.wait(4 * MINUTE, MINUTE)
    assert plant.rows(SILENT)[2:] == [("press", "firing")]


def test_a_device_that_sends_a_minute_at_a_time_is_told_at_most_once(plant):
    for _ in range(6):
        plant.wait(MINUTE, 5 * SECOND)
        plant.send([("press", "t", plant.now_ms - back * SECOND, 1) for back in range(59, -1, -1)])
    assert plant.rows(SILENT) == [("press", "firing"), ("press", "resolved")]


def test_a_restart_neither_loses_nor_resolves_an_alert(plant):
    run(plant, SECOND, 25)
    plant.restart()
    plant.wait(30 * SECOND)
    assert plant.rows(SILENT) == [("press", "firing")]
    plant.send([("lathe", "t", plant.now_ms, 1)])
    plant.send([("lathe", "t", plant.now_ms + 1, 1)])  # Its row is held over the restart.
    plant.restart()
    plant.wait(30 * SECOND)
    assert plant.rows(SILENT) == [("press", "firing")]


def test_a_death_is_told_once_and_a_birth_resolves_it(plant):
    run(plant, SECOND, 25)
    plant.send([("press", "online", plant.now_ms, 0)])
    plant.wait(2 * MINUTE, 5 * SECOND)
    plant.send([("press", "online", plant.now_ms, 1)])
    assert plant.rows("SELECT state FROM device_offline;") == [("firing",), ("resolved",)]
    assert plant.rows(SILENT) == []
    run(plant, SECOND, 40)
    plant.wait(30 * SECOND)
    assert plant.rows(SILENT) == [("press", "firing")]


def test_over_a_file_the_times_show_each_silence(tmp_path):
    (script := tmp_path / "quiet.sql").write_text("""
      CREATE STREAM r (k STRING, ts BIGINT, p BIGINT)
        WITH (kafka_topic='r', value_format='DELIMITED', timestamp='ts');
      CREATE ALERT quiet ON r BY k WHEN SILENT FOR (3 * p);""")
    start_ms, readings = 10**12, [("a", 0, 1000), ("a", 1, 1000), ("a", 9, 1000), ("b", 20, "")]
    lines = [f"{key},{start_ms + at * SECOND},{period}\n" for key, at, period in readings]
    (data := tmp_path / "r.csv").write_text("".join(["k,ts,p\n", *lines]))
    command = [sys.executable, "-m", "tailrace", "run", script, "--input", data]
    rows = map(json.loads, subprocess.check_output(command).splitlines())
    assert [(row["K"], row["STATE"], row["CHANGED_AT"] - start_ms) for row in rows] == [
        ("a", "firing", 4000),
        ("a", "resolved", 9000),
        ("a", "firing", 12_000),
    ]
