"""History takes little room and is searched in part, and no query can tell how it is stored."""

from random import Random

import pytest

from tailrace.state.blocks.merged import ColumnBlock
from tests.durable.hosts import DAY, MINUTE, NOW, SECOND

START = NOW - NOW % DAY - DAY
READINGS = """CREATE STREAM r (k STRING KEY, ts BIGINT, v DOUBLE)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""


def windows(emit="FINAL", options="", properties="", verb="CREATE"):
    return f"""{verb} TABLE w {properties} AS SELECT k, COUNT(*) AS n, MAX(v) AS v FROM r
      WINDOW TUMBLING (SIZE 2 SECONDS{options}, GRACE PERIOD 0 SECONDS) GROUP BY k EMIT {emit};"""


def readings(count, keys=100, first=0):
    random = Random(first)
    return [
        {"k": f"k{n % keys}", "ts": START + n * 2000 // keys, "v": round(random.gauss(25, 4), 2)}
        for n in range(first, first + count)
    ]


def number(host, query):
    with host.sqlite() as sql:
        return sql.execute(query).fetchone()[0]


def folder_bytes(host):
    return sum(path.stat().st_size for path in host.folder.iterdir())


@pytest.fixture
def host(hosts):
    host = hosts("data")
    host.execute(READINGS)
    return host


def test_readings_take_a_few_bytes_each_and_final_windows_are_stored_once(host):
    host.execute(windows())
    host.insert("r", readings(40_000))
    host.restart()
    assert number(host, "SELECT total(count) FROM blocks") == 40_000 + 39_900
    assert number(host, "SELECT count(*) FROM entries") < 200
    assert folder_bytes(host) < 40_000 * 8
    assert host.column("SELECT COUNT(*) FROM w") == [39_900]


def test_windows_with_many_updates_leave_their_maps_when_they_close(host):
    host.execute(windows("CHANGES"))
    host.insert("r", readings(5000))
    assert number(host, "SELECT count(*) FROM entries") < 300
    assert host.column("SELECT COUNT(*) FROM w") == [5000]


def test_commits_of_one_row_end_in_few_blocks_and_keep_their_arrivals(host):
    arrivals = []
    for n, row in enumerate(readings(600)):
        if n == 333:
            host.restart()
        host.now_ms += n % 7
        arrivals.append(host.now_ms)
        host.insert("r", [row])
    assert number(host, "SELECT count(*) FROM blocks WHERE is_merged") <= 3
    assert number(host, "SELECT total(count) FROM blocks WHERE is_merged") == 576
    with host.engine.transaction() as engine:
        log = engine.backend.catalog_store.log_of("R")
        segments = [each.read(log.source) for each in log.logs.segments(log.id)]
        assert [each.arrival.wall_ms for each in segments] == arrivals
        assert log.count_after(segments[99].last) == 500


@pytest.mark.parametrize(
    ("query", "rows", "most_pages"),
    [
        ("* FROM r WHERE k = 'k7'", 60, 20),
        ("* FROM w WHERE k = 'k7'", 59, 20),
        (f"* FROM r WHERE ROWTIME < {START + 2000}", 20, 10),
        (f"* FROM w WHERE WINDOWSTART = {START + 20_000}", 20, 10),
    ],
)
def test_pull_query_reads_only_the_pages_that_may_match(
    small_blocks, host, monkeypatch, query, rows, most_pages
):
    host.execute(windows())
    for first in range(0, 1200, 20):
        host.insert("r", readings(20, 20, first))
    read, page = [], ColumnBlock.page
    monkeypatch.setattr(ColumnBlock, "page", lambda *given: read.append(1) or page(*given))
    assert len(host.query(f"SELECT {query}")) == rows
    assert 0 < len(read) <= most_pages
    read.clear()
    host.query(f"SELECT {query.partition(' WHERE')[0]}")
    assert len(read) > 100


def test_filter_on_columns_gives_the_rows_and_failures_of_one_on_records(small_blocks, hosts):
    def answers(host):
        host.execute(READINGS + windows())
        host.insert("r", [row | {"v": None} if row["v"] > 30 else row for row in readings(300, 5)])
        conditions = "v > 24 AND k <> 'k1'", "v IS NULL", "v > 99", "10 / CAST(v / 25 AS INT) > 1"
        found = [host.query(f"SELECT * FROM w WHERE {each}") for each in conditions]
        return found, host.skipped

    assert (result := answers(hosts("data"))) == answers(hosts(None))
    assert result[1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", ["", ", RETENTION 40 SECONDS", ", REVISE FOR 6 SECONDS"])
@pytest.mark.parametrize("emit", ["FINAL", "CHANGES"])
def test_table_in_blocks_has_the_rows_of_one_in_memory(small_blocks, hosts, emit, options, seed):
    if emit == "CHANGES" and "REVISE" in options:
        options = ", TIME PER KEY"
    random, both = Random(f"{emit}{options}{seed}"), (hosts("data"), hosts(None))
    for host in both:
        host.execute(READINGS + windows(emit, options))
    for step in range(30):
        rows, action = readings(10, 5, 10 * step), random.random()
        start = START + 2000 * random.randrange(2 * step + 4)
        late = {"k": f"k{random.randrange(6)}", "ts": start, "v": 99.0}
        for host in both:
            host.insert("r", rows)
            if action < 0.2:
                columns = "k, WINDOWSTART, WINDOWEND, n"
                host.execute(f"INSERT INTO w ({columns}) VALUES ('k1', {start}, {start + 2000}, 0)")
            elif action < 0.4 and start < rows[-1]["ts"]:
                host.insert("r", [late])
            elif action < 0.5 and host.folder:
                host.restart()
            elif action < 0.6:
                host.wait(11 * MINUTE)
        for where in ("", "WHERE k = 'k1'", f"WHERE k = 'k1' AND WINDOWSTART = {start}"):
            assert both[0].table(f"w {where}") == both[1].table(f"w {where}")


def test_table_keeps_its_rows_when_its_log_gets_a_retention(small_blocks, host):
    host.execute(windows())
    host.insert("r", readings(300, 5))
    before = host.table("w")
    host.execute(windows(properties="WITH (retention_ms=1000)", verb="CREATE OR REPLACE"))
    host.wait(MINUTE)
    host.restart()
    assert (host.topic("W"), host.table("w")) == ([], before)


def test_new_query_of_a_table_replaces_the_windows_of_the_one_before(small_blocks, host):
    host.execute(windows())
    host.insert("r", readings(300, 5))
    host.execute("TERMINATE ALL; SET 'auto.offset.reset' = 'earliest';")
    host.execute(windows(verb="CREATE OR REPLACE").replace("MAX(v)", "MAX(v) * 0"))
    host.restart()
    assert host.column("SELECT v FROM w") == [0.0] * 295


@pytest.mark.parametrize("emit", ["FINAL", "CHANGES"])
def test_expired_windows_leave_the_disk(small_blocks, host, emit, monkeypatch):
    monkeypatch.setattr("tailrace.backends.local.compaction._MIN_TO_COMPACT", 0)
    host.execute(windows(emit, ", RETENTION 20 SECONDS"))
    for first in range(0, 2000, 50):
        host.insert("r", readings(50, 5, first))
    for _ in range(3):
        host.wait(11 * MINUTE)
    assert 0 < number(host, "SELECT total(count) FROM blocks WHERE last_window") < 300
    assert 40 <= len(host.table("w")) <= 55


@pytest.mark.parametrize("is_dropped", [True, False])
def test_space_that_is_freed_goes_back_to_the_system(hosts, is_dropped):
    host, random = hosts("data"), Random(1)
    host.execute("""CREATE STREAM s (data STRING)
      WITH (kafka_topic='s', value_format='JSON', retention_ms=60000)""")
    host.insert("s", [{"data": random.randbytes(2000).hex()} for _ in range(2000)])
    assert folder_bytes(host) > 4_000_000
    host.execute("DROP STREAM s DELETE TOPIC") if is_dropped else host.wait(61 * SECOND)
    assert folder_bytes(host) < 200_000


def test_describe_extended_shows_what_a_source_takes(host):
    def facts(name):
        return {row["FIELD"]: row["DETAIL"] for row in host.query(f"DESCRIBE {name} EXTENDED")}

    host.execute("CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM r GROUP BY k")
    host.insert("r", readings(1500))
    size = int(number(host, "SELECT total(length(data)) FROM blocks WHERE log = 1"))
    assert facts("r")["(records in log)"] == "1,500"
    assert facts("r")["(on disk)"] == f"{size:,} bytes (log {size:,}, rows 0, query state 0)"
    assert "rows 0" not in facts("t")["(on disk)"] and "state 0" not in facts("t")["(on disk)"]
