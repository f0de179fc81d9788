"""The rules of stream time hold across partitions and stages."""

from itertools import takewhile

import pytest

from tailrace.engine.clock import system_clock
from tests.kafka.test_queries import READINGS, readings

HOUR = 3_600_000


def test_record_ahead_of_the_clock_makes_no_other_late(cluster):
    cluster.create("@readings")
    now_ms = system_clock()
    cluster.send("@readings", readings(now_ms + 9 * HOUR), partition=0)
    db = cluster.connect()
    db.run(READINGS.format(options=", GRACE PERIOD 1 HOUR").replace("EMIT FINAL", "EMIT CHANGES"))
    cluster.values("@counts", 1)
    cluster.send("@readings", readings(*range(now_ms - 480, now_ms)), partition=0)
    cluster.eventually(lambda: sum(row["N"] for row in db.query("SELECT n FROM counts")), 481)
    assert db.skipped == {}


def test_rows_that_where_drops_close_a_window(cluster):
    cluster.create("@readings")
    cluster.send("@readings", readings(1000) + readings(11_000, device="lathe"), partition=0)
    db = cluster.connect()
    db.run(READINGS.format(options="").replace("GROUP BY", "WHERE device = 'press' GROUP BY"))
    assert (cluster.values("@counts", 1), db.skipped) == ([{"N": 1}], {})


def test_topic_is_created_without_a_setting_that_the_broker_does_not_know(cluster):
    cluster.broker.create(cluster.named("@plain"), 2, {}, preferred=[{"no.such.setting": "1"}])
    assert cluster.broker.partitions(cluster.named("@plain")) == 2


def test_late_record_revises_a_window_and_its_rollup(cluster):
    cluster.create("@readings")
    cluster.send("@readings", readings(*range(0, 200_000, 10_000)), partition=0)
    db = cluster.connect()
    db.run(READINGS.format(options=", REVISE FOR 1 HOUR"))
    db.run(
        "CREATE TABLE totals WITH (KAFKA_TOPIC='@totals') AS SELECT device, SUM(n) AS n "
        "FROM counts WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY device EMIT FINAL;"
    )
    assert cluster.values("@totals", 3) == [{"N": 6}] * 3
    cluster.send("@readings", readings(1), partition=0)
    cluster.eventually(lambda: [row["N"] for row in db.query("SELECT n FROM totals")], [7, 6, 6])
    assert db.skipped == {}


def test_pull_query_reads_windows_of_more_than_a_day_ago(cluster):
    cluster.create("@readings")
    cluster.send("@readings", readings(*range(0, 201 * HOUR, HOUR)), partition=0)
    db = cluster.connect()
    db.run(READINGS.format(options=""))
    cluster.eventually(lambda: len(db.query("SELECT * FROM counts")), 200)
    oldest = f"SELECT n FROM counts WHERE device = 'press' AND WINDOWSTART < {2 * HOUR}"
    assert list(db.query(oldest)) == [{"N": 1}] * 2


def test_quiet_outer_join_writes_its_unmatched_row(cluster):
    db = cluster.connect()
    db.run("""
        SET 'auto.offset.reset' = 'earliest';
        CREATE STREAM l (id INT KEY, a INT) WITH (KAFKA_TOPIC='@l', PARTITIONS=2, FORMAT='JSON');
        CREATE STREAM r (id INT KEY, b INT) WITH (KAFKA_TOPIC='@r', PARTITIONS=2, FORMAT='JSON');
        CREATE STREAM j WITH (KAFKA_TOPIC='@j') AS SELECT l.id, a, b FROM l LEFT JOIN r
          WITHIN 1 SECOND GRACE PERIOD 0 SECONDS IDLE TIMEOUT 1 SECOND ON l.id = r.id;
        INSERT INTO l VALUES (1, 2);
    """)
    assert cluster.values("@j", 1) == [{"A": 2, "B": None}]


def test_alert_fires_for_the_silent_key_and_its_episode_survives_a_restart(cluster):
    cluster.create("@readings")
    db = cluster.connect()
    db.run(READINGS.format(options=""))
    db.run(
        "CREATE ALERT quiet ON readings BY UCASE(device) AS name WHEN SILENT FOR 2 SECONDS "
        "WITH (KAFKA_TOPIC='@quiet');"
    )
    cluster.send("@readings", readings(system_clock()), partition=0)
    assert [(row["STATE"], row["PAST"]) for row in cluster.values("@quiet", 1)] == [
        ("firing", False)
    ]
    db.close()
    cluster.send("@readings", readings(system_clock()), partition=1)
    cluster.connect().run("")
    assert [row["STATE"] for row in cluster.values("@quiet", 3)] == ["firing", "resolved", "firing"]


def test_merged_updates_end_with_the_whole_count(cluster):
    cluster.create("@readings")
    cluster.send("@readings", readings(*range(1000, 1300)), partition=0)
    db = cluster.connect()
    db.run(READINGS.format(options="").replace("EMIT FINAL", "EMIT CHANGES EVERY 1 SECOND"))
    cluster.values("@counts", 1)
    cluster.send("@readings", readings(*range(1300, 1400)), partition=0)
    cluster.eventually(lambda: sum(row["N"] for row in db.query("SELECT n FROM counts")), 400)


@pytest.mark.parametrize(
    ("source", "key", "ahead_at"),
    [("r", "device", 0), ("r", "UCASE(device)", 100), ("both", "device", 100)],
)
def test_record_ahead_of_the_clock_makes_none_of_a_backlog_late(cluster, source, key, ahead_at):
    db, now_ms = cluster.connect(), system_clock()
    columns = "(device STRING KEY, at BIGINT) WITH (FORMAT='JSON', TIMESTAMP='at', PARTITIONS=1"
    db.run(f"CREATE STREAM r {columns}, KAFKA_TOPIC='@r'); SET 'auto.offset.reset'='earliest';")
    times = list(range(now_ms - 600_000, now_ms, 3000))
    times.insert(ahead_at, now_ms + 2 * HOUR)
    cluster.send("@r", [{"at": time_ms} for time_ms in times], key='"press"')
    if source == "both":
        db.run(f"CREATE STREAM both {columns}, KAFKA_TOPIC='@both');")
        db.run("INSERT INTO both SELECT * FROM r; INSERT INTO both SELECT * FROM r WHERE at < 0;")
    db.run(
        f"CREATE TABLE counts WITH (KAFKA_TOPIC='@counts') AS SELECT {key}, COUNT(*) AS n FROM "
        f"{source} WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 1 SECOND) GROUP BY {key};"
    )
    cluster.eventually(lambda: sum(row["N"] for row in db.query("SELECT n FROM counts")), 201)
    assert db.skipped == {}


def test_record_ahead_of_the_clock_makes_none_of_a_push_querys_backlog_late(cluster):
    cluster.create("@readings")
    now_ms = system_clock()
    times = now_ms + 2 * HOUR, now_ms - 600_000, now_ms - 300_000
    cluster.send("@readings", readings(*times), partition=0)
    cluster.send("@readings", readings(now_ms, device="last"), partition=0)
    db = cluster.connect()
    db.run(READINGS.partition("CREATE TABLE")[0])
    rows = db.subscribe(
        "SELECT device, COUNT(*) AS n FROM readings "
        "WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 1 MINUTE) GROUP BY device EMIT CHANGES;"
    )
    assert len(list(takewhile(lambda row: row["DEVICE"] != "last", rows))) == 3


def test_records_ahead_of_the_clock_close_windows_once_the_backlog_is_read(cluster):
    cluster.create("@readings")
    cluster.send("@readings", readings(1000), partition=0)
    db = cluster.connect()
    db.run(READINGS.format(options=""))

    def send_and_read():
        cluster.send("@readings", readings(system_clock() + 9 * HOUR), partition=0)
        return cluster.values("@counts")

    cluster.eventually(send_and_read, [{"N": 1}])


def test_history_of_a_table_stays_in_the_segment_that_is_not_compacted(cluster, kafka):
    db = cluster.connect()
    db.run(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT) "
        "WITH (KAFKA_TOPIC='@t', FORMAT='JSON', PARTITIONS=1);"
    )
    for month in range(1, 4):
        cluster.send("@t", [{"v": month}], key="1", timestamp=month * 30 * 24 * HOUR)
    folder = kafka.certificate.parent / "logs" / cluster.named("@t-0")
    assert len(list(folder.glob("*.log"))) == 1


def test_rollup_waits_for_a_key_that_is_behind_under_time_per_key(cluster):
    db, day_ms = cluster.connect(), 86_400_000
    db.run("""
        CREATE STREAM s (k STRING KEY, ts BIGINT)
          WITH (kafka_topic='@s', format='JSON', timestamp='ts', partitions=1);
        CREATE TABLE seconds WITH (kafka_topic='@seconds') AS SELECT k, COUNT(*) AS n FROM s
          WINDOW TUMBLING (SIZE 1 SECOND, TIME PER KEY) GROUP BY k EMIT FINAL;
        CREATE TABLE each_key WITH (kafka_topic='@each') AS SELECT k, SUM(n) AS n FROM seconds
          WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k EMIT FINAL;
        CREATE TABLE all_keys WITH (kafka_topic='@all') AS SELECT 1 AS one, SUM(n) AS n FROM seconds
          WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY 1 EMIT FINAL;""")

    def send(key, *times):
        db.insert("s", [{"k": key, "ts": time_ms} for time_ms in times])

    def first_minute(table):
        return [row["N"] for row in db.query(f"SELECT n FROM {table} WHERE WINDOWSTART = 0")]

    send("silent", 1000, 5000)
    send("ahead", 1000, day_ms, day_ms + 1000)
    cluster.eventually(lambda: first_minute("each_key"), [1])
    send("behind", 1000, 2000, 3000, 70_000, 80_000)
    cluster.eventually(lambda: sorted(first_minute("each_key")), [1, 3])
    # The silent key's last window closes in the middle of these.
    send("ahead", *range(7 * day_ms, 7 * day_ms + 600_000, 1000))
    cluster.eventually(lambda: sorted(first_minute("each_key")), [1, 2, 3])
    cluster.eventually(lambda: first_minute("all_keys"), [6])
    assert db.engine.log.counts == {}
