"""The alerts about the engine itself. The tests look for faults in place of the engine's thread."""

from collections import namedtuple

import pytest

from tailrace.engine.alerts import built_in
from tailrace.engine.alerts.built_in import Monitor
from tests.alerts.plants import READINGS, Plant


@pytest.fixture
def plant(tmp_path, monkeypatch):
    monkeypatch.setattr(Monitor, "start", lambda _: None)
    plant = Plant(tmp_path)
    plant.execute(READINGS)
    yield plant
    plant.close()


def firing_at(plant, seconds):
    with plant.engine.transaction() as engine:
        engine.alerts.watch_engine()
    engine.alerts.monitor.look(seconds)
    return [name for name, state in plant.shown("NAME", "STATE") if state == "firing"]


@pytest.mark.parametrize(("part", "alert"), [("input", "INPUT_DOWN"), ("output", "OUTPUT_FAILING")])
def test_a_part_that_stays_down_is_told_once_also_across_a_restart(plant, hook, part, alert):
    plant.notify("oncall", hook.url)
    faults = ["Connection refused."]
    plant.health.watch(f"{part} mqtt://broker", lambda: faults[0])
    assert [firing_at(plant, seconds) for seconds in (0, 9, 10, 11)] == [[], [], [alert], [alert]]
    plant.restart()
    plant.health.watch(f"{part} mqtt://broker", lambda: faults[0])
    assert [firing_at(plant, seconds) for seconds in (0, 20)] == [[alert], [alert]]
    faults[0] = None
    assert firing_at(plant, 21) == []
    firing, resolved = hook.rows(2)
    assert (firing[part.upper()], resolved["STATE"]) == ("mqtt://broker", "resolved")
    assert "Connection refused." in firing["MESSAGE"]


@pytest.mark.filterwarnings("ignore:Query")
def test_a_failed_query_fires_until_it_is_gone(plant):
    class Odd:
        def init(self) -> object:
            return 0

        def add(self, state: object, value: float) -> object:
            return object()  # No data folder can store it.

        def merge(self, one: object, other: object) -> object:
            return one

        def result(self, state: object) -> int:
            return 1

    plant.aggregate(Odd)
    plant.execute("CREATE TABLE t AS SELECT machine, ODD(temp) FROM readings GROUP BY machine")
    plant.backlog({0: 1})
    assert firing_at(plant, 0) == ["QUERY_FAILING"]
    plant.execute("ACKNOWLEDGE ALERT query_failing WHERE `QUERY` LIKE 'CTAS%'")
    assert plant.shown("ACKNOWLEDGED") == [(True,)]
    plant.execute("DROP TABLE t")
    assert firing_at(plant, 1) == []


def test_a_disk_that_is_nearly_full_does_not_flap(plant, monkeypatch):
    usage, found = namedtuple("usage", "total free"), []
    for free_gb in (2, 0.9, 1.2, 2):
        monkeypatch.setattr(built_in, "disk_usage", lambda _, gb=free_gb: usage(20e9, gb * 1e9))
        found.append(bool(firing_at(plant, 0)))
    assert found == [False, True, True, False]


def test_skipped_records_fire_until_good_ones_come(plant):
    plant.insert("readings", [{"machine": "a", "ts": "soon"}] * 20 + [{"ts": 1}] * 5)
    assert firing_at(plant, 0) == ["RECORDS_SKIPPED"]
    assert plant.shown("MESSAGE")[0][0].startswith("20 of the last 25 records of readings")
    assert firing_at(plant, 100) == firing_at(plant, 200) == ["RECORDS_SKIPPED"]
    plant.backlog({0: 1})
    assert firing_at(plant, 201) == []
