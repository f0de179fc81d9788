"""A join by time finds the right row of a table that a query makes, however its changes arrive."""

from contextlib import closing
from random import Random

import pytest

import tailrace
from tailrace.model.errors import AnalysisError
from tests.durable.hosts import HOUR, Host
from tests.time.cases import DELETED

SOURCES = """
CREATE STREAM s (id BIGINT KEY, ts BIGINT)
  WITH (KAFKA_TOPIC='s', FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE a (id INT PRIMARY KEY, ts BIGINT, v INT, ref BIGINT)
  WITH (KAFKA_TOPIC='a', FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE b (id INT PRIMARY KEY, ts BIGINT, w INT)
  WITH (KAFKA_TOPIC='b', FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE positive AS SELECT id, v, ref FROM a WHERE v > 0;
"""
TABLES = [
    "SELECT id, v * 2 AS x FROM a WHERE v > 0",
    "SELECT id, v + CAST(ref AS INT) AS x FROM positive WHERE ref > 1",
    "SELECT a.id AS id, v * 100 + w AS x FROM a JOIN b ON a.id = b.id",
    "SELECT a.id AS id, IFNULL(w, 50) + v AS x FROM a LEFT JOIN b ON a.id = b.id WHERE v <> 1",
    "SELECT b.id AS id, IFNULL(v, 50) + w AS x FROM a RIGHT JOIN b ON a.id = b.id",
    "SELECT ROWKEY AS id, IFNULL(v, 7) * IFNULL(w, 9) AS x FROM a FULL JOIN b ON a.id = b.id",
    "SELECT p.id AS id, v * 100 + w AS x FROM positive p JOIN b ON ref = b.id",
    "SELECT a.id AS id, IFNULL(w, 50) AS x FROM a LEFT JOIN b ON ref = b.id AND v < w",
    "SELECT a.id AS id, w AS x FROM b JOIN a ON ref = b.id AND v = w",
    "SELECT a.id AS id, IFNULL(w, 50) + IFNULL(p.v, 70) AS x FROM a LEFT JOIN b ON a.ref = b.id "
    "LEFT JOIN positive p ON w = p.id",
    "SELECT ROWKEY AS id, IFNULL(a.v, 50) + IFNULL(p.ref, 70) AS x FROM a JOIN b ON a.id = b.id "
    "FULL JOIN positive p ON a.id = p.id",
]
KEYS, END = (1, 2, 3), 40


def select(table="d", kind="LEFT", clause="FOR SYSTEM_TIME AS OF s.ROWTIME"):
    return f"SELECT s.id AS k, s.ts AS at, x FROM s {kind} JOIN {table} {clause} t ON s.id = t.id"


def history(random):
    """Changes of both tables, in time order. No two have the same time."""
    changes = []
    for ts in range(1, END):
        name, row = random.choice("ab"), {"id": random.choice(KEYS), "ts": ts}
        values = {"v": random.randint(-1, 3), "ref": random.choice([*KEYS, None])}
        values = values if name == "a" else {"w": random.randint(0, 3)}
        changes.append((name, row | ({DELETED: True} if random.random() < 0.15 else values)))
    return changes


def rows_over_time(table, changes, kind):
    """What the table itself holds at each time, if the changes come in order."""
    rows = []
    with tailrace.connect() as db:
        db.execute(f"{SOURCES} CREATE TABLE d AS {table};")
        for name, row in changes:
            db.insert(name, [row])
            held = {each["ID"]: each["X"] for each in db.query("SELECT id, x FROM d")}
            found = (key for key in KEYS if key in held or kind == "LEFT")
            rows += ({"K": key, "AT": row["ts"], "X": held.get(key)} for key in found)
    return rows


def ask_about_all_times(host):
    host.insert("s", [{"id": key, "ts": ts} for ts in range(1, END) for key in KEYS])


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_record_finds_the_row_that_the_table_would_have_held_at_its_time(table, kind):
    random = Random(table + kind)
    expected = rows_over_time(table, changes := history(random), kind)
    random.shuffle(changes)
    with tailrace.connect() as db:
        db.execute(f"{SOURCES} CREATE TABLE d AS {table};")
        joins = [db.subscribe(f"{select(it, kind)} EMIT CHANGES") for it in ("d", f"({table})")]
        for name, row in changes:
            db.insert(name, [row])
        ask_about_all_times(db)
        assert [join.poll() for join in joins] == [expected, expected]


@pytest.mark.parametrize("table", [TABLES[1], TABLES[9]])
def test_data_folder_gives_those_rows_after_a_restart_and_to_later_queries(table, tmp_path):
    random = Random(table)
    expected = rows_over_time(table, changes := history(random), "LEFT")
    random.shuffle(changes)
    with closing(Host(tmp_path)) as host:
        host.execute(f"{SOURCES} CREATE TABLE d AS {table}; CREATE STREAM live AS {select()};")
        for number, change in enumerate(changes):
            host.insert(change[0], [change[1]])
            if number == END // 2:
                host.restart()
        ask_about_all_times(host)
        host.wait(HOUR)
        host.execute(f"CREATE STREAM later AS {select()};")
        asked = ["SELECT * FROM live", "SELECT * FROM later", select(), select(f"({table})")]
        assert [list(host.query(sql)) for sql in asked] == [expected] * 4


@pytest.fixture(params=["memory", "folder"])
def host(request, tmp_path):
    with closing(Host(tmp_path if request.param == "folder" else None)) as host:
        host.execute(SOURCES)
        yield host


def put(host, *changes):
    host.insert("a", [{"id": 1, "ts": ts, "v": v, "ref": 1} for ts, v in changes])


def found_at(host, *times):
    with host.subscribe("SELECT x FROM o EMIT CHANGES") as rows:
        host.insert("s", [{"id": 1, "ts": ts} for ts in times])
        return [row["X"] for row in rows.poll()]


def join_to(host, table, properties=""):
    host.execute(f"CREATE TABLE d {properties} AS {table}; CREATE STREAM o AS {select(clause='')};")


@pytest.mark.parametrize("properties", ["", "WITH (TIMESTAMP='ts')"])
def test_change_that_fails_the_filter_ends_a_version_and_is_not_written(host, properties):
    join_to(host, "SELECT id, ts, v AS x FROM a WHERE v > 0", properties)
    written = host.subscribe("SELECT * FROM d EMIT CHANGES")
    put(host, (10, 1), (40, -1), (20, -1), (30, 3))
    assert found_at(host, 15, 25, 35, 45) == [1, None, 3, None]
    assert [row.get("X") for row in written.poll()] == [1, None, 3]


@pytest.mark.parametrize("is_subquery", [False, True])
def test_every_record_is_a_version_of_a_table_that_keeps_the_newest(host, is_subquery):
    host.execute(
        "CREATE STREAM log (n INT, ts BIGINT, x INT) "
        "WITH (KAFKA_TOPIC='log', VALUE_FORMAT='JSON', TIMESTAMP='ts');"
    )
    newest = (
        "SELECT n AS id, x FROM log QUALIFY ROW_NUMBER() OVER (PARTITION BY n ORDER BY ts DESC) = 1"
    )
    joined = select(f"({newest})" if is_subquery else "d", clause="")
    host.execute(f"CREATE TABLE d AS {newest}; CREATE STREAM o AS {joined};")
    host.insert("log", [{"n": 1, "ts": ts, "x": ts} for ts in (10, 30, 20)])
    assert found_at(host, 15, 25, 35) == [10, 20, 30]
    if host.folder:
        assert [row["X"] for row in host.query(joined)] == [10, 20, 30]
    if not is_subquery:
        with host.subscribe(f"{joined} EMIT CHANGES") as later:
            assert found_at(host, 35) == [row["X"] for row in later.poll()] == [30]


def test_side_of_an_outer_join_has_no_row_before_its_first_version(host):
    join_to(host, "SELECT a.id AS id, IFNULL(w, 0) + v AS x FROM a LEFT JOIN b ON a.id = b.id")
    host.insert("b", [{"id": 1, "ts": 20, "w": 10}])
    put(host, (10, 1))
    assert (found_at(host, 15, 25), host.skipped) == ([1, 11], {})
    assert (found_at(host, 5), host.skipped) == ([1], {"old": 1})


def test_inner_join_logs_a_record_with_no_key(host):
    host.execute(f"CREATE TABLE d AS {TABLES[2]}; CREATE STREAM o AS {select(kind='INNER')};")
    host.insert("s", [{"ts": 5}])
    assert host.skipped == {"bad": 1}


def test_windows_look_up_a_join_of_tables(host):
    counts = "(SELECT id, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 10 MILLISECONDS) GROUP BY id)"
    joined = f"{counts} c JOIN d FOR SYSTEM_TIME AS OF c.WINDOWSTART ON c.id = d.id"
    host.execute(f"CREATE TABLE d AS {TABLES[6]}; CREATE TABLE o AS SELECT c.id, x FROM {joined};")
    put(host, (28, 3), (8, 1), (18, -1))
    host.insert("b", [{"id": 1, "ts": 1, "w": 5}])
    assert found_at(host, 15, 25, 35) == [105, 305]


def test_replaced_query_of_the_table_applies_to_the_join_from_the_next_change(host):
    join_to(host, "SELECT id, v AS x FROM positive")
    pushed = host.subscribe(f"{select()} EMIT CHANGES")
    put(host, (10, 1))
    host.execute("CREATE OR REPLACE TABLE positive AS SELECT id, v, ref FROM a WHERE v > 1;")
    if host.folder:
        host.restart()
    put(host, (30, 2), (20, 1))
    assert found_at(host, 15, 25, 35) == [1, None, 2]
    assert pushed.poll() == []


def test_filter_over_a_join_cannot_change_while_a_stream_is_joined_to_it(host):
    host.execute(f"CREATE TABLE j AS {TABLES[2]};")
    join_to(host, "SELECT id, x FROM j WHERE x > 0")
    with pytest.raises(tailrace.TailraceError, match=r"while CSAS_O_\d+ joins it by time"):
        host.execute("CREATE OR REPLACE TABLE d AS SELECT id, x FROM j WHERE x > 1;")
    host.execute("CREATE OR REPLACE TABLE d AS SELECT id, x, x + 1 AS y FROM j WHERE x > 0;")


def test_joined_table_is_not_dropped_and_takes_no_rows_that_the_join_would_miss(host):
    join_to(host, TABLES[0])
    with pytest.raises(tailrace.TailraceError, match="D is used by CSAS_O"):
        host.execute("DROP TABLE d;")
    with pytest.raises(tailrace.TailraceError, match="only from its query"):
        host.execute("INSERT INTO d VALUES (1, 1);")
    with pytest.raises(tailrace.TailraceError, match="only from its query"):
        host.insert("d", [{"id": 1, "x": 1}])
    host.execute("DROP STREAM o; INSERT INTO d VALUES (1, 1); DROP TABLE d;")


@pytest.mark.parametrize(
    ("table", "column", "cause"),
    [
        ("WITH (TIMESTAMP='t') AS SELECT id, ts + 1 AS t FROM a WHERE v > 0", "t", "TIMESTAMP"),
        (
            "AS SELECT a.id AS id, n FROM a "
            "JOIN (SELECT id, COUNT(*) AS n FROM s GROUP BY id) c ON a.id = c.id",
            "n",
            "subquery that has state",
        ),
        ("AS SELECT id, v FROM a WHERE v > 0", "d.ROWOFFSET", "have no ROWOFFSET"),
    ],
)
def test_join_is_refused_where_it_cannot_find_the_right_row(host, table, column, cause):
    host.execute(f"CREATE TABLE d {table};")
    joined = "s JOIN d FOR SYSTEM_TIME AS OF s.ROWTIME ON s.id = d.id"
    with pytest.raises(tailrace.TailraceError, match=cause):
        host.subscribe(f"SELECT {column} FROM {joined} EMIT CHANGES")


@pytest.mark.parametrize("table", ["newest", "({})"], ids=["table", "subquery"])
@pytest.mark.parametrize("as_of", ["", "FOR SYSTEM_TIME AS OF s.ROWTIME"])
def test_newest_record_with_a_second_sort_key_is_refused(table, as_of):
    """Such a table writes nothing for a record that is out of order, so it has no history."""
    newest = (
        "SELECT k, v FROM changes"
        " QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC, v DESC) = 1"
    )
    with tailrace.connect() as db:
        db.execute(
            "CREATE STREAM changes (k INT, v INT, ts BIGINT)"
            " WITH (kafka_topic='changes', value_format='JSON', timestamp='ts');"
            f"CREATE TABLE newest AS {newest};"
        )
        join = f"JOIN {table.format(newest)} {as_of} t ON s.k = t.k"
        with pytest.raises(AnalysisError, match="ORDER BY has more than the time"):
            db.subscribe(f"SELECT t.v FROM changes s {join} EMIT CHANGES;")
