"""NULL in arithmetic gives NULL, and a test of that NULL is unknown."""

import random
from itertools import product

import duckdb
import pytest
from plan.binding import Row, expression

import tailrace

SOURCE = """CREATE STREAM s (id INT KEY, a INT, b INT, flag BOOLEAN, t STRING, xs ARRAY<INT>)
  WITH (kafka_topic='s', format='JSON');"""


def rows_of(query, rows):
    """Return a query's rows, and check that nothing was logged."""
    with tailrace.connect() as db:
        db.execute(SOURCE)
        results = db.subscribe(f"{query} EMIT CHANGES")
        db.insert("s", rows)
        assert db.skipped == {}
        return [tuple(row.values()) for row in results.poll()]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("a + 1 > 5 OR b = 2", True),
        ("a + 1 > 5 AND b = 3", False),
        ("a + 1 > 5 AND b = 2", None),
        ("NOT (a + 1 > 5)", None),
        ("NOT (-a > 5)", None),
        ("NOT (b + NULL > 5)", None),
        ("NOT (ABS(a + 1) > 5)", None),
        ("NOT (CAST(a + 1 AS DOUBLE) > 5)", None),
        ("NOT (CASE WHEN b = 2 THEN a * 2 END > 5)", None),
        ("a + 1 NOT BETWEEN 1 AND 2", None),
        ("b NOT BETWEEN a + 1 AND 1", True),
        ("a + 1 NOT IN (1, 2)", None),
        ("b NOT IN (a + 1, 3)", None),
        ("b IN (a + 1, 2)", True),
        ("t + 'x' NOT LIKE 'x'", None),
        ("t + 'x' NOT LIKE '%x'", None),
        ("a + 1 IS NULL AND a + 1 IS DISTINCT FROM 1", True),
        ("IFNULL(a + 1, 7) = 7", True),
        ("CASE WHEN NOT (a + 1 > 5) THEN 1 ELSE 2 END = 2", True),
        ("CASE a + 1 WHEN 1 THEN 1 ELSE 2 END = 2", True),
        ("NOT flag", None),
        ("flag OR b = 2", True),
        ("NOT (flag AND b = 3)", True),
        ("NOT ((NOT flag) = TRUE)", None),
        ("FILTER(xs, x => NOT (x + 1 > 5)) = ARRAY[1]", True),
        ("TRANSFORM(xs, x => x + 1) = ARRAY[2, NULL, 10]", True),
        # A NULL that is not the result of arithmetic compares as in ksqlDB.
        ("NOT (a = 1)", True),
        ("NOT (b + 1 > a)", True),
        ("NOT (ABS(a) > 1)", True),
        ("NOT (CASE WHEN b + 1 > 5 THEN 1 END = 1)", True),
    ],
)
def test_where_keeps_a_row_only_if_the_condition_is_true(condition, expected):
    rows = [{"id": 1, "b": 2, "xs": [1, None, 9]}]
    assert rows_of(f"SELECT {condition} FROM s", rows) == [(expected,)]
    assert rows_of(f"SELECT id FROM s WHERE {condition}", rows) == [(1,)] * bool(expected)


def test_having_and_filter_leave_out_what_is_unknown():
    rows = [{"id": 1}, {"id": 2, "a": 1}]
    counted = "SELECT id, COUNT(*) FILTER (WHERE NOT (a + 1 > 5)) FROM s GROUP BY id"
    assert rows_of(counted, rows) == [(1, 0), (2, 1)]
    having = "SELECT id, COUNT(*) FROM s GROUP BY id HAVING NOT (MAX(a) + 1 > 5)"
    assert rows_of(having, rows) == [(2, 1)]


def test_a_join_key_that_is_null_by_arithmetic_matches_nothing():
    with tailrace.connect() as db:
        db.execute(SOURCE)
        db.execute(
            "CREATE TABLE k (id INT PRIMARY KEY, v INT) WITH (kafka_topic='k', format='JSON');"
        )
        results = db.subscribe("SELECT s.b, v FROM s JOIN k ON s.a + 1 = k.id EMIT CHANGES")
        db.insert("k", {"id": 2, "v": 7})
        db.insert("s", [{"b": 1}, {"a": 1, "b": 2}])
        assert results.poll() == [{"B": 2, "V": 7}]


# N stands for a number, C for a condition, and V for any number, a plain column too.
NUMBERS = ["(V + V)", "(V - V)", "(V * V)", "(V % 2)", "(- a)", "ABS(N)", "COALESCE(N, N)"]
NUMBERS += ["CASE WHEN C THEN N ELSE N END"]
TESTS = ["(N > N)", "(N = N)", "(N <> 1)", "(N BETWEEN N AND N)", "(N IN (1, N, N))", "(N IS NULL)"]
LOGIC = ["(C AND C)", "(C OR C)", "(C AND C AND C)", "(C OR C OR C)", "(NOT C)"]
COLUMNS = list(product([None, -1, 2], [None, 0, 1], [None, False, True]))


def generated(rng, kind, depth, plain):
    """Unless `plain`, no column is compared as it is."""
    if kind == "V" or (kind == "N" and plain and rng.random() < 0.5):
        return rng.choice(["a", "b", "1", "2"]) if depth < 1 else generated(rng, "N", depth, plain)
    if depth < 1:
        return "flag" if kind == "C" else rng.choice(["(a + 1)", "(b * a)", "(- b)", "1"])
    form = rng.choice(NUMBERS if kind == "N" else rng.choice([TESTS, LOGIC]))
    words = form.replace("(", "( ").replace(")", " )").replace(",", " ,").split()
    parts = (generated(rng, w, depth - 1, plain) if w in ("N", "C", "V") else w for w in words)
    return " ".join(parts)


def by_duckdb(conditions):
    values = ", ".join(str((n, *row)).replace("None", "NULL") for n, row in enumerate(COLUMNS))
    table = f"(VALUES {values}) AS s(id, a, b, flag)"
    with duckdb.connect() as db:
        return db.execute(f"SELECT {', '.join(conditions)} FROM {table} ORDER BY id").fetchall()


@pytest.mark.parametrize("seed", range(3))
def test_conditions_over_arithmetic_agree_with_duckdb(seed):
    rng = random.Random(seed)
    conditions = [generated(rng, "C", rng.randint(1, 4), plain=False) for _ in range(50)]
    rows = [{"id": n, "a": a, "b": b, "flag": flag} for n, (a, b, flag) in enumerate(COLUMNS)]
    expected = by_duckdb(conditions)
    assert rows_of(f"SELECT {', '.join(conditions)} FROM s", rows) == expected
    for place, condition in enumerate(conditions):
        kept = [(n,) for n, results in enumerate(expected) if results[place]]
        assert rows_of(f"SELECT id FROM s WHERE {condition}", rows) == kept, condition


def test_a_three_valued_binder_agrees_with_duckdb_on_plain_columns_too():
    rng = random.Random(5)
    conditions = [generated(rng, "C", rng.randint(1, 3), plain=True) for _ in range(30)]
    conditions += ["a IN (2, NULL)", "a IN (b, 2)", "a = b", "CAST(a AS STRING) LIKE '2'"]
    for (a, b, flag), expected in zip(COLUMNS, by_duckdb(conditions), strict=True):
        row = Row(a=("INT", a), b=("INT", b), flag=("BOOLEAN", flag))
        binder = row.binder.three_valued()
        assert tuple(row.run(binder.bind(expression(text))) for text in conditions) == expected


@pytest.mark.parametrize("type_", ["INT", "BIGINT", "DOUBLE", "DECIMAL(4, 2)"])
def test_a_column_of_arithmetic_on_null_is_null_and_only_a_real_failure_is_logged(type_):
    forms = ("x ? 2", "x ? 0", "2 ? x", "0 ? x", "x ? x", "x ? y", "y ? x", "-x ? 1", "(x ? 1) ? y")
    columns = [form.replace("?", operator) for form in forms for operator in "+-*/%"]
    with tailrace.connect() as db:
        db.execute(f"CREATE STREAM n (x {type_}, y {type_}) WITH (kafka_topic='n', format='JSON');")
        results = db.subscribe(f"SELECT {', '.join(columns)} FROM n EMIT CHANGES")
        db.insert("n", [{"y": 0}, {"y": -3}, {"y": 3}])
        assert {value for row in results.poll() for value in row.values()} == {None}
        assert db.skipped == {}
        db.insert("n", {"x": 1, "y": 1})
        assert db.skipped == ({} if type_ == "DOUBLE" else {"bad": 2})  # x / 0 and x % 0
