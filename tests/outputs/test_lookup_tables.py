"""PostgreSQL and SQLite as lookup tables."""

import json

import pytest

LIMITS = """CREATE TABLE limits (k STRING PRIMARY KEY, top DOUBLE, is_on BOOLEAN, since TIMESTAMP)
    WITH (kafka_topic='limits', value_format='JSON');"""
JOIN = f"""{LIMITS} CREATE STREAM r (k STRING KEY, n INT)
    WITH (kafka_topic='r', value_format='JSON');
    SELECT n, top FROM r LEFT JOIN limits ON r.k = limits.k EMIT CHANGES;"""


@pytest.fixture
def limits(db):
    db.execute("CREATE TABLE t (k text, other int, top numeric, is_on boolean, since timestamp)")
    db.execute("INSERT INTO t VALUES ('a', 0, 1.5, TRUE, '1970-01-01 00:00:01')")
    db.execute("INSERT INTO t (k, top) VALUES ('b', 2), ('c', 3)")
    return f"--input limits={db.url}?table=t"


@pytest.mark.parametrize("more", ["", "&refresh=1s", " --data d"])
def test_table_is_loaded_before_a_file_and_the_run_ends_with_the_file(run, limits, more):
    assert run(JOIN, limits + more, [{"k": "b", "n": 1}]) == [(1, 2.0)]


@pytest.mark.parametrize("timed", ["", ", timestamp='since'"])
def test_later_run_gets_only_what_has_changed(run, db, limits, timed):
    script = LIMITS.replace("'JSON'", f"'JSON'{timed}") + "SELECT * FROM limits EMIT CHANGES;"
    db.execute("UPDATE t SET since = '1970-01-01 00:00:01'")
    assert run(script, f"--data d {limits}")[0] == ("a", 1.5, True, 1000)
    assert run(script, f"--data d {limits}") == []
    db.execute("UPDATE t SET top = NULL WHERE k = 'b'")
    db.execute("DELETE FROM t WHERE k = 'c'")
    assert run(script, f"--data d {limits}") == [("c", True), ("b", None, None, 1000)]


def test_row_that_cannot_be_read_costs_only_itself(run, db, limits):
    db.execute("UPDATE t SET since = 'infinity' WHERE k = 'b'")
    assert run(f"{LIMITS} SELECT k, since FROM limits;", limits) == [("a", 1000), ("c", None)]
    assert "1 bad" in run.said


def test_missing_table_or_column_is_named_before_any_record_is_joined(run, db, limits):
    assert run(JOIN, f"--data d {limits}x", [{"k": "b", "n": 1}], status=1) == []
    assert "no table or view" in run.said
    run(JOIN.replace(" top", " tip"), limits, [], status=1)
    assert "has no column TIP" in run.said
    run(JOIN, f"--input r={db.url}?table=t", status=2)
    assert run(JOIN, f"--data d {limits}", []) == [(1, 2.0)]


@pytest.mark.slow
def test_refresh_follows_the_table_for_as_long_as_other_input_comes(folder, db, limits):
    process = folder.start(JOIN, f"--input r=- {limits}&refresh=50ms")

    def top():
        process.stdin.write(json.dumps({"k": "b", "n": 1}).encode() + b"\n")
        return folder.next_row(process)["TOP"]

    assert top() == 2
    for change, wanted in ("UPDATE t SET top = 9", 9), ("DELETE FROM t", None):
        db.execute(change)
        assert any(top() == wanted for _ in range(100_000))
    db.execute("DROP TABLE t")
    assert b"keeps its rows" in process.stderr.readline()
    assert top() is None
    process.stdin.close()
    assert process.wait(30) == 0
