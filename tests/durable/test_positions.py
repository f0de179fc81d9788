"""A query gives the rows that it would have given live, however it came to read its records."""

import pytest

from tests.durable.hosts import DAY, MINUTE, NOW, SECOND

SOURCES = """
    CREATE STREAM a (k STRING KEY, v INT) WITH (kafka_topic='a', value_format='JSON');
    CREATE STREAM b (k STRING KEY, v INT) WITH (kafka_topic='b', value_format='JSON');
    CREATE TABLE t (k STRING PRIMARY KEY, v INT) WITH (kafka_topic='t', value_format='JSON');
"""


def row(v, seconds=0, k="x"):
    return {"k": k, "v": v, "ROWTIME": NOW - DAY + seconds * SECOND}


def pairs(first, second):
    return [(name, row(n, 100 * n)) for n in range(3) for name in (first, second)]


# The queries that come first, the last query, the records, and the last query's values.
CASES = {
    "a filtered stream joins another": (
        "CREATE STREAM f AS SELECT * FROM a WHERE v >= 0;",
        """SELECT f.k, f.v AS x, b.v AS y FROM f
           JOIN b WITHIN 1 SECOND GRACE PERIOD 0 SECONDS ON f.k = b.k""",
        pairs("a", "b"),
        [(0, 0), (1, 1), (2, 2)],
    ),
    "a stream joins the latest values of another": (
        "CREATE TABLE l AS SELECT k, LATEST_BY_OFFSET(v) AS v FROM b GROUP BY k;",
        "SELECT a.k, a.v AS x, l.v AS y FROM a JOIN l ON a.k = l.k",
        pairs("b", "a"),
        [(0, 0), (1, 1), (2, 2)],
    ),
    "a stream joins its own average": (
        "CREATE TABLE m AS SELECT k, AVG(v) AS v FROM a GROUP BY k;",
        "SELECT a.k, a.v AS x, m.v AS y FROM a JOIN m ON a.k = m.k",
        [("a", row(v)) for v in (10, 20, 90)],
        [(10, 10), (20, 15), (90, 40)],
    ),
    "two streams are inserted into one, and then windowed": (
        """CREATE STREAM u (k STRING KEY, v INT) WITH (kafka_topic='u', value_format='JSON');
           INSERT INTO u SELECT * FROM a; INSERT INTO u SELECT * FROM b;""",
        """SELECT k, MAX(v) AS x, COUNT(*) AS y FROM u
           WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS) GROUP BY k""",
        pairs("a", "b"),
        [(n, count) for n in range(3) for count in (1, 2)],
    ),
}


def persistent(query):
    return f"CREATE {'TABLE' if 'GROUP BY' in query else 'STREAM'} o AS {query} EMIT CHANGES;"


def feed(db, records):
    for name, record in records:
        db.insert(name, record)


def values(rows):
    return [(each["X"], each["Y"]) for each in rows]


def live(db, before, query, records):
    db.execute(before + persistent(query))
    feed(db, records)
    return db.topic("O")


def started_late(db, before, query, records):
    feed(db, records)
    db.execute(before + persistent(query))
    return db.topic("O")


def all_paused(db, before, query, records):
    db.execute(f"{before}{persistent(query)} PAUSE ALL;")
    feed(db, records)
    db.restart()
    db.execute("RESUME ALL")
    return db.topic("O")


def resumed_last_first(db, before, query, records):
    db.execute(f"{before}{persistent(query)} PAUSE ALL;")
    feed(db, records)
    for query_id in reversed(db.column("SHOW QUERIES")):
        db.execute(f"RESUME {query_id}")
    return db.topic("O")


def pushed(db, before, query, records):
    db.execute(before)
    rows = db.subscribe(f"{query} EMIT CHANGES")
    feed(db, records)
    return rows.poll()


def pushed_from_earliest(db, before, query, records):
    db.execute(f"{before} SET 'auto.offset.reset'='earliest';")
    feed(db, records)
    return db.subscribe(f"{query} EMIT CHANGES").poll()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "way", [live, started_late, all_paused, resumed_last_first, pushed, pushed_from_earliest]
)
def test_every_way_of_running_gives_the_same_rows(hosts, case, way):
    db, (*script, expected) = hosts("data"), CASES[case]
    db.execute(SOURCES)
    assert values(way(db, *script)) == expected


@pytest.mark.parametrize("case", CASES)
def test_paused_queries_in_memory_give_the_same_rows(hosts, case):
    db, (before, query, records, expected) = hosts(None), CASES[case]
    db.execute(f"{SOURCES}{before}{persistent(query)} PAUSE ALL;")
    rows = db.subscribe("SELECT * FROM o EMIT CHANGES")
    feed(db, records)
    assert rows.poll() == []
    db.execute("RESUME ALL")
    assert values(rows.poll()) == expected


@pytest.fixture
def db(hosts):
    host = hosts("data")
    host.execute(SOURCES)
    return host


def test_a_record_finds_the_version_of_its_time_after_compaction(db):
    db.insert("t", [row(n) for n in range(1100)])
    db.insert("a", [row(n) for n in range(100)])
    db.insert("t", row(-1))
    db.wait(30 * MINUTE)
    db.execute("CREATE STREAM o AS SELECT a.k, t.v AS v FROM a JOIN t ON a.k = t.k")
    assert db.column("SELECT v FROM o") == [1099] * 100


def test_a_record_older_than_every_version_finds_the_oldest_and_is_counted(db):
    db.execute("CREATE TABLE m AS SELECT k, MAX(v) AS v FROM a GROUP BY k")
    db.insert("a", [row(n) for n in range(1100)])
    db.wait(30 * MINUTE)
    db.execute("CREATE STREAM o AS SELECT a.k, m.v AS v FROM a JOIN m ON a.k = m.k")
    assert db.column("SELECT v FROM o") == [1099] * 1100
    assert db.skipped == {"old": 1099}


@pytest.mark.parametrize("folder", [None, "data"])
def test_a_window_does_not_time_out_while_the_query_before_it_is_paused(hosts, folder):
    db = hosts(folder)
    db.execute(f"""{SOURCES} CREATE STREAM f AS SELECT * FROM a;
        CREATE TABLE o AS SELECT k, COUNT(*) AS n FROM f WINDOW TUMBLING
          (SIZE 10 MINUTES, GRACE PERIOD 0 SECONDS, IDLE TIMEOUT 1 MINUTE) GROUP BY k EMIT FINAL""")
    for step in range(60):
        if step == 12:
            db.execute("PAUSE CSAS_F_0")
        db.insert("a", {"k": "x", "v": step})
        db.wait(10 * SECOND)
    db.wait(5 * MINUTE)
    assert db.column("SELECT n FROM o") == []
    db.execute("RESUME ALL")
    assert db.column("SELECT n FROM o") == [60]


def test_a_rollup_over_a_compacted_table_has_the_quiet_keys(db):
    db.execute("""CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM a
        WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS, TIME PER KEY) GROUP BY k""")
    db.insert("a", [row(0, 0, "quiet"), row(0, 700, "quiet")])
    db.insert("a", [row(0, n, "busy") for n in range(1300)])
    db.wait(30 * MINUTE)
    db.execute("""CREATE TABLE o AS SELECT k, SUM(n) AS n FROM c
        WINDOW TUMBLING (SIZE 10 MINUTES) GROUP BY k EMIT FINAL""")
    rows = db.query("SELECT k, n FROM o")
    assert sorted(map(tuple, map(dict.values, rows))) == [("busy", 600)] * 2 + [("quiet", 1)]


def test_an_insert_that_replaces_another_goes_on_from_its_position(db):
    db.execute("INSERT INTO b WITH (query_id='one') SELECT * FROM a")
    db.insert("a", row(1))
    db.execute("TERMINATE one")
    db.insert("a", row(2))
    db.restart()
    db.execute("INSERT INTO b SELECT k, v * 10 AS v FROM a")
    db.insert("a", row(3))
    assert db.column("SELECT v FROM b") == [1, 20, 30]


def test_a_query_that_starts_from_now_says_what_it_passes_over(db):
    db.insert("a", [row(1), row(2)])
    assert db.subscribe("SELECT * FROM a EMIT CHANGES").passed_over == 2
    db.execute("SET 'auto.offset.reset'='earliest'")
    assert db.subscribe("SELECT * FROM a EMIT CHANGES").passed_over == 0
