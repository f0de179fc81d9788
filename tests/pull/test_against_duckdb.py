"""Random pull and running queries give DuckDB's rows, in memory and in a data folder."""

from collections import Counter
from contextlib import nullcontext
from random import Random

import duckdb
import pytest
from pull.compositions import SOURCES, Composer, timed_rows

import tailrace
from tests.memory.budgets import tiny_budget

SETUP = """
CREATE STREAM s (k STRING KEY, id INT, a INT, x DOUBLE, w STRING) WITH (kafka_topic='s', value_format='JSON');
CREATE STREAM r (k STRING KEY, id INT, a INT, x DOUBLE, w STRING) WITH (kafka_topic='r', value_format='JSON');
CREATE TABLE t (id INT PRIMARY KEY, k STRING, a INT, x DOUBLE, w STRING) WITH (kafka_topic='t', value_format='JSON');
CREATE TABLE u (id INT PRIMARY KEY, k STRING, a INT, x DOUBLE, w STRING) WITH (kafka_topic='u', value_format='JSON');
"""  # noqa: E501
WORDS = ["", "a", "ab", "b", "B", "é", "한", "a\x01", None]
AGGREGATES = ["COUNT(*)", "COUNT({}.a)", "MAX({}.x)", "MIN({}.w)", "MIN({}.a)", "SUM({}.id)"]
AGGREGATES += ["AVG({}.id)", "COUNT(*) FILTER (WHERE {}.a > 1)", "MAX({}.id) - 1"]


def random_rows(random, count):
    return [
        {
            "ROWTIME": random.randrange(100_000),
            "k": random.choice("pqrs"),
            "id": number,
            "a": random.choice([None, -1, 0, 1, 2, 3, 50]),
            "x": random.choice([None, -2.5, 0.0, 0.25, 7.0]),
            "w": random.choice(WORDS),
        }
        for number in random.sample(range(2 * count), count)
    ]


@pytest.fixture(scope="module", params=["memory", "folder", "spilled"])
def both(request, tmp_path_factory):
    """A connection, a DuckDB with the same rows, and the names that both can read."""
    folder = tmp_path_factory.mktemp("data") if request.param != "memory" else None
    budget = tiny_budget() if request.param == "spilled" else nullcontext()
    with budget, tailrace.connect(folder) as db, duckdb.connect() as duck:
        db.execute(SETUP)
        for name in "srtu":
            rows = random_rows(Random(name), 40)
            db.insert(name, rows)
            columns = "ROWTIME BIGINT, k TEXT, id INT, a INT, x DOUBLE, w TEXT"
            duck.execute(f"CREATE TABLE {name} ({columns})")
            values = [list(row.values()) for row in rows]
            duck.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?, ?, ?)", values)
        yield db, duck, "srtu" if folder else "tu"


def from_clause(random, names):
    aliases = ["f", "g", "h"][: random.choice([1, 1, 2, 2, 3])]
    text = f"{random.choice(names)} f"
    for place, alias in enumerate(aliases[1:], 1):
        other, column = random.choice(aliases[:place]), random.choice(["id", "id", "a", "w"])
        on = f"{other}.{column} = {alias}.{column}"
        on += random.choice(["", "", f" AND {alias}.k = f.k", f" AND {alias}.x > {other}.x"])
        kind = random.choice(["INNER", "LEFT", "RIGHT", "FULL"])
        text += f" {kind} JOIN {random.choice(names)} {alias} ON {on}"
    return text, aliases


def condition(random, alias):
    tests = ["{}.a > 0", "{}.k = 'p'", "{}.k IN ('q', 'r')", "{}.w IS NULL", "{}.id = 7"]
    tests += ["{}.ROWTIME BETWEEN 20000 AND 70000", "{}.id IN (1, 2, 3, 4, 5)", "{}.x <= 0.25"]
    parts = (random.choice(tests).format(alias()) for _ in range(random.randint(1, 2)))
    return f"({random.choice([' AND ', ' OR ']).join(parts)})"


def random_query(random, names):
    sources, aliases = from_clause(random, names)

    def alias():
        return random.choice(aliases)

    def column():
        return random.choice(["{}.k", "{}.a", "{}.x", "{}.w", "{}.id % 3", "{}.a + 1"]).format(
            alias()
        )

    def aggregate():
        return random.choice(AGGREGATES).format(alias())

    tests = [condition(random, alias)] * random.randint(0, 1)
    items, more, hidden = list({column(): 0 for _ in range(random.randint(1, 3))}), "", column()
    if (shape := random.choice(["rows", "distinct", "groups", "total"])) == "groups":
        tests += [f"{item} IS NOT NULL" for item in items]  # NULL is in no group, as in ksqlDB.
        more = f"GROUP BY {', '.join(items)} {random.choice(['', 'HAVING COUNT(*) > 1'])}"
        items, hidden = items + [aggregate() for _ in range(random.randint(0, 2))], "MIN(f.id)"
    elif shape == "total":
        items, hidden = [aggregate(), aggregate()], "COUNT(*)"
    keys = [random.choice([item, f"c{at}", str(at + 1)]) for at, item in enumerate(items)]
    keys += [] if shape == "distinct" else [hidden]
    random.shuffle(keys)
    ways = ["", " ASC", " DESC", " NULLS FIRST", " DESC NULLS FIRST", " DESC NULLS LAST"]
    return (
        f"SELECT {'DISTINCT' * (shape == 'distinct')} "
        f"{', '.join(f'{item} AS c{at}' for at, item in enumerate(items))} FROM {sources} "
        f"{'WHERE ' * bool(tests)}{' AND '.join(tests)} {more} "
        f"ORDER BY {', '.join(key + random.choice(ways) for key in keys)} "
        f"{random.choice(['', '', 'LIMIT 5', 'LIMIT 3 OFFSET 2', 'OFFSET 4', 'LIMIT 0'])}"
    )


def rows_of(db, sql):
    return [tuple(row.values()) for row in db.query(sql)]


@pytest.mark.parametrize("seed", range(4))
def test_random_queries_agree(both, seed):
    db, duck, names = both
    random = Random(seed)
    for _ in range(40):
        sql = random_query(random, names)
        assert rows_of(db, sql) == duck.execute(sql).fetchall(), sql


@pytest.mark.parametrize("both", ["folder", "spilled"], indirect=True)
@pytest.mark.parametrize("grace", ["", ", GRACE PERIOD 0 SECONDS"])
@pytest.mark.parametrize(
    ("window", "starts"),
    [
        ("TUMBLING (SIZE 20 SECONDS{})", "SELECT *, ROWTIME // 20000 * 20000 AS at_ms FROM s"),
        (
            "HOPPING (SIZE 20 SECONDS, ADVANCE BY 10 SECONDS{})",
            "SELECT *, (ROWTIME // 10000 - i) * 10000 AS at_ms FROM s, range(2) n(i)",
        ),
        (
            "SESSION (9 SECONDS{})",
            "SELECT *, MAX(begins) OVER (PARTITION BY k ORDER BY ROWTIME) AS at_ms FROM (SELECT *,"
            " IF(ROWTIME - LAG(ROWTIME) OVER (PARTITION BY k ORDER BY ROWTIME) <= 9000, 0, ROWTIME)"
            " AS begins FROM s)",
        ),
    ],
)
def test_windows_do_not_depend_on_the_stored_order(both, window, starts, grace):
    db, duck, _ = both
    ours = f"SELECT k, WINDOWSTART, SUM(id) FROM s WINDOW {window.format(grace)} GROUP BY k"
    theirs = f"SELECT k, at_ms, SUM(id) FROM ({starts}) WHERE at_ms >= 0 GROUP BY ALL"
    order = " ORDER BY 2 DESC, 1"
    assert rows_of(db, ours + order) == duck.execute(theirs + order).fetchall()


@pytest.mark.parametrize("both", ["folder", "spilled"], indirect=True)
@pytest.mark.parametrize("kind", ["INNER", "LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize("right", ["r", "s"])
def test_joins_by_time_do_not_depend_on_the_stored_order(both, kind, right):
    db, duck, _ = both
    sql = f"SELECT f.id, g.id FROM s f {kind} JOIN {right} g {{}} ORDER BY 1, 2"
    theirs = sql.format("ON f.k = g.k AND ABS(f.ROWTIME - g.ROWTIME) <= 3000")
    ours = sql.format("WITHIN 3 SECONDS ON f.k = g.k")
    assert rows_of(db, ours) == duck.execute(theirs).fetchall()


@pytest.mark.parametrize("both", ["folder", "spilled"], indirect=True)
def test_lag_goes_by_time(both):
    db, duck, _ = both
    sql = "SELECT id, LAG(id) OVER (PARTITION BY k {}) FROM s ORDER BY id"
    assert rows_of(db, sql.format("")) == duck.execute(sql.format("ORDER BY ROWTIME")).fetchall()


@pytest.mark.parametrize("seed", range(2))
def test_over_takes_any_order_and_frame_in_a_pull_query(both, seed):
    db, duck, names = both
    pick = Random(seed).choice
    for _ in range(25):
        order = pick(["a", "x DESC", "a DESC NULLS FIRST", "x NULLS FIRST"])
        start = pick(["UNBOUNDED PRECEDING", "3 PRECEDING", "1 PRECEDING"])
        end = pick(["1 PRECEDING", "CURRENT ROW", "2 FOLLOWING", "UNBOUNDED FOLLOWING"])
        aggregate = pick([each for each in AGGREGATES if each[:3] != "SUM" and "-" not in each])
        function, order = pick(
            [
                (aggregate, ""),
                (aggregate, f"ORDER BY {order} RANGE BETWEEN {start} AND {end}"),
                (aggregate, f"ORDER BY w DESC, id ROWS BETWEEN {start} AND {end}"),
                (pick(["RANK()", "DENSE_RANK()", aggregate]), f"ORDER BY {order}"),
                (pick(["LEAD(w, 2)", "LAG(x)", "ROW_NUMBER()"]), f"ORDER BY {order}, id"),
            ]
        )
        call = f"{function.format('f')} OVER ({pick(['', 'PARTITION BY k'])} {order})"
        top = pick(["", "QUALIFY RANK() OVER (PARTITION BY w ORDER BY a) <= 2"])
        sql = f"SELECT id, {call} FROM {pick(names)} f {top} ORDER BY id"
        assert rows_of(db, sql) == duck.execute(sql).fetchall(), sql


@pytest.mark.parametrize("backend", ["memory", "folder"])
@pytest.mark.parametrize("seed", range(6))
def test_random_running_queries_end_with_the_same_rows(backend, seed, tmp_path):
    """Each runs as a persistent query, and is then asked as a pull query too."""
    random = Random(seed)
    queries = [Composer(random).query() for _ in range(12)]
    with (
        tailrace.connect(tmp_path if backend == "folder" else None) as db,
        duckdb.connect() as duck,
    ):
        db.execute(SOURCES)
        streams = {}
        for n, query in enumerate(queries):
            db.execute(f"CREATE {query.kind} q{n} AS {query.ours} {query.emit};")
            if query.kind == "STREAM":
                streams[n] = db.subscribe(f"SELECT k, a, v FROM q{n} EMIT CHANGES")
        for name in "srtu":
            key = "PRIMARY KEY (k, a)" if name in "tu" else "CHECK (true)"
            duck.execute(f"CREATE TABLE {name} (k TEXT, a INT, v BIGINT, ts BIGINT, {key})")
        for name, row in timed_rows(random):
            db.insert(name, [row])
            verb = "INSERT OR REPLACE" if name in "tu" else "INSERT"
            duck.execute(f"{verb} INTO {name} VALUES (?, ?, ?, ?)", list(row.values()))
        db.finish()
        for n, query in enumerate(queries):
            expected = Counter(duck.execute(query.theirs).fetchall())
            rows = streams[n].poll() if n in streams else db.query(f"SELECT k, a, v FROM q{n}")
            assert Counter(tuple(row.values()) for row in rows) == expected, query.ours
            if backend == "folder":
                assert Counter(rows_of(db, query.ours)) == expected, query.ours
