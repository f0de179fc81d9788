"""SQL from other engines is told the form that works here, and skipped records are reported."""

import pytest

import tailrace
from tailrace.model.errors import AnalysisError, ParseError

HOUR = "ts, INTERVAL '1' HOUR"


@pytest.fixture
def db(tmp_path):
    with tailrace.connect(tmp_path / "data") as db:
        db.execute(
            "CREATE STREAM s (k STRING, v INT, ts TIMESTAMP)"
            " WITH (kafka_topic='s', value_format='JSON');"
        )
        db.insert("s", [{"k": "ab", "v": 1}, {"k": "ab", "v": 3}, {"v": 5}])
        yield db


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("SELECT MEDIAN(v) FROM s", "PERCENTILE(value, 0.5)"),
        ("SELECT k, median(v) FROM s GROUP BY k", "PERCENTILE(value, 0.5)"),
        ("SELECT PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY v) FROM s", "PERCENTILE(value"),
        ("SELECT TO_CHAR(ts, 'YYYY') FROM s", "FORMAT_TIMESTAMP("),
        ("SELECT * FROM TABLE(TUMBLE(TABLE s, DESCRIPTOR(ts), 1))", "WINDOW TUMBLING"),
        (f"SELECT COUNT(*) FROM s GROUP BY TUMBLE({HOUR})", "WINDOW TUMBLING"),
        (f"SELECT TUMBLE_START({HOUR}), SUM(v) FROM s GROUP BY k, TUMBLE({HOUR})", "WINDOWSTART"),
        ("SELECT DISTINCT ON (k) k, v FROM s", "ROW_NUMBER()"),
        ("SELECT POSITION('b' IN k) FROM s", "INSTR(text, part)"),
        ("SELECT SUBSTRING(k FROM 2 FOR 1) FROM s", "SUBSTRING(text, position, length)"),
        ("SELECT SUBSTRING(k, POSITION('b' IN k)) FROM s", "INSTR(text, part)"),
    ],
)
def test_foreign_form_names_the_supported_one(sql, advice, db):
    with pytest.raises((AnalysisError, ParseError)) as caught:
        db.query(sql)
    assert advice in caught.value.fix


def test_advice_for_distinct_on_gives_the_last_row_of_each_key(db):
    db.execute("INSERT INTO s (rowtime, k, v) VALUES (1, 'c', 7), (3, 'c', 8), (2, 'c', 9);")
    last = "QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ROWTIME DESC) = 1"
    assert db.query(f"SELECT v FROM s WHERE k = 'c' {last}") == [{"V": 8}]


def test_skipped_record_with_no_place_is_logged_without_one(db, caplog):
    assert db.query("SELECT k, SUM(v) AS n FROM s GROUP BY k") == [{"K": "ab", "N": 4}]
    assert caplog.messages[0].startswith("bad record: ")
