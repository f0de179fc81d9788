"""When an alert fires and is resolved."""

import json
from random import Random

import pytest

from tailrace import AnalysisError, ParseError
from tailrace.cli.main import main
from tests.alerts.plants import HOT, QUIET, READINGS, Plant
from tests.durable.hosts import DAY, MINUTE, SECOND

TEMPS = [None, 80, 87, 95, 95]


def test_one_episode_fires_once_and_is_resolved_below_the_second_limit(plant):
    plant.watch(HOT)
    for minute, temp in enumerate([80, 91, 92, 93, 95, 87, 91, 86, 84, 80]):
        plant.send(minute, temp)
    assert plant.changes() == [("firing", 1, 3), ("resolved", 1, 8)]


def test_a_short_peak_does_not_fire(plant):
    plant.watch(HOT)
    for minute, temp in enumerate([91, 88, 91, 88, 91, 88]):
        plant.send(minute, temp)
    plant.at(60)
    assert plant.changes() == []


def test_it_fires_although_nothing_more_comes_and_no_data_resolves_nothing(plant):
    plant.watch("CREATE ALERT a ON readings BY machine WHEN NOT temp <= 90 FOR 2 MINUTES")
    plant.send(0, None)
    plant.send(3, 95)
    plant.send(4, None)
    plant.at(4.99)
    assert plant.changes() == []
    plant.at(5)
    assert plant.changes() == [("firing", 3, 5)]
    plant.send(6, None)
    plant.send(7, float("nan"))
    plant.at(600)
    assert plant.changes() == []
    plant.send(601, 90)
    assert plant.changes() == [("resolved", 3, 601)]


def test_silence_fires_for_the_quiet_key_alone(plant):
    plant.watch(QUIET)
    plant.send(0, 1)
    plant.send(1, 1)
    for minute in range(1, 10):
        plant.send(minute, 1, "lathe")
    assert plant.changes() == [("firing", 1, 6)]
    assert plant.rows[0]["MESSAGE"] == "press: SILENT FOR 5 MINUTES"
    plant.send(10, 1)
    assert plant.changes() == [("resolved", 1, 10)]


def test_time_without_an_engine_is_no_silence(tmp_path):
    plant = Plant(tmp_path)
    plant.watch(READINGS + QUIET)
    plant.send(0, 1)
    plant.close()
    plant.now_ms += DAY
    plant.restart()
    plant.wait(4 * MINUTE)
    assert plant.changes() == []
    plant.wait(MINUTE)
    assert plant.changes() == [("firing", 0, 5)]
    plant.close()


def test_the_first_record_after_an_outage_shows_no_silence(tmp_path):
    plant = Plant(tmp_path)
    plant.watch(READINGS + QUIET)
    plant.send(0, 1)
    plant.send(1, 1)
    plant.close()
    plant.now_ms += 10 * MINUTE
    plant.restart()
    plant.send(12, 1)
    assert plant.changes() == []
    plant.close()


def test_a_backlog_is_past_until_its_key_catches_up(plant):
    plant.watch(HOT)
    plant.backlog({-30: 95, -29: 95, -27: 95, -25: 70, -10: 95, -5: 95})
    past = [("firing", -30, -28), ("resolved", -30, -25), ("firing", -10, -8)]
    assert plant.changes() == [(*each, "past") for each in past]
    plant.send(0, 95)
    plant.send(1, 95)
    assert plant.changes() == [("firing", -10, 0)]


def test_a_backlog_after_live_records_is_told_once_and_changes_no_live_episode(plant):
    plant.watch(HOT)
    plant.send(0, 70)
    plant.send(40, 95)
    plant.at(42)
    assert plant.changes() == [("firing", 40, 42)]
    for _ in range(2):
        plant.backlog({0: 70, 10: 95, 13: 95, 15: 70, 39: 70})
    assert plant.changes() == [("firing", 10, 12, "past"), ("resolved", 10, 15, "past")]
    assert plant.skipped == {"late": 10}


def test_a_backlogs_last_episode_ends_with_the_record_after_the_gap(plant):
    plant.watch(HOT)
    plant.send(0, 70)
    plant.backlog({-20: 95})
    plant.at(2)
    assert plant.changes() == [("firing", -20, -18, "past"), ("resolved", -20, 0, "past")]


def test_a_clock_that_is_ahead_delays_nothing(plant):
    plant.watch(HOT)
    plant.backlog({540: 70})
    plant.send(1, 95)
    plant.at(3)
    assert plant.changes() == [("firing", 1, 3)]


def test_message_shows_values_as_text(plant):
    message = "{{{machine}}} is at {temp}, {ROUND(temp * 1.8 + 32)} F"
    plant.watch(f"{HOT} WITH (severity='danger', message='{message}')")
    plant.send(0, 95, "{temp}'")
    plant.send(1, 100, "{temp}'")
    plant.send(3, 20, "{temp}'")
    plant.changes()
    assert [(row["SEVERITY"], row["MESSAGE"]) for row in plant.rows] == [
        ("danger", "{{temp}'} is at 100.0, 212 F"),
        ("danger", "{{temp}'} is at 20.0, 68 F"),
    ]


def test_a_replaced_alert_keeps_its_episodes(plant):
    plant.watch(HOT)
    plant.send(0, 95)
    plant.send(2, 95, "lathe")
    plant.execute("""CREATE OR REPLACE ALERT a ON readings BY machine
        WHEN temp > 90 FOR 1 MINUTE WITH (message='{temp}')""")
    plant.at(3)
    plant.send(4, 88)
    assert plant.changes() == [("firing", 0, 2), ("firing", 2, 3), ("resolved", 0, 4)]


def test_a_raised_limit_does_not_fire_for_what_held_under_the_old_one(plant):
    plant.watch(HOT)
    plant.send(0, 95)
    plant.at(1)
    plant.execute(HOT.replace("CREATE", "CREATE OR REPLACE").replace("90", "100"))
    plant.send(5, 95)
    assert plant.changes() == []


def test_a_clock_that_has_stuck_hides_no_heat(plant):
    plant.watch(HOT)
    for minute in range(5):
        plant.at(minute / 2)
        plant.backlog({0: 95})
    assert plant.changes() == [("firing", 0, 2, "past")]


@pytest.mark.parametrize("cool_at", [40.5, 50])
def test_a_backlog_that_is_hot_to_its_end_is_resolved_by_a_later_record(plant, cool_at):
    plant.watch(HOT)
    plant.send(0, 70)
    plant.send(40, 95)
    plant.backlog({10: 95, 30: 95})
    plant.send(cool_at, 70)
    plant.at(60)
    past = [each[:3] for each in plant.changes() if "past" in each]
    assert past == [("firing", 10, 12), ("resolved", 10, cool_at)]
    assert plant.shown("STATE") == [("ok",)]


def test_a_row_that_leaves_a_table_ends_its_episode(plant):
    plant.watch("""CREATE TABLE t AS SELECT machine, LATEST_BY_OFFSET(temp) AS temp FROM readings
          GROUP BY machine HAVING LATEST_BY_OFFSET(temp) > 0;
        CREATE ALERT a ON t BY machine WHEN temp > 90""")
    plant.send(0, 95)
    plant.send(1, -1)
    assert plant.changes() == [("firing", 0, 0), ("resolved", 0, 1)]


def test_a_window_that_closes_on_time_is_live(plant):
    plant.watch("""CREATE TABLE t AS SELECT machine, AVG(temp) AS temp FROM readings
          WINDOW TUMBLING (SIZE 5 MINUTES, GRACE PERIOD 2 MINUTES) GROUP BY machine EMIT FINAL;
        CREATE ALERT a ON t WHERE machine <> 'lathe' WHEN temp > 90""")
    plant.send(1, 95)
    plant.send(7, 95)
    assert plant.changes() == [("firing", 1, 1)]


def test_an_alert_starts_from_now_and_can_be_dropped(plant):
    plant.send(0, 95)
    plant.watch(HOT)
    plant.at(10)
    assert plant.changes() == []
    with pytest.raises(AnalysisError, match="READINGS is not an alert"):
        plant.execute("DROP ALERT readings")
    plant.execute("DROP ALERT a; DROP ALERT IF EXISTS a; DROP STREAM readings")
    assert plant.column("SHOW STREAMS") == []


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        ("BY machine AS state WHEN temp > 1", AnalysisError, "already has a column STATE"),
        ("WHEN temp", AnalysisError, "WHEN needs a BOOLEAN"),
        ("WHEN SILENT", ParseError, "needs a length of time"),
        ("WHEN SILENT FOR 1 DAY CLEAR WHEN temp > 1", ParseError, "Any record ends a silence"),
        ("WHEN temp > 1 WITH (message='{tmp}')", AnalysisError, "(?s){tmp}.*Did you mean TEMP"),
        ("WHEN temp > 1 WITH (message='a { b')", AnalysisError, "write it twice"),
        ("WHEN temp > 1 WITH (severity='bad')", AnalysisError, "SEVERITY cannot be"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(plant, rule, error, message):
    with pytest.raises(error, match=message):
        plant.execute(f"CREATE ALERT a ON readings {rule}")


def expected_over_files(rows, is_silence):
    """Work each key's changes out from its sorted readings, second by second."""
    end, found = max(row["ts"] for row in rows), []
    for machine in {row["machine"] for row in rows}:
        temps = {row["ts"]: row["temp"] for row in rows if row["machine"] == machine}
        since, is_firing, length = None, False, (5 if is_silence else 2) * MINUTE
        for time in range(min(temps), end + 1, 10 * SECOND):
            if since is not None and not is_firing and time == since + length:
                is_firing = True
                found.append((machine, "firing", since, time))
            if time not in temps or (temps[time] is None and not is_silence):
                continue
            if is_firing and (is_silence or temps[time] < 85):
                found.append((machine, "resolved", since, time))
                is_firing = False
            if not is_firing and (is_silence or temps[time] <= 90):
                since = None
            if since is None and (is_silence or temps[time] > 90):
                since = time
    return sorted(found)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rule", [HOT, QUIET])
def test_over_files_the_rule_is_tried_on_history(tmp_path, seed, rule):
    random, start = Random(seed), 1_700_000_000_000
    rows = [
        {"machine": machine, "ts": start + step * 10 * SECOND, "temp": random.choice(TEMPS)}
        for step in range(900)
        for machine, last in (("press", 900), ("lathe", 500))
        if step < last and random.random() < 0.08
    ]
    if seed % 2:
        random.shuffle(rows)
    (tmp_path / "in.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (tmp_path / "a.sql").write_text(f"{READINGS}{rule};")
    files = [f"--input={tmp_path}/in.jsonl", f"--output={tmp_path}/out.jsonl"]
    assert main(["run", str(tmp_path / "a.sql"), *files]) == 0
    found = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert not any(row["PAST"] for row in found)
    assert [row["CHANGED_AT"] for row in found] == sorted(row["CHANGED_AT"] for row in found)
    changes = ((r["MACHINE"], r["STATE"], r["SINCE"], r["CHANGED_AT"]) for r in found)
    assert sorted(changes) == expected_over_files(rows, rule == QUIET) != []
