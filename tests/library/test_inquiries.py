"""Pull queries, SHOW, DESCRIBE, EXPLAIN and PRINT."""

import pytest

import tailrace


@pytest.fixture
def db(db):
    rows = [("a", 1, 0), ("b", 2, 1), ("a", 4, 60_000), ("it's", 8, 120_000)]
    db.insert("readings", [dict(zip(("device", "watts", "ROWTIME"), r, strict=True)) for r in rows])
    return db


@pytest.mark.parametrize(
    ("sql", "parameters", "values"),
    [
        ("SELECT total FROM totals WHERE device = ?", ["a"], [5]),
        ("SELECT total FROM totals WHERE device = ?", ["it's"], [8]),
        ("SELECT total FROM totals WHERE device = ?", ["a' OR 'x' = 'x"], []),
        ("SELECT total FROM totals WHERE device IN ('b', 'z', 'b')", [], [2]),
        ("SELECT total FROM totals WHERE device = 'a' AND total > 5", [], []),
        ("SELECT total * 2 FROM totals WHERE total > ?", [2], [10, 16]),
        ("SELECT total FROM totals LIMIT 2", [], [5, 2]),
        ("SELECT total FROM totals LIMIT 0", [], []),
        ("SELECT ROWTIME FROM totals WHERE device = 'a'", [], [60_000]),
        ("SELECT peak FROM peaks WHERE device = 'a'", [], [1, 4]),
        ("SELECT peak FROM peaks WHERE device = 'a' AND WINDOWEND <= 60000", [], [1]),
        ("SELECT peak FROM peaks WHERE WINDOWSTART >= '1970-01-01T00:01'", [], [4]),
    ],
)
def test_pull_query_reads_the_current_rows(db, sql, parameters, values):
    assert [value for row in db.query(sql, parameters) for value in row.values()] == values


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT * FROM readings", "keeps no history"),
        ("SELECT * FROM totals EMIT CHANGES", "subscribe"),
        ("SELECT * FROM totals PARTITION BY device", "PARTITION BY"),
        ("SELECT ROWOFFSET AS o FROM totals", "ROWOFFSET"),
        ("SELECT * FROM totals WHERE device = ?", r"\?"),
        ("DROP TABLE totals", "not a query"),
        ("SHOW TABLES; SHOW STREAMS", "One statement"),
        ("DESCRIBE total", "Did you mean TOTALS"),
        ("DESCRIBE FUNCTION abz", "Did you mean ABS"),
        ("EXPLAIN nothing", "no query NOTHING"),
    ],
)
def test_query_refuses_what_it_cannot_answer(db, sql, words):
    with pytest.raises(tailrace.TailraceError, match=words):
        db.query(sql)


def test_changing_a_result_does_not_change_the_table(db):
    db.execute("CREATE TABLE lists AS SELECT device, ARRAY[total] AS items FROM totals;")
    sql = "SELECT items FROM lists WHERE device = 'b'"
    db.query(sql)[0]["ITEMS"].clear()
    assert db.query(sql) == [{"ITEMS": [2]}]


@pytest.mark.parametrize(
    ("sql", "first_cells"),
    [
        ("SHOW STREAMS", ["READINGS"]),
        ("LIST TABLES EXTENDED", ["PEAKS", "TOTALS"]),
        ("SHOW TOPICS", ["PEAKS", "TOTALS", "r"]),
        ("CREATE TYPE bay AS INT; SHOW TYPES", ["BAY"]),
        ("DEFINE a = '1'; SHOW VARIABLES", ["A"]),
        ("SET 'auto.offset.reset' = 'latest'; SHOW PROPERTIES", ["auto.offset.reset"]),
        ("DESCRIBE readings", ["DEVICE", "WATTS"]),
    ],
)
def test_listing(db, sql, first_cells):
    assert [next(iter(row.values())) for row in db.execute(sql)] == first_cells


def test_function_is_listed_and_described(db):
    assert {"NAME": "EXPLODE", "TYPE": "TABLE"} in db.query("SHOW FUNCTIONS")
    assert "Add up" in db.query("DESCRIBE FUNCTION sum")[0]["DESCRIPTION"]


def test_query_is_explained_and_paused_by_the_id_that_show_gives(db):
    query_id = db.query("SHOW QUERIES")[0]["ID"]
    assert "SUM(" in "".join(row["PLAN"] for row in db.query(f"EXPLAIN {query_id}"))
    db.execute(f"PAUSE {query_id};")
    assert [row["STATUS"] for row in db.query("SHOW QUERIES")] == ["PAUSED", "RUNNING"]


def test_explain_starts_nothing(db):
    assert db.query("EXPLAIN CREATE STREAM copy AS SELECT * FROM readings")
    assert len(db.query("SHOW STREAMS")) == 1


def test_print_follows_a_topic(db):
    records = db.subscribe("PRINT r LIMIT 1")
    db.insert("readings", [{"device": "c", "watts": 3, "ROWTIME": 120_001}] * 2)
    assert list(records) == [{"ROWTIME": 120_001, "DEVICE": "c", "WATTS": 3}]
