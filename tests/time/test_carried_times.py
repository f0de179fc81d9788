"""A stream that a query makes has a time column if it carries that of its source."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from tailrace.model.errors import AnalysisError, UsageError
from tests.durable.hosts import Host

SOURCES = """
CREATE STREAM opens (room INT, ts BIGINT)
  WITH (kafka_topic='o', value_format='JSON', timestamp='ts');
CREATE STREAM temps (room INT, ts BIGINT)
  WITH (kafka_topic='t', value_format='JSON', timestamp='ts');
CREATE STREAM untimed (room INT, ts BIGINT)
  WITH (kafka_topic='u', value_format='JSON');
"""
COPY = "CREATE STREAM copied AS SELECT * FROM opens;"
AGAIN = "CREATE STREAM again AS SELECT * FROM copied;"
JOIN = """SELECT o.room AS room, t.ts AS found FROM {} o LEFT JOIN temps t {}
  ON o.room = t.room AND t.ts BETWEEN o.ts AND o.ts + 5000"""
OVER = "SELECT room, LEAD(ts) OVER (PARTITION BY room ORDER BY ts) AS nx FROM {}"
OTHER_TIMES = [
    "INSERT INTO copied SELECT * FROM untimed;",
    "INSERT INTO copied VALUES (1, 1000);",
    "CREATE OR REPLACE STREAM copied AS SELECT room, ts + 1 AS ts FROM opens;",
]


@pytest.fixture(params=["memory", "folder"])
def host(request, tmp_path):
    with closing(Host(tmp_path if request.param == "folder" else None)) as host:
        host.execute(SOURCES)
        yield host


def restart(host):
    if host.folder:
        host.restart()


def assert_has_no_time_column(host, name):
    for query in (JOIN.format(name, "GRACE PERIOD 1 SECOND"), OVER.format(name)):
        with pytest.raises(AnalysisError, match=r"WITH \(timestamp='ts'\)"):
            host.execute(f"CREATE STREAM refused AS {query};")


@pytest.mark.parametrize("grace", ["", "GRACE PERIOD 1 SECOND"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM copied",
        "SELECT room, ROWTIME AS ts FROM opens WHERE room > 0",
        "SELECT * FROM opens UNION ALL SELECT * FROM copied WHERE room < 0",
    ],
)
def test_bound_on_a_carried_time_gives_no_false_null_row(host, query, grace):
    host.execute(
        f"{COPY} CREATE STREAM d AS {query}; CREATE STREAM j AS {JOIN.format('d', grace)};"
    )
    host.insert("opens", [{"room": 1, "ts": 1000}, {"room": 2, "ts": 1000}])
    restart(host)
    rows = host.subscribe("SELECT * FROM j EMIT CHANGES")
    host.insert("temps", [{"room": 1, "ts": 2000}, {"room": 3, "ts": 60_000}])
    assert [tuple(row.values()) for row in rows.poll()] == [(1, 2000), (2, None)]


def test_over_and_as_of_take_a_carried_time_that_is_text(host):
    host.execute("""
    CREATE STREAM s (room INT, at STRING)
  WITH (kafka_topic='s', value_format='JSON', timestamp='at');
    CREATE TABLE p (room INT PRIMARY KEY, ts BIGINT)
  WITH (kafka_topic='p', value_format='JSON', timestamp='ts');
    CREATE STREAM d AS SELECT room, at AS ts FROM s;""")
    leads = host.subscribe(f"{OVER.format('d')} EMIT CHANGES")
    join = "SELECT p.ts AS ts FROM d JOIN p FOR SYSTEM_TIME AS OF d.ts ON d.room = p.room"
    versions = host.subscribe(f"{join} EMIT CHANGES")
    host.insert("p", [{"room": 1, "ts": ts} for ts in (0, 1500, 9000)])
    host.insert("s", [{"room": 1, "at": f"1970-01-01T00:00:0{n}Z"} for n in (1, 2)])
    assert [row["NX"] for row in leads.poll()] == ["1970-01-01T00:00:02Z"]
    assert [row["TS"] for row in versions.poll()] == [0, 1500]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM untimed",
        "SELECT room, ts * 2 AS ts FROM opens",
        "SELECT * FROM opens UNION ALL SELECT * FROM untimed",
        """SELECT o.room AS room, o.ts AS ts FROM opens o
        JOIN temps t WITHIN 1 HOUR ON o.room = t.room""",
    ],
)
def test_column_that_may_differ_from_the_time_is_no_time_column(host, query):
    host.execute(f"CREATE STREAM d AS {query};")
    assert_has_no_time_column(host, "d")


@pytest.mark.parametrize("statement", [*OTHER_TIMES, None])
def test_rows_with_other_times_end_it_for_the_stream_and_its_copies(host, statement):
    host.execute(COPY + AGAIN)
    host.execute(statement) if statement else host.insert("copied", {"room": 1, "ts": 1000})
    restart(host)
    assert_has_no_time_column(host, "copied")
    assert_has_no_time_column(host, "again")


@pytest.mark.parametrize("reader", [JOIN.format("again", ""), OVER.format("copied")])
def test_rows_with_other_times_are_refused_while_a_query_goes_by_the_column(host, reader):
    host.execute(f"{COPY} {AGAIN} CREATE STREAM j AS {reader};")
    for statement in OTHER_TIMES:
        with pytest.raises(AnalysisError, match=r"CSAS_J_\d.*WITH \(timestamp='TS'\)"):
            host.execute(statement)
    with pytest.raises(UsageError, match="CSAS_J_"):
        host.insert("copied", {"room": 1, "ts": 1000})
    host.execute("INSERT INTO copied SELECT * FROM temps;")
    host.execute("CREATE OR REPLACE STREAM copied AS SELECT * FROM opens WHERE room > 0;")
    host.execute(f"CREATE STREAM later AS {OVER.format('copied')};")


def test_stored_join_keeps_the_plan_that_its_state_is_from(tmp_path):
    with closing(Host(tmp_path)) as host:
        host.execute(SOURCES + COPY)
        sources = host.engine.catalog.sources
        sources["COPIED"] = replace(sources["COPIED"], time_columns=(), ms_columns=())
        host.execute(f"CREATE STREAM j AS {JOIN.format('copied', '')};")
        host.insert("opens", {"room": 1, "ts": 1000})
        host.restart()
        host.insert("temps", {"room": 1, "ts": 2000})
        assert host.column("SELECT found FROM j") == [None, 2000]
