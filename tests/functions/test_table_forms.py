"""An aggregate of a table gives what it would give for a stream of the rows that are left."""

from random import Random

import pytest

import tailrace

CALLS = """
MIN(x) MAX(x) MIN(w) MAX(n) MIN_BY(w,n) MAX_BY(w,x) TOPK(x,3) TOPK(n,w,2) TOPKDISTINCT(x,3)
PERCENTILE(n,0.3) COUNT_DISTINCT(x) ARRAY_SORT(COLLECT_SET(w)) EARLIEST_BY_OFFSET(n)
LATEST_BY_OFFSET(w,FALSE) EARLIEST_BY_OFFSET(n,2) LATEST_BY_OFFSET(n,2) EARLIEST_BY_TIME(w)
LATEST_BY_TIME(n)
"""
ITEMS = ", ".join(CALLS.replace("x", "(x/y)").split())
COLUMNS = "g INT, n INT, x DOUBLE, y DOUBLE, w STRING) WITH (value_format='JSON', kafka_topic="


@pytest.mark.parametrize("seed", range(4))
def test_a_row_that_has_changed_leaves_no_trace(seed, tmp_path):
    pick, left = Random(seed).choice, {}
    for turn in range(3):
        with tailrace.connect(tmp_path) as db:
            if not turn:
                db.execute(f"""CREATE TABLE t (id INT PRIMARY KEY, {COLUMNS}'t');
                    CREATE STREAM s (id INT, {COLUMNS}'s');
                    CREATE TABLE of_t AS SELECT g, {ITEMS} FROM t GROUP BY g;
                    CREATE TABLE of_s AS SELECT g, {ITEMS} FROM s GROUP BY g;""")
            for _ in range(40):
                row = {"id": pick(range(20)), "g": pick([0, 1]), "ROWTIME": pick(range(5))}
                row |= {"n": pick([None, 1, 2, 3]), "w": pick([None, "a", "b", "c"])}
                row |= {"x": pick([None, 0.0, 1.5, -2.0]), "y": pick([0.0, 1.0, 1.0, 1.0])}
                left.pop(row["id"], None)
                left[row["id"]] = row
                db.insert("t", [row])
            if turn == 2:
                db.insert("s", list(left.values()))
                ours, expected = (db.query(f"SELECT * FROM of_{n} ORDER BY g") for n in "ts")
    assert len(expected) == 2
    assert repr(ours) == repr(expected)  # Texts, because NaN does not equal itself.
