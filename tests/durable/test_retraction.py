"""Whatever rows came and went, an aggregate is what its current rows give when computed anew."""

import sqlite3
from contextlib import closing
from fractions import Fraction
from math import inf, isfinite, nan, sqrt
from pathlib import Path
from random import Random

import pytest

from tailrace.model.text import double_text
from tests.durable.hosts import MINUTE, NOW

DUMP = Path(__file__).with_name("format_1_residue.dump")
TABLE = """CREATE TABLE t (id STRING PRIMARY KEY, g STRING, v DOUBLE, w DOUBLE)
  WITH (kafka_topic='t', value_format='JSON');"""
# Only a query can make NaN and infinity, so `v` comes in as text.
COMPUTED_TABLE = """CREATE TABLE texts (id STRING PRIMARY KEY, g STRING, v STRING, w DOUBLE)
  WITH (kafka_topic='texts', value_format='JSON');
CREATE TABLE t AS SELECT id, g, CAST(v AS DOUBLE) AS v, w FROM texts;"""
READINGS = """CREATE STREAM r (dev STRING KEY, ts BIGINT, v DOUBLE)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
OUTLIERS = [3.4e38, -1e17, 1e200, 1.7e308, 1.7e308, -1.7e308, 5e-324, inf, -inf, nan]
FOLDERS = pytest.mark.parametrize("folder", [None, "data"])


class Total:
    def init(self):
        return 0.0

    def add(self, state, value: float):
        if value == 13:
            raise ValueError("unlucky")
        return state + value

    def retract(self, state, value: float):
        return state - value

    def merge(self, state, other):
        return state + other

    def result(self, state) -> float:
        return state


class Whole(Total):
    def add(self, state, value: int):
        return super().add(state, value)


def rounded(exact):
    return float(exact) if abs(exact) < 2**1024 - 2**970 else inf if exact > 0 else -inf


def total(values, divisor=1):
    if not all(map(isfinite, values)):
        return sum(value for value in values if not isfinite(value))
    return rounded(Fraction(sum(map(Fraction, values)), divisor))


def covariance(xs, ys):
    xs, ys = list(map(Fraction, xs)), list(map(Fraction, ys))
    x_mean, y_mean = sum(xs) / len(xs), sum(ys) / len(ys)
    return sum((x - x_mean) * (y - y_mean) for x, y in zip(xs, ys, strict=True)) / (len(xs) - 1)


def variance(values):
    if not all(map(isfinite, values)):
        return nan
    return rounded(covariance(values, values)) if len(values) > 1 else 0.0


def correlation(xs, ys):
    if len(xs) < 2 or not all(map(isfinite, xs)):
        return nan
    both, spreads = covariance(xs, ys), covariance(xs, xs) * covariance(ys, ys)
    return sqrt(both * both / spreads) * (-1 if both < 0 else 1) if spreads else nan


MODELS = {
    "SUM(v)": lambda vs, ws: total(vs),
    "SUM(v) FILTER (WHERE w > 4)": lambda vs, ws: total(
        [v for v, w in zip(vs, ws, strict=True) if w > 4]
    ),
    "SUM_LIST(ARRAY[v])": lambda vs, ws: total(vs),
    "AVG(v)": lambda vs, ws: total(vs, len(vs)) if vs else None,
    "VAR_SAMP(v)": lambda vs, ws: variance(vs),
    "STDDEV_SAMP(v)": lambda vs, ws: sqrt(variance(vs)),
    "CORRELATION(v, w)": correlation,
    "COUNT(v)": lambda vs, ws: len(vs),
}
RESIDUE_SCRIPT = f"""{TABLE} CREATE TABLE o AS SELECT g, COLLECT_LIST(id) AS ids,
  {", ".join(f"{call} AS a{n}" for n, call in enumerate(MODELS))}, total(v) AS own
  FROM t GROUP BY g;"""


def value(random):
    return random.choice(OUTLIERS) if random.random() < 0.15 else random.randrange(1, 999) / 10


def results(row, count):
    return [row[f"A{number}"] for number in range(count)]


def check_totals(db, rows):
    for found in db.query("SELECT * FROM o"):
        own = [row for row in rows.values() if row["g"] == found["G"] and row["v"] is not None]
        vs, ws = [row["v"] for row in own], [row["w"] for row in own]
        expected = [model(vs, ws) for model in MODELS.values()]
        assert repr(results(found, len(MODELS))) == repr(expected), own
        if all(0 < v < 100 for v in vs):
            assert found["OWN"] == pytest.approx(sum(v for v in vs if v != 13), abs=1e-10), own


@FOLDERS
@pytest.mark.parametrize("seed", range(3))
def test_table_aggregates_are_those_of_the_current_rows(hosts, folder, seed):
    random, db, rows = Random(seed), hosts(folder, Total), {}
    db.execute(RESIDUE_SCRIPT.replace(TABLE, COMPUTED_TABLE))
    for step in range(150):
        key = random.choice("abcdef")
        v = random.choice([None, 13.0]) if random.random() < 0.1 else value(random)
        rows[key] = {"id": key, "g": random.choice("xxxy"), "v": v, "w": random.randrange(99) / 10}
        if random.random() < 0.1:
            del rows[key]
        text = None if v is None else double_text(v)
        db.insert(
            "texts", [rows[key] | {"v": text} if key in rows else {"id": key, "$deleted": True}]
        )
        if folder and step % 50 == 25:
            db.restart()
        check_totals(db, rows)


def test_residue_that_format_1_stored_goes_with_the_next_change(hosts, tmp_path):
    """The first release ran RESIDUE_SCRIPT, and took a = 100, b = 3.4e38 and b = 20 in group x."""
    (tmp_path / "old").mkdir()
    with closing(sqlite3.connect(tmp_path / "old" / "tailrace.db")) as sql:
        sql.executescript(f"PRAGMA synchronous = OFF; {DUMP.read_text()}")
    db = hosts("old", Total)
    assert db.column("SELECT a0 FROM o") == [20]
    rows = {"a": {"id": "a", "g": "x", "v": 100.0, "w": 1.0}}
    rows["b"] = {"id": "b", "g": "x", "v": 20.0, "w": 5.0}
    for key, v in [("c", 0.5), ("a", 7.0), ("b", 1.0)]:
        rows[key] = {"id": key, "g": "x", "v": v, "w": v}
        db.insert("t", [rows[key]])
        check_totals(db, rows)
        db.restart()
    assert db.column("SELECT ids FROM o") == [["c", "a", "b"]]


def test_row_that_a_users_aggregate_refused_is_not_retracted(hosts):
    db = hosts(None, Whole)
    db.execute(f"{TABLE} CREATE TABLE o AS SELECT g, whole(CAST(v AS INT)) FROM t GROUP BY g;")
    db.insert("t", [{"id": key, "g": "x", "v": v} for key, v in [("a", 1), ("b", 13), ("b", 2)]])
    assert db.counts("o") == {"x": 3}


def test_list_with_a_limit_shows_the_first_of_the_current_rows(hosts):
    db = hosts(None)
    db.execute(f"""{TABLE} SET 'ksql.functions.collect_list.limit' = '2';
      CREATE TABLE o AS SELECT g, COLLECT_LIST(v) FROM t GROUP BY g;""")
    changes = [("a", 1), ("b", 2), ("c", 3), ("d", 2), ("d", 4), ("a", 5)]
    db.insert("t", [{"id": key, "g": "x", "v": v} for key, v in changes])
    assert db.counts("o") == {"x": [2, 3]}


WINDOWED = [
    "SUM(v)",
    "AVG(v)",
    "VAR_SAMP(v)",
    "CORRELATION(v, v * v)",
    "SUMMARY(v)->MEAN",
    "total(v)",
]
LISTED = ", ".join(f"{call} AS a{number}" for number, call in enumerate(WINDOWED))


def check_window(found, values):
    """Windows add doubles as they come, so they are compared only once the outliers have gone."""
    if all(0 < v < 100 for v in values):
        mean, squares = total(values, len(values)), [v * v for v in values]
        expected = [total(values), mean, variance(values), correlation(values, squares), mean]
        expected.append(total([v for v in values if v != 13]))
        assert results(found, 6) == pytest.approx(expected, nan_ok=True, abs=1e-9), values
        return 1
    return 0


@FOLDERS
def test_rollup_is_that_of_its_childrens_current_rows(hosts, folder):
    random, db, children, checked = Random(0), hosts(folder, Total), {}, 0
    db.execute(f"""{READINGS} CREATE TABLE c AS SELECT dev, LATEST_BY_OFFSET(v) AS v FROM r
        WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY dev;
      CREATE TABLE o AS SELECT dev, {LISTED} FROM c WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY dev;""")
    for _ in range(100):
        children[minute := random.randrange(5)] = value(random)
        db.insert("r", [{"dev": "a", "ts": NOW + minute * MINUTE, "v": children[minute]}])
        checked += check_window(db.query("SELECT * FROM o")[0], list(children.values()))
    assert checked > 20


@FOLDERS
def test_sliding_window_is_that_of_the_rows_in_it(hosts, folder):
    random, db = Random(0), hosts(folder, Total)
    db.execute(READINGS)
    query = f"SELECT {LISTED} FROM r WINDOW SLIDING (SIZE 4 SECONDS) GROUP BY dev EMIT CHANGES"
    changes, values = db.subscribe(query), [value(random) for _ in range(100)]
    db.insert("r", [{"dev": "a", "ts": NOW + n * 1000, "v": v} for n, v in enumerate(values)])
    windows = (values[max(end - 4, 0) : end + 1] for end in range(100))
    assert sum(map(check_window, changes.poll(), windows)) > 20


@FOLDERS
@pytest.mark.parametrize("seed", range(3))
def test_time_weighted_rollup_forgets_a_child_that_is_deleted_or_null(hosts, folder, seed):
    random, db, children = Random(seed), hosts(folder), {}
    db.execute(f"""{READINGS} CREATE TABLE c AS SELECT dev, LATEST_BY_OFFSET(v) AS v FROM r
        WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY dev HAVING LATEST_BY_OFFSET(v) > 0;
      CREATE TABLE o WITH (format='JSON') AS SELECT (v < 5) AS low,
        TIME_WEIGHTED_AVG(NULLIF(v, 1e0)) AS mean FROM c
        WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY (v < 5);""")
    db.now_ms += 60 * MINUTE
    db.insert("r", [{"dev": "z", "ts": NOW + 60 * MINUTE, "v": 9}])  # Stream time ends the hour.
    for step in range(80):
        dev, minute, v = random.choice("ab"), random.randrange(0, 60, 20), random.randrange(9)
        db.insert("r", [{"dev": dev, "ts": NOW + minute * MINUTE, "v": v}])
        children.pop((dev, minute), None)  # Of those with one time, the last to arrive counts.
        children[dev, minute] = v
        if folder and step == 40:
            db.restart()
        for row in db.query(f"SELECT * FROM o WHERE WINDOWSTART = {NOW}"):
            held = {at: v for (_, at), v in children.items() if v > 1 and (v < 5) == row["LOW"]}
            minutes = range(min(held, default=60), 60)
            values = [held[max(at for at in held if at <= minute)] for minute in minutes]
            assert row["MEAN"] == (total(values, len(values)) if values else None)
