"""CREATE OR REPLACE computes added aggregates from the log, and never gives a mixed value."""

from random import Random

import pytest

from tailrace import AnalysisError, DataError
from tailrace.model.errors import Script
from tests.durable.hosts import DAY, HOUR, MINUTE, SECOND
from tests.durable.test_failures import Fragile
from tests.memory.budgets import tiny_budget

pytestmark = pytest.mark.filterwarnings("ignore:.*that began before")

SOURCES = """
    CREATE STREAM r (k STRING KEY, v INT, w INT, ts BIGINT)
        WITH (kafka_topic='r', value_format='JSON', timestamp='ts', retention_ms=86400000);
    CREATE STREAM s (k STRING KEY, u INT, ts BIGINT)
        WITH (kafka_topic='s', value_format='JSON', timestamp='ts');
    CREATE TABLE t (k STRING PRIMARY KEY, site STRING, v INT, w INT)
        WITH (kafka_topic='t', value_format='JSON');
    CREATE TABLE fine AS SELECT k, SUM(v) AS v, MAX(w) AS w FROM r
        WINDOW TUMBLING (SIZE 5 SECONDS, GRACE PERIOD 3 SECONDS) GROUP BY k EMIT {};"""
GRACE = "GRACE PERIOD 4 SECONDS"
WINDOWS = [
    f"TUMBLING (SIZE 20 SECONDS, {GRACE})",
    f"TUMBLING (SIZE 20 SECONDS, {GRACE}, TIME PER KEY)",
    f"TUMBLING (SIZE 10 SECONDS, {GRACE}, FILL EMPTY)",
    f"TUMBLING (SIZE 10 SECONDS, {GRACE}, IDLE TIMEOUT 2 SECONDS)",
    f"HOPPING (SIZE 20 SECONDS, ADVANCE BY 5 SECONDS, {GRACE})",
    f"HOPPING (SIZE 24 SECONDS, ADVANCE BY 2 SECONDS, {GRACE})",
    f"SESSION (4 SECONDS, {GRACE})",
    f"SLIDING (SIZE 10 SECONDS, {GRACE})",
    f"SLIDING (SIZE 10 SECONDS, {GRACE}, TIME PER KEY)",
]
REVISED = "TUMBLING (SIZE 5 SECONDS, GRACE PERIOD 0 SECONDS, REVISE FOR 1 MINUTE{})"
OF_A_STREAM = [
    ("k", "r WHERE v > 1 GROUP BY k HAVING SUM(v) > 9"),
    *(("k", f"r WINDOW {w} GROUP BY k EMIT {e}") for w in WINDOWS for e in ("FINAL", "CHANGES")),
    ("k", f"r WINDOW {REVISED.format('')} GROUP BY k EMIT FINAL"),
    ("k", f"r WINDOW {REVISED.format(', TIME PER KEY')} GROUP BY k EMIT FINAL"),
    ("k", "fine WINDOW TUMBLING (SIZE 20 SECONDS) GROUP BY k EMIT FINAL"),
    ("k", "fine WINDOW TUMBLING (SIZE 20 SECONDS) GROUP BY k EMIT CHANGES"),
]
OTHERS = [
    ("site", "t WHERE v > 1 GROUP BY site"),
    ("site", "joined GROUP BY site"),
    ("k", "(SELECT k, v + 1 AS v, w FROM r WHERE w > 1) WHERE v > 2 GROUP BY k"),
]
JOINS = {
    "r JOIN t ON r.k = t.k GROUP BY site": "site",
    f"r JOIN s WITHIN 3 SECONDS {GRACE} ON r.k = s.k WINDOW {WINDOWS[0]} GROUP BY r.k": "r.k",
}
ADDED = ["SUM(w) / COUNT(*)", "AVG(w)", "COUNT(*) FILTER (WHERE w > 4)"]
FOR_STREAMS = ["MIN(w)", "COUNT_DISTINCT(w)", "LATEST_BY_OFFSET(w)", "COLLECT_LIST(w)"]


def select(key, rest, *added):
    columns = "".join(f", {each} AS a{number}" for number, each in enumerate(added))
    text = f"SELECT {key}, SUM(v) AS total{columns} FROM {rest}"
    return (
        text.replace("(v)", "(r.v)").replace("(w", "(r.w").replace("E w", "E r.w")
        if ("JOIN" in rest)
        else text
    )


def feed(host, random, steps):
    for _ in range(steps):
        host.wait(random.choice([0, 1, 1, 2, 7]) * SECOND)
        key, v, w = random.choice("abc"), random.randrange(9), random.randrange(9)
        ts = host.now_ms - random.choice([0, 0, 0, 2, 9]) * SECOND
        host.insert("r", [{"k": key, "v": v, "w": w, "ts": ts}])
        if random.random() < 0.4:
            host.insert("s", [{"k": key, "u": v, "ts": ts}])
            host.insert("t", [{"k": key, "site": random.choice("xy"), "v": w, "w": v}])


def reply(host, sql):
    with host.engine.transaction() as engine:
        (statement,) = engine.parse(Script("<sql>", sql))
        return engine.execute(statement)


def rows(host, name):
    found = host.query(f"SELECT * FROM {name}")
    return sorted(found, key=lambda row: (row.get("WINDOWSTART", 0), *map(str, row.values())))


def query_id(host, sink):
    return next(row["ID"] for row in host.query("SHOW QUERIES") if row["SINK"] == sink)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("key", "rest"), [*OF_A_STREAM, *OTHERS, *((key, rest) for rest, key in JOINS.items())]
)
def test_replaced_query_ends_as_one_that_always_had_the_aggregates(hosts, key, rest, seed):
    random, host = Random(f"{rest}{seed}"), hosts("data")
    host.execute(SOURCES.format(["FINAL", "CHANGES"][seed]))
    host.execute(
        "CREATE STREAM joined AS SELECT r.k, site, r.v AS v, r.w AS w FROM r JOIN t ON r.k = t.k;"
    )
    choices = ADDED + ([] if rest.startswith("t ") else FOR_STREAMS)
    if "TUMBLING" in rest and "JOIN" not in rest:
        choices = [*choices, "TIME_WEIGHTED_AVG(w)"]
    added = random.sample(choices, 3)
    feed(host, random, 10)
    host.execute(f"""SET 'auto.offset.reset' = '{random.choice(["earliest", "latest"])}';
        CREATE TABLE always AS {select(key, rest, *added)};
        CREATE TABLE replaced AS {select(key, rest)};""")
    for count in (1, 3):
        feed(host, random, 20)
        if is_paused := random.random() < 0.4:
            host.execute(f"PAUSE {query_id(host, 'REPLACED')}")
            feed(host, random, 5)
        sent = len(host.topic("REPLACED"))
        host.execute(f"CREATE OR REPLACE TABLE replaced AS {select(key, rest, *added[:count])}")
        assert len(host.topic("REPLACED")) == sent
        if random.random() < 0.5:
            host.restart()
        if is_paused:
            host.execute(f"RESUME {query_id(host, 'REPLACED')}")
    assert host.table("replaced") == host.table("always") != []
    feed(host, random, 20)
    assert host.table("replaced") == host.table("always")


@pytest.mark.parametrize("folder", [None, "data"])
@pytest.mark.parametrize(("key", "rest"), OF_A_STREAM)
def test_group_that_the_log_does_not_cover_is_null_and_never_wrong(hosts, key, rest, folder):
    random, host = Random(rest), hosts(folder)
    host.execute(SOURCES.replace("86400000", "8000").format("CHANGES"))
    host.execute(f"""CREATE TABLE always AS {select(key, rest, "COUNT(*)")};
        CREATE TABLE replaced AS {select(key, rest)};""")
    feed(host, random, 40)
    host.execute(f"CREATE OR REPLACE TABLE replaced AS {select(key, rest, 'COUNT(*)')}")
    feed(host, random, 40)
    host.insert("r", [{"k": "new", "v": 10, "w": 1, "ts": host.now_ms}])
    pairs = list(zip(rows(host, "replaced"), rows(host, "always"), strict=True))
    assert all(got in (right, {**right, "A0": None}) for got, right in pairs)
    assert pairs[-1][0] == pairs[-1][1]


MEAN = "CREATE OR REPLACE TABLE m AS SELECT k, MAX(v) AS hi{} FROM r {} GROUP BY k"
ADD = ", SUM(v) / COUNT(*) AS mean, COUNT(*) AS n"


def put(host, key, *values):
    host.insert("r", [{"k": key, "v": v, "ts": host.now_ms} for v in values])


def results(host):
    return [(row["K"], row["MEAN"], row["N"]) for row in rows(host, "m")]


@pytest.fixture
def host(hosts):
    host = hosts("data")
    host.execute(SOURCES.format("FINAL"))
    return host


def test_added_mean_counts_the_earlier_rows(host):
    host.execute(MEAN.format("", ""))
    put(host, "a", *[10] * 9)
    assert "Computed from the log: SUM(v), COUNT(*)." in reply(host, MEAN.format(ADD, ""))
    put(host, "a", 10)
    assert results(host) == [("a", 10, 10)]


def test_only_groups_that_began_before_the_log_are_null_and_the_reply_says_so(host):
    host.execute(MEAN.format("", ""))
    put(host, "old", 10)
    host.wait(DAY - HOUR)
    put(host, "old", 10)
    put(host, "young", 4, 6)
    host.wait(2 * HOUR)
    assert "are NULL for 1 group that began before" in reply(host, MEAN.format(ADD, ""))
    assert results(host) == [("old", None, None), ("young", 5, 2)]
    host.restart()
    host.execute(MEAN.format(ADD, "WHERE v > 0"))
    put(host, "old", 10)
    put(host, "young", 8)
    assert results(host) == [("old", None, None), ("young", 6, 3)]


def test_windows_that_the_log_covers_are_filled_in_after_its_start_is_gone(host):
    window = "WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 0 SECONDS)"
    host.execute(MEAN.format("", window))
    for pause_ms in (30 * MINUTE, 2 * HOUR, DAY - 2 * HOUR - 10 * MINUTE, 0):
        put(host, "a", 2)
        host.wait(pause_ms)
    host.execute(MEAN.format(ADD, window))
    assert results(host) == [("a", None, None), ("a", 2, 1), ("a", 2, 1)]


def test_added_aggregate_counts_the_rows_that_the_old_where_let_through(host):
    host.execute(MEAN.format("", "WHERE v < 10"))
    put(host, "a", 2, 50, 4)
    host.execute(MEAN.format(ADD, "WHERE v > 2"))
    put(host, "a", 1, 30)
    assert results(host) == [("a", 12, 3)]


def test_group_that_an_earlier_where_has_shaped_is_null(host):
    host.execute(MEAN.format("", ""))
    put(host, "a", 50, 2)
    put(host, "b", 2)
    host.execute(MEAN.format("", "WHERE v < 10"))
    assert "WHERE has changed" in reply(host, MEAN.format(ADD, "WHERE v < 10"))
    assert results(host) == [("a", None, None), ("b", 2, 1)]


def test_in_memory_the_reply_says_that_there_is_no_log(hosts):
    host = hosts(None)
    host.execute(SOURCES.format("FINAL") + MEAN.format("", ""))
    put(host, "a", 10)
    with pytest.warns(UserWarning, match="In M, SUM"):
        text = reply(host, MEAN.format(ADD, ""))
    assert "NULL for 1 group that began before. There is no log" in text


def test_state_that_has_left_memory_is_replaced_like_any_other(hosts):
    with tiny_budget():
        host, create = hosts(None), "CREATE OR REPLACE TABLE s2 AS {}"
        host.execute(SOURCES.format("FINAL") + MEAN.format("", ""))
        host.execute(create.format(select("site", "t GROUP BY site")))
        put(host, "a", 10)
        host.insert("t", [{"k": "a", "site": "x", "v": 1, "w": 5}])
        host.execute(MEAN.format(ADD, ""))
        host.execute(create.format(select("site", "t GROUP BY site", "SUM(w)")))
        put(host, "a", 1)
        put(host, "b", 2)
        host.insert("t", [{"k": "b", "site": "x", "v": 1, "w": 7}])
        assert results(host) == [("a", None, None), ("b", 2, 1)]
        assert rows(host, "s2") == [{"SITE": "x", "TOTAL": 2, "A0": 12}]


def test_in_memory_an_aggregate_over_a_table_is_computed_from_its_rows(hosts):
    host, create = hosts(None), "CREATE OR REPLACE TABLE m AS {}"
    host.execute(SOURCES.format("FINAL") + create.format(select("site", "t GROUP BY site")))
    host.insert("t", [{"k": key, "site": "x", "v": 1, "w": 5} for key in "ab"])
    host.execute(create.format(select("site", "t GROUP BY site", "SUM(w)")))
    host.insert("t", [{"k": "a", "site": "x", "v": 1, "w": 7}])
    assert rows(host, "m") == [{"SITE": "x", "TOTAL": 2, "A0": 12}]


@pytest.mark.parametrize(
    "template",
    [
        "SELECT k, SUM(x) AS total FROM (SELECT k, {} AS x FROM r) GROUP BY k",
        "SELECT k, x AS total FROM (SELECT k, SUM({}) AS x FROM r GROUP BY k) WHERE x > 0",
        "SELECT k, SUM(x) AS total FROM (SELECT k, SUM({}) AS x FROM r GROUP BY k) GROUP BY k",
    ],
)
def test_change_inside_a_subquery_mixes_no_values(host, template):
    create, row = f"CREATE OR REPLACE TABLE m AS {template}", {"k": "a", "v": 1, "w": 100, "ts": 1}
    host.execute(create.format("v"))
    host.insert("r", [row, row])
    host.execute(create.format("w"))
    host.insert("r", [row])
    assert host.counts("m") == {"a": 300}


def test_join_whose_input_is_gone_is_refused_and_runs_on(host):
    create, rest = "CREATE OR REPLACE TABLE m AS {}", next(iter(JOINS))
    host.execute(create.format(select("site", rest)))
    host.insert("t", [{"k": "a", "site": "x"}])
    put(host, "a", 1)
    host.wait(DAY - HOUR)
    host.wait(2 * HOUR)
    with pytest.raises(AnalysisError, match="the aggregates after a join cannot change"):
        host.execute(create.format(select("site", rest, "COUNT(*)")))
    put(host, "a", 2)
    assert rows(host, "m") == [{"SITE": "x", "TOTAL": 3}]


def test_replacement_that_fails_half_way_leaves_the_old_query(hosts):
    host = hosts("data", Fragile)
    host.execute(SOURCES.format("FINAL") + MEAN.format("", ""))
    put(host, "a", 13)
    with pytest.raises(DataError, match="was not replaced"):
        host.execute(MEAN.format(", FRAGILE(v) AS n", ""))
    put(host, "a", 20)
    assert rows(host, "m") == [{"K": "a", "HI": 20}]
