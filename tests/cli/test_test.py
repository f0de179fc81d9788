"""`tailrace test`: above all, that a test which should fail does."""

import pytest

SETUP = """--@test: doubling
CREATE STREAM s (id INT KEY, v INT) WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM o AS SELECT id, v * 2 AS v FROM s;
INSERT INTO s (rowtime, id, v) VALUES (7, 1, 5);
"""
PASSING = SETUP + "ASSERT VALUES o VALUES (1, 10);\n"
WRONG_SQL = "--@test: t\n{}\nDROP STREAM missing;\n"


def verdict(folder, text, status, arguments=""):
    folder.write("t.sql", text)
    done = folder.call(f"test t.sql {arguments}", status)
    return done.stdout + done.stderr


def test_failure_shows_its_position_and_both_rows_and_the_next_test_runs(folder):
    shown = verdict(folder, SETUP + "ASSERT VALUES o (rowtime, v) VALUES (7, 11);\n" + PASSING, 1)
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert lines[:2] == ["FAIL t.sql:1: doubling", "t.sql:5:1: The next row of O differs in V."]
    assert lines[6:8] == ["expected | 7 | 11", "actual | 7 | 10"]
    assert lines[-2:] == ["ok t.sql:6: doubling", "1 passed, 1 failed."]


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("ASSERT VALUES o VALUES (1, NULL);", "differs in V"),
        ("ASSERT VALUES o (rowtime) VALUES (8);", "differs in ROWTIME"),
        ("ASSERT NULL VALUES o KEY (1);", "whether it is a deletion"),
        ("ASSERT VALUES o VALUES (1, 10); ASSERT VALUES o VALUES (1, 10);", "no further row"),
        ("ASSERT VALUES o VALUES (1, 10); INSERT INTO s VALUES (2, 2);", "1 more row"),
        ("INSERT INTO s VALUES (2, 2); ASSERT VALUES o (id) VALUES (1); DROP STREAM o;", "1 more"),
        ("INSERT INTO s VALUES (2, 2000000000); ASSERT VALUES o (id) VALUES (3);", "Logged as bad"),
        ("ASSERT TABLE o (id INT PRIMARY KEY, v INT);", "O is a stream"),
        ("ASSERT STREAM p (id INT KEY, v INT);", "no stream or table P"),
        ("ASSERT STREAM o (id INT KEY, v BIGINT);", "actual:   ID INTEGER KEY, V INTEGER"),
        ("ASSERT STREAM o WITH (kafka_topic='o');", "another KAFKA_TOPIC"),
        ("ASSERT STREAM o WITH (format='JSON');", "KAFKA/JSON"),
        ("ASSERT STREAM o WITH (timestamp='v');", "another TIMESTAMP"),
        ("ASSERT TOPIC p;", "no topic p"),
        ("ASSERT NOT EXISTS TOPIC s;", "There is a topic s"),
        ("--@expected.error: SqlError", "there was none"),
        ("--@expected.error: KsqlException\nASSERT VALUES o VALUES (1, 0);", "differs in V"),
    ],
)
@pytest.mark.slow
def test_assertion_that_does_not_hold_fails(folder, rest, words):
    assert words in verdict(folder, SETUP + rest, 1)


@pytest.mark.parametrize(
    "text",
    [
        PASSING + "ASSERT VALUES s VALUES (1, 5);",
        PASSING + "ASSERT STREAM o WITH (value_format='json', key_format='KAFKA', partitions=1);",
        PASSING + "INSERT INTO s VALUES (LEN('\n--@nothing'), 0); ASSERT VALUES o VALUES (11, 0);",
        SETUP + "--@expected.error: java.lang.AssertionError\nASSERT VALUES o VALUES (1, 0);",
        WRONG_SQL.format("--@expected.error: io.confluent.ksql.util.KsqlStatementException"),
        WRONG_SQL.format("--@expected.error: AnalysisError\n--@expected.message: MISSING"),
    ],
)
def test_test_that_holds_passes(folder, text):
    assert verdict(folder, text, 0).endswith("1 passed, 0 failed.\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no tests"),
        ("-- @test: only a comment\nSHOW STREAMS;", "has no tests"),
        ("DROP TYPE IF EXISTS a;\n" + PASSING, "t.sql:1:1: This is not inside a test"),
        ("--@clock: 0\n" + PASSING, "not inside a test"),
        ("--@test: empty\n" + PASSING, "has no statements"),
        (PASSING + "--@expect.error: SqlError", "Did you mean expected.error?"),
        (PASSING + "--@expected.error: SqlEror", "Did you mean SqlError?"),
        (PASSING + "--@clock: noon", "noon is not a time"),
        (PASSING + "--@test:", "has no value"),
        (PASSING + "SELECT * FROM o EMIT CHANGES;", "nowhere to show"),
        (SETUP + "ASSERT VALUES o (w) VALUES (1);", "has no column W"),
        (WRONG_SQL.format(""), "t.sql:3:13"),
        (WRONG_SQL.format("--@expected.error: ParseError"), "the test expects ParseError"),
        (WRONG_SQL.format("--@expected.message: DROP STREAM missing"), "saying"),
        ("--@test: a\n--@expected.error: ParseError\nSELECT `;\n" + PASSING, "never closed"),
    ],
)
@pytest.mark.slow
def test_wrong_file_or_sql_is_an_error(folder, text, words):
    assert words in verdict(folder, text, 2)


def test_folder_stands_for_its_files_and_functions_are_loaded(folder):
    folder.write("twice.py", "def twice(v: int) -> int:\n    return 2 * v\n")
    (folder.path / "suite").mkdir()
    assert "holds no .sql file" in folder.call("test suite", 2).stderr
    folder.write("suite/u.sql", PASSING.replace("v * 2", "twice(v)"))
    assert "2 passed" in verdict(folder, PASSING, 0, "suite --functions twice.py")
