"""Idle sources, gaps, backlogs, bad clocks and local days, one small story each."""

import json
import signal
import subprocess
import sys
from itertools import count
from time import sleep

import pytest

from tailrace.backends.memory import MemoryBackend
from tests.time.cases import DAY, HOUR, MINUTE, NOW, Case, Insert, Wait, at, flat, play, state
from tests.time.runs import run, write
from tests.time.window_cases import stream


def source(properties=""):
    return stream("r", properties, "dev VARCHAR KEY, ts BIGINT, v DOUBLE")


def query(options="", columns="COUNT(*) AS n, SUM(v) AS s", size="5 MINUTES", emit="FINAL"):
    return (
        f"SELECT dev, WINDOWSTART AS ws, WINDOWEND AS we, {columns} FROM r "
        f"WINDOW TUMBLING (SIZE {size}, GRACE PERIOD 1 MINUTE{options}) GROUP BY dev EMIT {emit};"
    )


def rows(*lines):
    return [{"dev": dev, "ts": at(time), "v": float(v)} for dev, time, v in map(str.split, lines)]


def arrive(*lines):
    return [Insert("r", [row]) for row in rows(*lines)]


def result(dev, start, n, s):
    return {"DEV": dev, "WS": at(start), "WE": at(start) + 5 * MINUTE, "N": n, "S": s}


THREE = ("a 10:00 1", "a 10:01 2", "a 10:02 3")
IDLE = ", IDLE TIMEOUT 2 MINUTES"


@pytest.mark.parametrize(("options", "closed"), [(IDLE, [result("a", "10:00", 3, 6)]), ("", [])])
def test_silence_closes_a_window_only_under_idle_timeout(options, closed):
    given, _ = play(Case(source(), query(options), [*arrive(*THREE), Wait(8 * MINUTE)]))
    assert flat(given[:-1]) == closed


@pytest.mark.parametrize("queued", [3, 2], ids=["all queued", "one read before"])
@pytest.mark.slow
def test_rows_that_queue_while_the_engine_is_stalled_are_not_late(tmp_path, queued):
    """In ms: the stall is longer than the timeout, and than the 300 that the window has left."""
    window = "WINDOW TUMBLING (SIZE 300 MILLISECONDS, IDLE TIMEOUT 1000 MILLISECONDS)"
    (tmp_path / "s.sql").write_text(
        f"{source()} CREATE STREAM seen AS SELECT * FROM r;"
        f"SELECT dev, COUNT(*) AS n, SUM(v) AS s FROM r {window} GROUP BY dev EMIT FINAL;"
    )
    lines = [json.dumps({"dev": "a", "ts": at("10:00") + v, "v": v}) + "\n" for v in (1, 2, 3)]
    # The first line has no key. It passes through SEEN, which shows that all before it is read.
    before = [*lines[: 3 - queued], json.dumps({"ts": at("10:00"), "v": -1}) + "\n"]
    seen, log = tmp_path / "seen.jsonl", tmp_path / "log.jsonl"
    command = [sys.executable, "-m", "tailrace", "run", tmp_path / "s.sql", "--input", "r=-"]
    command += ["--output", "-", "--output", f"seen={seen}", "--log", log]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        try:
            send(job, before)
            while job.poll() is None and not (seen.exists() and "-1" in seen.read_text()):
                sleep(0.005)
            job.send_signal(signal.SIGSTOP)
            send(job, lines[3 - queued :])
            sleep(1.2)
            job.send_signal(signal.SIGCONT)
            assert json.loads(job.stdout.readline()) == {"DEV": "a", "N": 3, "S": 6}
            assert job.communicate()[0] == ""
        finally:
            job.kill()
    assert [json.loads(line)["reason"] for line in log.read_text().splitlines()] == ["bad"]


def send(job, lines):
    job.stdin.writelines(lines)
    job.stdin.flush()


def test_record_from_next_year_is_early_and_makes_nothing_late():
    steps = arrive("a 10:01 1", "a 10:02 2")
    steps.insert(1, Insert("r", [{"dev": "x", "ts": NOW + 365 * DAY, "v": 1.0}]))
    given, skipped = play(Case(source(), query(), steps))
    assert (flat(given), skipped) == ([result("a", "10:00", 2, 3)], {"early": 1})


@pytest.mark.parametrize(
    ("limit", "ahead_ms", "skipped"),
    [("5 MINUTES", 5 * MINUTE, {}), ("5 MINUTES", 5 * MINUTE + 1, {"early": 1}), ("NONE", NOW, {})],
)
def test_max_future_sets_what_is_early(limit, ahead_ms, skipped):
    steps = [Insert("r", [{"dev": "a", "ts": NOW + ms, "v": 1.0} for ms in (0, ahead_ms)])]
    assert play(Case(source(f", MAX_FUTURE='{limit}'"), query(size="1 DAY"), steps))[1] == skipped


def test_backlog_of_one_device_is_not_late_because_of_another():
    steps = arrive("a 10:01 1", "a 10:31 1", "b 10:01 5", "b 10:02 5")
    given, skipped = play(Case(source(), query(", TIME PER KEY"), steps))
    assert [row for row in flat(given) if row["DEV"] == "b"] == [result("b", "10:00", 2, 10)]
    assert skipped == {}


def test_gap_gives_an_empty_row_and_none_comes_before_the_first():
    given, _ = play(Case(source(), query(", FILL EMPTY"), arrive("a 10:01 1", "a 10:11 2")))
    assert flat(given) == [
        result("a", "10:00", 1, 1),
        result("a", "10:05", 0, None),
        result("a", "10:10", 1, 2),
    ]


def test_empty_rows_keep_coming_during_silence():
    steps = [*arrive("a 10:01 1"), *[Wait(5 * MINUTE)] * 3]
    given, _ = play(Case(source(), query(f", FILL EMPTY{IDLE}"), steps))
    assert given[1:4] == [
        [result("a", "10:00", 1, 1)],
        [result("a", "10:05", 0, None)],
        [result("a", "10:10", 0, None)],
    ]


def test_local_day_can_have_25_hours():
    steps = arrive("a 2026-10-24T22:00Z 1", "a 2026-10-25T22:30Z 1")
    given, _ = play(Case(source(), query(", TIMEZONE 'Europe/Berlin'", size="1 DAY"), steps))
    assert [(row["WE"] - row["WS"], row["N"]) for row in flat(given)] == [(25 * HOUR, 2)]


def test_update_replaces_the_earlier_value_in_a_rollup():
    script = f"{source()} CREATE TABLE five AS {query(emit='CHANGES')}"
    hourly = (
        "SELECT dev, SUM(n) AS n, SUM(s) AS s FROM five "
        "WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY dev EMIT CHANGES;"
    )
    steps = arrive("a 10:01 1", "a 10:02 2", "a 10:03 3", "a 10:07 10")
    given, _ = play(Case(script, hourly, steps))
    assert state(flat(given), "DEV") == {("a",): {"DEV": "a", "N": 4, "S": 16}}


def test_latest_by_time_ignores_the_order_of_arrival():
    steps = arrive("a 10:03 3", "a 10:01 1")
    given, _ = play(Case(source(), query(columns="LATEST_BY_TIME(v) AS v"), steps))
    assert [row["V"] for row in flat(given)] == [3]


def test_repeats_are_logged_and_counted_once():
    steps = arrive("a 10:01 1") * 3
    given, skipped = play(Case(source(", DEDUPLICATE_BY='dev, ts'"), query(), steps))
    assert (flat(given), skipped) == ([result("a", "10:00", 1, 1)], {"duplicate": 2})


def test_time_weighted_avg_is_the_share_of_time_switched_on():
    steps = arrive("a 10:00 1", "a 10:02 1", "a 10:03 0", "a 10:07 0")
    given, _ = play(Case(source(), query(columns="TIME_WEIGHTED_AVG(v) AS v"), steps))
    assert [row["V"] for row in flat(given)] == [0.6, 0]


@pytest.mark.parametrize("step_ms", [0, HOUR], ids=["at once", "an hour to a block"])
def test_idle_timeout_does_not_act_on_a_file(tmp_path, monkeypatch, step_ms):
    clock, start = count(NOW, step_ms).__next__, MemoryBackend.__init__
    monkeypatch.setattr(
        MemoryBackend, "__init__", lambda self, *_, **named: start(self, clock, **named)
    )
    monkeypatch.setattr("tailrace.connectors.file.input_file.BLOCK_BYTES", 50)
    path = write(tmp_path / "r.jsonl", rows(*THREE, "a 10:07 1"))
    done = run(tmp_path, source() + query(f", FILL EMPTY{IDLE}"), [path])
    assert (done.rows, done.skips) == ([result("a", "10:00", 3, 6), result("a", "10:05", 1, 1)], [])


@pytest.mark.parametrize("unit", ["", ", TIMESTAMP_UNIT='SECONDS'"])
def test_seconds_taken_for_milliseconds_are_pointed_out(tmp_path, capsys, unit):
    path = write(tmp_path / "r.jsonl", [{"dev": "a", "ts": 1772445600 + n, "v": 1} for n in (0, 1)])
    done, message = run(tmp_path, source(unit) + query(), [path]), capsys.readouterr().err
    if unit:
        assert (done.rows, message) == ([result("a", "10:00", 2, 2)], "")
    else:
        assert message.count("January 1970") == 1
        assert "TIMESTAMP_UNIT" in message
