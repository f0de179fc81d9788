"""A step of the system clock closes no window and deletes no record."""

import pytest

from tailrace import connect
from tailrace.engine import clock
from tailrace.engine.ticker import Ticker
from tests.durable.hosts import DAY, HOUR, MINUTE, NOW, SECOND

SCRIPT = """
    CREATE STREAM r (k STRING KEY, v INT) WITH (kafka_topic='r', value_format='JSON');
    CREATE TABLE o AS SELECT k, COUNT(*) AS n FROM r WINDOW TUMBLING
      (SIZE 10 MINUTES, GRACE PERIOD 0 SECONDS, IDLE TIMEOUT 1 MINUTE) GROUP BY k EMIT FINAL;
"""


class Machine:
    """Has a monotonic clock, and a wall clock that can be set wrong."""

    def __init__(self, folder):
        self.folder, self.true_ms, self.wrong_by_ms = folder, NOW, 0

    def boot(self):
        self.db = connect(self.folder)

    def wait(self, length_ms):
        self.true_ms += length_ms
        self.db.tick()

    def count(self, name):
        return len(self.db.query(f"SELECT * FROM {name}"))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(clock, "time_ns", lambda: (machine.true_ms + machine.wrong_by_ms) * 10**6)
    monkeypatch.setattr(clock, "monotonic_ns", lambda: (machine.true_ms - NOW) * 10**6)
    monkeypatch.setattr(Ticker, "start_if_needed", lambda *_: None)  # The test makes the ticks.
    machine.boot()
    machine.db.execute(SCRIPT)
    yield machine
    machine.db.close()


@pytest.mark.parametrize("step_ms", [HOUR, 365 * DAY, -HOUR])
def test_a_clock_that_is_wrong_for_one_tick_changes_nothing(machine, step_ms):
    for second in range(600):
        machine.db.insert("r", {"k": "a", "ROWTIME": machine.true_ms})
        machine.wrong_by_ms = step_ms if second == 243 else 0
        machine.wait(SECOND)
        machine.wrong_by_ms = 0
    assert machine.count("o") == 0
    machine.wait(MINUTE)
    assert [row["N"] for row in machine.db.query("SELECT n FROM o")] == [600]
    assert (machine.db.skipped, machine.count("r")) == ({}, 600)


def test_a_clock_that_is_set_forward_for_good_deletes_nothing(machine):
    machine.db.insert("r", {"k": "a"})
    machine.wrong_by_ms = 365 * DAY
    for _ in range(5):
        machine.wait(MINUTE)
    assert machine.count("r") == 1
    machine.wait(7 * DAY)
    assert machine.count("r") == 0


def test_each_start_uses_up_a_day_of_retention_at_most(machine):
    machine.db.insert("r", {"k": "a"})
    counts = []
    for _ in range(8):
        machine.db.close()
        machine.true_ms += 365 * DAY
        machine.boot()
        machine.db.insert("r", {"k": "b"})
        machine.wait(SECOND)
        counts.append(len(machine.db.query("SELECT * FROM r WHERE k = 'a'")))
    assert counts == [1] * 6 + [0] * 2


def test_time_without_an_engine_is_no_silence_and_the_last_window_is_kept(machine):
    machine.db.insert("r", {"k": "a"})
    machine.db.close()
    machine.true_ms += 3 * DAY
    machine.boot()
    machine.wait(SECOND)
    machine.db.insert("r", {"k": "a", "ROWTIME": NOW + SECOND})  # A backlog from before the stop.
    machine.wait(10 * MINUTE)
    assert [row["N"] for row in machine.db.query("SELECT n FROM o")] == [2]


def test_time_in_which_an_input_is_behind_is_no_silence(machine):
    ticker, is_behind = machine.db.engine.ticker, [True]
    ticker.backlog_checks.append(lambda: is_behind[0])
    machine.db.insert("r", {"k": "a"})
    assert not ticker.is_quiet()
    machine.true_ms += HOUR
    assert not ticker.is_quiet()
    is_behind[0] = False
    machine.wait(SECOND)
    assert machine.count("o") == 0
    machine.wait(10 * MINUTE)
    assert machine.count("o") == 1
