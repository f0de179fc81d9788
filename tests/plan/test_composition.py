"""What subqueries and standard joins keep, read and refuse."""

import pytest
from plan.planning import planned

import tailrace
from tailrace.formats.messages import MessageCodec
from tailrace.model.errors import AnalysisError
from tailrace.model.records import Record
from tailrace.plan.explain import explain
from tests.simulation.trials import eager_compaction

COUNTS = "(SELECT dev, COUNT(*) AS n FROM readings WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY dev)"
SELF_JOIN = "SELECT a.watts FROM readings a JOIN readings b ON a.dev = b.dev"
WINDOWS = f"SELECT a.n FROM {COUNTS} a JOIN {COUNTS} b ON a.WINDOWSTART = b.WINDOWSTART"


@pytest.mark.parametrize(
    ("select", "is_unbounded"),
    [
        (f"{SELF_JOIN} EMIT CHANGES", True),
        (f"{SELF_JOIN} AND b.ts >= a.ts EMIT CHANGES", True),
        (f"{SELF_JOIN} AND b.ts BETWEEN a.ts AND a.ts + a.watts EMIT CHANGES", True),
        (f"{SELF_JOIN} AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' HOUR EMIT CHANGES", False),
        ("SELECT DISTINCT watts FROM readings EMIT CHANGES", True),
        ("SELECT COUNT(*) FROM readings EMIT CHANGES", False),
        (f"{WINDOWS} EMIT FINAL", False),
        (f"{WINDOWS} EMIT CHANGES", False),
    ],
)
def test_explain_names_state_that_has_no_bound(select, is_unbounded):
    assert ("state: unbounded" in explain(planned(f"{select};").query)) == is_unbounded


def test_a_pull_query_reads_only_what_its_subquery_needs():
    inner = "SELECT * FROM readings WHERE dev = 'a' AND ts BETWEEN 5 AND 9"
    (nested,) = planned(f"SELECT watts FROM ({inner});").requests
    (plain,) = planned(f"{inner.replace('*', 'watts')};").requests
    assert nested == plain
    assert nested.keys == (("a",),)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ("SELECT * FROM {0} UNION ALL SELECT * FROM {0}", "100 SELECTs"),
        ("SELECT * FROM {}", "32 levels"),
    ],
)
def test_a_huge_query_is_refused_before_it_is_planned(part, words):
    names = ["readings", *(f"q{number}" for number in range(60))]
    named = ", ".join(f"{name} AS ({part.format(names[n])})" for n, name in enumerate(names[1:]))
    with pytest.raises(AnalysisError, match=words):
        planned(f"WITH {named} SELECT * FROM {names[-1]} EMIT CHANGES;")


def test_a_pull_query_finds_the_versions_of_a_filtered_table(tmp_path):
    with tailrace.connect(tmp_path) as db:
        db.execute("""
            CREATE STREAM s (k INT, ts BIGINT) WITH (kafka_topic='s', value_format='JSON', timestamp='ts');
            CREATE TABLE t (k INT PRIMARY KEY, v INT, ts BIGINT) WITH (kafka_topic='t', format='JSON', timestamp='ts');
            INSERT INTO t VALUES (1, 5, 10), (1, -1, 20), (1, 7, 30);
            INSERT INTO s VALUES (1, 15), (1, 25), (1, 35);
        """)  # noqa: E501
        join = "s LEFT JOIN (SELECT * FROM t WHERE v > 0) t ON s.k = t.k"
        rows = db.query(f"SELECT v FROM {join} ORDER BY s.ts")
    assert [row["V"] for row in rows] == [5, None, 7]


@pytest.mark.parametrize(
    "query",
    [
        "STREAM o AS SELECT DISTINCT {} k FROM s",
        "TABLE o AS SELECT SUM(a) n FROM (SELECT a FROM s UNION ALL SELECT {} FROM s)",
    ],
)
def test_a_replacement_cannot_change_what_its_state_came_from(query):
    create = f"CREATE OR REPLACE {query};"
    with tailrace.connect() as db:
        db.execute("CREATE STREAM s (a INT, b INT) WITH (kafka_topic='s', value_format='JSON');")
        db.execute(create.format("a"))
        with pytest.raises(AnalysisError, match="subqueries"):
            db.execute(create.format("b"))


def test_windows_that_are_joined_late_find_the_oldest_row_that_compaction_has_left(tmp_path):
    now_ms = 1_700_000_000_000
    with eager_compaction(), tailrace.connect(tmp_path, clock=lambda: now_ms) as db:
        db.execute("""
            CREATE STREAM a (k INT) WITH (kafka_topic='a', value_format='JSON');
            CREATE STREAM b (k INT) WITH (kafka_topic='b', value_format='JSON');
            CREATE TABLE t AS SELECT k, COUNT(*) n FROM a GROUP BY k;
            CREATE TABLE w AS SELECT k, COUNT(*) m FROM b WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY k;
        """)
        for name in "aba":
            db.insert(name, [{"k": 1}])
        for _ in range(2):
            now_ms += 660_000
            db.tick()
        db.execute("CREATE TABLE o AS SELECT w.k k, n FROM w JOIN t ON w.k = t.k;")
        assert db.query("SELECT n FROM o") == [{"N": 2}]


@pytest.mark.parametrize("inherited", ["DELIMITED", "KAFKA"])
def test_the_row_of_a_table_with_only_a_key_is_not_written_as_a_deletion(inherited):
    stream = f"CREATE STREAM z (k INT) WITH (kafka_topic='z', value_format='{inherited}');"
    create = stream + " CREATE TABLE o {} AS SELECT k FROM z GROUP BY k;"
    codec = MessageCodec(planned(create.format("")).source)
    assert codec.decode(codec.encode(Record([3], 5))) == Record([3], 5)
    with pytest.raises(AnalysisError, match="only JSON"):
        planned(create.format(f"WITH (value_format='{inherited}')"))
