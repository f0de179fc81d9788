"""What statements change is still so after a restart."""

from datetime import date
from decimal import Decimal

import pytest

from tailrace.model.errors import AnalysisError, UsageError

ROW = [{"k": "a", "v": 5}]


def test_replace_keeps_the_state_of_unchanged_aggregates(db):
    db.execute("CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM r GROUP BY k")
    db.insert("r", ROW * 2)
    db.restart()
    db.execute("""CREATE OR REPLACE TABLE n AS
        SELECT k, COUNT(*) AS n, SUM(v) AS s FROM r WHERE v > 0 GROUP BY k""")
    db.restart()
    db.insert("r", ROW)
    assert db.query("SELECT * FROM n") == [{"K": "a", "N": 3, "S": 15}]


def test_added_column_is_null_in_old_rows_and_unseen_by_old_queries(db):
    db.execute("CREATE TABLE copy AS SELECT * FROM t")
    db.insert("t", ROW)
    db.execute("ALTER TABLE t ADD COLUMN w INT")
    db.restart()
    db.insert("t", [{"k": "b", "v": 1, "w": 2}])
    assert [row["W"] for row in db.topic("t")] == [None, 2]
    assert db.counts("copy") == {"a": 5, "b": 1}


def test_query_keeps_its_variables_parameters_and_types(db):
    db.execute(
        """DEFINE floor = '3'; CREATE TYPE pair AS STRUCT<a INT>;
        CREATE STREAM o AS SELECT k, CAST(STRUCT(a := v) AS pair) AS p, ? AS d, ? AS day
          FROM r WHERE v > ${floor} AND k IN (?, ?);
        DROP TYPE pair; DEFINE floor = '9'""",
        [Decimal("1.50"), date(2026, 3, 2), "a", "b"],
    )
    db.insert("r", ROW)
    db.restart()
    db.insert("r", [*ROW, {"k": "a", "v": 3}, {"k": "c", "v": 5}])
    before, after = db.query("SELECT * FROM o")
    assert before == after
    assert (after["P"], after["D"]) == ({"A": 5}, Decimal("1.50"))


def test_function_may_be_registered_after_connecting(db):
    def twice(value: int) -> int:
        return 2 * value

    db.function(twice)
    db.execute("CREATE STREAM o AS SELECT k, twice(v) AS v FROM r")
    db.restart()
    with pytest.raises(UsageError, match="CSAS_O_0 cannot start"):
        db.insert("r", ROW)
    db.function(twice)
    db.insert("r", ROW)
    assert db.column("SELECT v FROM o") == [10]


def test_table_made_again_has_no_old_state_and_a_new_query_id(db):
    for _ in range(2):
        db.execute("DROP TABLE IF EXISTS n; CREATE TABLE n AS SELECT k, SUM(v) FROM r GROUP BY k")
        db.insert("r", ROW)
        db.restart()
    assert db.counts("n") == {"a": 10}  # It has read the stored record once, and then the new one.
    assert db.column("SHOW QUERIES") == ["CTAS_N_1"]


def test_closed_windows_are_served_until_their_retention_ends(db):
    db.execute("""CREATE TABLE n AS SELECT k, COUNT(*) AS n FROM r WINDOW TUMBLING
        (SIZE 1 SECOND, RETENTION 3 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY k""")
    db.insert("r", [{"k": "a", "ROWTIME": second * 1000} for second in range(10)])
    db.restart()
    assert db.column("SELECT WINDOWSTART FROM n WHERE k = 'a'") == [7000, 8000, 9000]


@pytest.mark.parametrize(
    "endings",
    [
        ["TERMINATE CSAS_O_0", "TERMINATE CSAS_P_1"],
        ["DROP STREAM o", "DROP STREAM p DELETE TOPIC"],
        ["TERMINATE ALL"],
    ],
)
def test_queries_whose_function_is_gone_can_be_ended(db, endings):
    def twice(value: int) -> int:
        return 2 * value

    db.function(twice)
    for name in "op":
        db.execute(f"CREATE STREAM {name} AS SELECT k, twice(v) AS v FROM r")
    db.restart()
    with pytest.raises(AnalysisError, match="R is used by CSAS_O_0, CSAS_P_1"):
        db.execute("DROP STREAM r")
    for ending in endings:
        with pytest.raises(UsageError, match="cannot start"):
            db.insert("r", ROW)
        db.execute(ending)
    db.restart()
    db.insert("r", ROW)
    assert (db.statuses(), db.column("SELECT v FROM r")) == ([], [5])
