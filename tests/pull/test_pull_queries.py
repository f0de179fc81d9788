"""What a pull query sees, how it is stopped, and what it asks a backend for."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from random import Random
from threading import Event

import pytest

import tailrace
from tailrace.model.errors import Script

SETUP = """
CREATE STREAM readings (device STRING KEY, ts BIGINT, watts INT, note STRING)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts', timestamp_unit='MILLISECONDS');
CREATE TABLE totals AS SELECT device, COUNT(*) AS n FROM readings GROUP BY device;
CREATE TABLE hourly AS SELECT device, MAX(watts) AS peak FROM readings
  WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY device;
CREATE TABLE limits (device STRING PRIMARY KEY, ts BIGINT, most INT)
  WITH (kafka_topic='l', value_format='JSON', timestamp='ts');
"""
HOUR = 3_600_000
DAY = 24 * HOUR


@pytest.fixture(params=["memory", "folder"])
def db(request, tmp_path):
    with tailrace.connect(tmp_path if request.param == "folder" else None) as db:
        db.execute(SETUP)
        yield db


in_a_folder = pytest.mark.parametrize("db", ["folder"], indirect=True)


def rows(db, sql, *parameters):
    return [tuple(row.values()) for row in db.query(sql, parameters)]


def devices(count):
    return [{"device": f"d{number}", "ts": 0, "watts": number} for number in range(count)]


def test_a_query_needs_no_from(db):
    assert db.query("SELECT 1") == [{"KSQL_COL_0": 1}]
    assert rows(db, "SELECT UCASE(?) word, COUNT(*) n", "a") == [("A", 1)]
    assert rows(db, "SELECT 1 WHERE FALSE") == []


def test_aggregates_give_one_row_over_no_rows(db):
    sql = "SELECT COUNT(*), MAX(n), AVG(n), SUM(n), COLLECT_LIST(n) FROM totals"
    assert rows(db, sql) == [(0, None, None, None, None)]
    assert rows(db, f"{sql} HAVING COUNT(*) > 0") == rows(db, f"{sql} GROUP BY device") == []


def test_the_new_words_are_still_names(db):
    db.execute("""
        CREATE TABLE order (offset INT PRIMARY KEY, desc INT, nulls INT, order INT)
          WITH (kafka_topic='o', value_format='JSON');
        INSERT INTO order VALUES (1, 5, NULL, 0), (2, 6, 1, 0), (3, 6, 2, 0);""")
    sql = "SELECT offset first, order asc FROM order offset ORDER BY desc DESC, nulls NULLS LAST"
    assert rows(db, f"{sql} LIMIT ? OFFSET ?", 5, 1) == [(3, 0), (1, 0)]
    assert rows(db, "SELECT order.desc FROM order order ORDER BY order, 1 OFFSET 2") == [(6,)]


def test_a_windowed_table_is_grouped_rolled_up_and_joined(db):
    times = [0, HOUR, DAY, DAY + HOUR]
    db.insert("readings", [{"device": "a", "ts": ts, "watts": ts // HOUR} for ts in times])
    db.insert("limits", [{"device": "a", "ts": 0, "most": 7}])
    assert rows(db, "SELECT MAX(peak) FROM hourly WHERE WINDOWSTART < ?", DAY) == [(1,)]
    daily = "SELECT WINDOWSTART, MAX(peak) FROM hourly h {} WINDOW TUMBLING (SIZE 1 DAY) ORDER BY 1"
    join = "JOIN limits l ON h.device = l.device"
    assert rows(db, daily.format("")) == rows(db, daily.format(join)) == [(0, 1), (DAY, 25)]
    assert rows(db, f"SELECT peak FROM hourly h {join} WHERE peak > most") == [(24,), (25,)]


@in_a_folder
def test_a_record_finds_the_row_of_its_own_time_however_old(db):
    versions = [(0, 1), (10 * DAY, 2), (30 * DAY, 3), (90 * DAY, 4)]
    db.insert("limits", [{"device": "a", "ts": ts, "most": most} for ts, most in versions])
    db.insert("limits", [{"device": "a", "ts": 95 * DAY, "$deleted": True}])
    db.insert("readings", [{"device": "a", "ts": day * DAY} for day in (99, 40, 5, 20, 91)])
    sql = "SELECT most FROM readings r LEFT JOIN limits l ON r.device = l.device ORDER BY r.ts"
    assert rows(db, sql) == [(1,), (2,), (3,), (4,), (None,)]


@in_a_folder
def test_time_weighted_averages_do_not_depend_on_the_stored_order(db):
    readings = [{"device": "a", "ts": 700 * step, "watts": step % 7} for step in range(60)]
    db.insert("readings", [*readings, *({**each, "device": "b"} for each in readings[::-1])])
    sql = "SELECT TIME_WEIGHTED_AVG(watts) FROM readings WINDOW TUMBLING (SIZE 10 SECONDS)"
    a, b = (rows(db, f"{sql} WHERE device = ? GROUP BY device", each) for each in "ab")
    assert len(a) == 5 and a == b


@pytest.mark.parametrize("limit", ["", "LIMIT 3 OFFSET 1", "LIMIT 6000"])
def test_a_sort_that_leaves_memory_keeps_equal_rows_in_order(db, limit, monkeypatch):
    monkeypatch.setattr("tailrace.engine.sorts._SORT_BYTES", 100_000)
    random = Random(1)
    db.insert("limits", [{**row, "most": random.randrange(9)} for row in devices(7000)])
    everything = sorted(rows(db, "SELECT device, most FROM limits"), key=lambda row: -row[1])
    part = {"": slice(None), "LIMIT 6000": slice(6000)}.get(limit, slice(1, 4))
    assert rows(db, f"SELECT device, most FROM limits ORDER BY 2 DESC {limit}") == everything[part]


def test_values_of_every_kind_sort_both_ways(db):
    db.insert("limits", [{"device": str(most), "ts": 0, "most": most} for most in (4, -1, 0, 25)])
    kinds = ["most * 1.000000000000000000000000000001", "FROM_UNIXTIME(most)", "most > 0, most"]
    for key in [*kinds, "BIGINT_FROM_BYTES(TO_BYTES('00000000', 'ascii')) + most"]:
        down = key.replace("0, most", "0 DESC, most")
        assert rows(db, f"SELECT most FROM limits ORDER BY {key}") == [(-1,), (0,), (4,), (25,)]
        assert rows(db, f"SELECT most FROM limits ORDER BY {down} DESC")[::3] == [(25,), (-1,)]
    sql = "SELECT most FROM limits ORDER BY"
    assert rows(db, f"{sql} TO_BYTES(device, 'utf8') DESC") == [(4,), (25,), (0,), (-1,)]
    assert rows(db, f"{sql} SQRT(most) DESC") == [(-1,), (25,), (4,), (0,)]  # NaN is highest.
    assert rows(db, "SELECT DISTINCT ARRAY[SIGN(most) * 0], 1.5 FROM limits") == [
        ([0], Decimal("1.5"))
    ]
    drawn = rows(db, "SELECT RANDOM() r FROM limits ORDER BY r")
    assert drawn == sorted(drawn)


@pytest.fixture
def paused(db):
    """Start a query in a thread, and return once its function PAUSE has been reached."""
    reached, go_on = Event(), Event()

    @db.function
    def pause(n: int) -> int:
        reached.set()
        assert go_on.wait(30)
        return n

    def start(sql):
        future = thread.submit(rows, db, sql)
        assert reached.wait(30)
        return lambda: go_on.set() or future.result()

    with ThreadPoolExecutor(1) as thread:
        yield start
        go_on.set()


def test_a_query_sees_one_moment_and_holds_nothing_up(db, paused):
    db.insert("readings", devices(3000))
    finish = paused(
        "SELECT SUM(PAUSE(t.n)), MAX(peak) FROM hourly h JOIN totals t ON h.device = t.device"
    )
    db.insert("readings", [{**row, "watts": 10_000} for row in devices(4000)])
    assert rows(db, "SELECT n FROM totals WHERE device = 'd1'") == [(2,)]
    db.execute("DROP TABLE hourly DELETE TOPIC;")
    assert finish() == [(3000, 2999)]


@pytest.mark.parametrize("stop", ["cancel", "close"])
def test_a_query_can_be_stopped_from_another_thread(db, paused, stop):
    db.insert("readings", devices(100))
    finish = paused("SELECT SUM(PAUSE(n)) FROM totals")
    getattr(db, stop)()
    with pytest.raises(tailrace.QueryStopped):
        finish()


def test_a_query_stops_at_its_time_limit(db):
    db.insert("readings", devices(2000))
    joins = (f"JOIN totals {alias} ON a.n = {alias}.n" for alias in "bcde")
    endless = f"SELECT COUNT(*) FROM totals a {' '.join(joins)}"
    with pytest.raises(tailrace.QueryStopped, match=r"time limit of 0\.1 s"):
        db.query(endless, timeout=0.1)
    with pytest.raises(tailrace.QueryStopped, match=r"time limit of 0\.02 s"):
        db.execute(f"SET 'query.timeout.ms' = '20'; {endless};")
    with pytest.raises(tailrace.AnalysisError, match="whole number of milliseconds"):
        db.execute("SET 'query.timeout.ms' = 'soon'; SELECT 1;")


def test_a_limit_ends_the_work_inside_one_record(db):
    db.insert("readings", devices(200))
    joins = [f"JOIN totals {alias} ON a.n = {alias}.n" for alias in "bcdefg"]
    assert rows(db, f"SELECT a.n FROM totals a {' '.join(joins)} LIMIT 2") == [(1,), (1,)]
    sql = f"SELECT b.device, c.device FROM totals a {' '.join(joins[:2])} WHERE a.device = 'd1'"
    assert len(set(found := rows(db, sql))) == len(found) == 200 * 200


def test_what_a_query_leaves_out_is_counted(db):
    db.insert("limits", devices(5))
    assert rows(db, "SELECT most FROM limits GROUP BY most") == []
    assert db.skipped == {"bad": 5} and "GROUP BY" in db.log[0].message


def test_each_scan_asks_only_for_what_it_needs(db):
    sql = """SELECT SUM(watts) FROM readings r JOIN hourly h ON r.device = h.device
      WHERE r.ts >= 5 AND r.ROWTIME < 9 AND h.device IN ('a', 'b') AND h.WINDOWSTART = 0"""
    with db.engine.transaction() as engine:
        stream, table = engine.plan(next(engine.parse(Script("q", sql)))).requests
    assert (stream.columns, stream.times, stream.keys) == ({0, 1, 2}, (5, 8), None)
    assert (table.columns, table.keys, table.windows.starts) == ({0}, (("a",), ("b",)), (0, 0))
