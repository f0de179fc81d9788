"""Maps with journals have the same entries as without, at any point and after any restart."""

from contextlib import closing
from itertools import chain
from random import Random

import pytest

import tailrace
from tailrace.model.memory import MemoryBudget
from tailrace.state import journaled_entries
from tailrace.state.database import Database
from tailrace.state.journaled_entries import JournaledEntries
from tailrace.state.values import pack, pack_all

SCRIPT = """CREATE STREAM r (k INT KEY, v INT) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM r GROUP BY k;"""


@pytest.mark.parametrize("most_bytes", [0, 4000, 10**6])
@pytest.mark.parametrize("seed", range(4))
def test_entries_are_those_that_were_last_written(seed, most_bytes, tmp_path, monkeypatch):
    for name, value in {"_MANY_CHANGES": 6, "_BUSY_COMMITS": 3, "_CHANGES_PER_MOVE": 5}.items():
        monkeypatch.setattr(journaled_entries, name, value)
    random, expected = Random(seed), {1: {}, 2: {}}
    budget = MemoryBudget(state_bytes=3 * most_bytes)
    all_keys = [b"%d" % number for number in range(60)]
    with closing(Database(str(tmp_path))) as database:
        sql = database.sql
        sql.executemany("INSERT INTO maps VALUES (?1, ?1, '', '', 0)", [[1], [2]])
        entries = JournaledEntries(sql, budget)
        for step in range(150):
            map_id, action = random.choice([1, 2]), random.random()
            own, keys = expected[map_id], random.sample(all_keys, random.choice([1, 2, 3, 20]))
            if action < 0.6:
                entries.put(map_id, keys, values := [b"%d-%b" % (step, key) for key in keys])
                own.update(zip(keys, values, strict=True))
            elif action < 0.8:
                entries.delete(map_id, keys)
                expected[map_id] = {key: own[key] for key in own if key not in keys}
            elif action < 0.83:
                entries.drop(map_id)
                own.clear()
            elif action < 0.9:
                entries = JournaledEntries(sql, budget)
            entries.settle()
            assert sum(budget.shares.values()) <= most_bytes or action >= 0.83
            for seen in (entries, JournaledEntries(sql, budget)):
                own = expected[map_id]
                assert list(chain(*seen.pages(map_id))) == sorted(own.items())
                assert list(seen.keys(map_id)) == sorted(own)
                assert [seen.get(map_id, key) for key in all_keys] == list(map(own.get, all_keys))
                assert seen.count(map_id) == seen.counts().get(str(map_id), 0) == len(own)


def test_reading_in_order_sees_the_changes_that_are_made_meanwhile(tmp_path):
    keys = [b"%04d" % number for number in range(500)]
    with closing(Database(str(tmp_path))) as database:
        entries = JournaledEntries(database.sql, MemoryBudget())
        entries.put(1, keys, keys)
        first = next(pages := entries.pages(1))
        entries.delete(1, keys[100:])
        assert [key for key, _ in chain(first, *pages)] == keys[:100]


def rows_in(db, table):
    return db.engine.backend.database.sql.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_busy_keys_stay_in_a_short_journal_until_the_map_is_quiet(tmp_path):
    rows = [{"k": number} for number in range(500)]
    with tailrace.connect(tmp_path) as db:
        db.execute(SCRIPT)
        for _ in range(9):
            db.insert("r", rows)
        assert rows_in(db, "entries") < 100
        assert rows_in(db, "journal") <= 4
        assert db.query("SELECT COUNT(*) AS keys, SUM(n) AS n FROM t") == [{"KEYS": 500, "N": 4500}]
        for _ in range(40):
            db.insert("r", rows[:1])
        assert rows_in(db, "journal") == 0
        assert db.query("SELECT n FROM t WHERE k IN (0, 499)") == [{"N": 49}, {"N": 9}]


def test_journals_that_a_close_has_left_are_read_at_the_next_start(tmp_path, monkeypatch):
    monkeypatch.setattr(journaled_entries, "_SHORT_BYTES", 0)
    for count in (1, 2, 3):
        with tailrace.connect(tmp_path) as db:
            if count == 1:
                db.execute(SCRIPT)
            else:
                assert rows_in(db, "journal")
                assert len(db.query(f"SELECT k FROM t WHERE n = {count - 1}")) == 500
            db.insert("r", [{"k": number} for number in range(500)])
            assert db.query("SELECT n FROM t WHERE k = 7") == [{"N": count}]


@pytest.mark.parametrize(
    "values",
    [
        [("a", 1), ("b", None), ()],
        [("a", (1,)), ("b", [2.5])],
        [[1, [2]], [1, [3]], [1, [(4,)]]],
        [(2**70,), (1,)],
        [[1, [2, [3]]], [[], "x"], None],
        [[1, [2, (3,)]], [{4}]],
    ],
)
def test_packing_many_values_gives_the_bytes_of_packing_each(values):
    assert pack_all(values) == list(map(pack, values))
