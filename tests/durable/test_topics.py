"""Topics: partitions, offsets, times, retention, compaction, and where a query starts."""

import pytest

from tests.durable.hosts import DAY, HOUR, NOW, SECOND


def declare(db, name, more="", columns="k STRING KEY, v INT", topic="s", verb="CREATE STREAM"):
    db.execute(f"{verb} {name} ({columns}) WITH (kafka_topic='{topic}', value_format='JSON'{more})")


def put(db, name, *values, **more):
    db.insert(name, [{"k": f"k{value % 7}", "v": value, **more} for value in values])


@pytest.mark.parametrize("columns", ["k STRING KEY, v INT", "v INT"])
def test_restarts_change_no_partition_or_offset(hosts, columns):
    places = []
    for host in (hosts("straight"), restarted := hosts("restarted")):
        declare(host, "s", ", partitions=3, deduplicate_by='v'", columns)
        for value in (0, 1, 1, 2, 3, 3, 3, 4, 5, 8, 15):
            put(host, "s", value)
            restarted.restart()
        host.execute("SET 'auto.offset.reset'='earliest'")
        query = "SELECT ROWPARTITION AS p, ROWOFFSET AS o FROM s EMIT CHANGES"
        places.append(host.subscribe(query).poll())
    assert places[0] == places[1]
    assert len({(row["P"], row["O"]) for row in places[0]}) == 8
    assert len({row["P"] for row in places[0]}) > 1


@pytest.mark.parametrize(("kind", "time_ms"), [("CreateTime", 5), ("LogAppendTime", NOW)])
def test_record_keeps_the_time_of_its_timestamp_type(db, kind, time_ms):
    declare(db, "s", f", timestamp_type='{kind}'")
    put(db, "s", 1, ROWTIME=5)
    db.wait(HOUR)
    db.execute("DROP STREAM s")
    declare(db, "s", f", timestamp_type='{kind}'")
    assert db.column("SELECT ROWTIME FROM s") == [time_ms]


@pytest.mark.parametrize(("more", "kept"), [("", 7), (", retention_ms=172800000", 2)])
def test_retention_by_time_also_acts_in_short_lived_processes(db, more, kept):
    declare(db, "s", more)
    for day in range(10):
        put(db, "s", day)
        db.now_ms += DAY
        db.restart()
    db.tick()
    assert db.column("SELECT v FROM s") == list(range(10 - kept, 10))


def test_retention_by_size_keeps_the_newest_and_spares_subscriptions(db):
    declare(db, "s", ", retention_bytes=100")
    subscription = db.subscribe("SELECT v FROM s EMIT CHANGES")

    def slow_rows():
        for value in range(20_000):
            db.now_ms += 1
            yield {"k": "a", "v": value}

    db.insert("s", slow_rows())
    for value in range(10):
        put(db, "s", value)
    db.wait(SECOND)
    kept = db.column("SELECT v FROM s")
    assert 1 < len(kept) < 10
    assert kept == list(range(10 - len(kept), 10))
    assert len(subscription.poll()) == 20_010


def test_retention_waits_for_a_paused_query(db):
    declare(db, "s", ", retention_ms=1000")
    db.execute("CREATE STREAM copy AS SELECT * FROM s; PAUSE ALL")
    for value in range(3):
        put(db, "s", value)
        db.restart()
        db.wait(30 * DAY)
    assert db.statuses() == ["PAUSED"]
    db.execute("RESUME ALL")
    db.wait(SECOND)
    assert db.column("SELECT v FROM copy") == [0, 1, 2]
    assert db.column("SELECT v FROM s") == []


def test_log_of_a_table_levels_off_and_keeps_every_row(db):
    db.execute("CREATE TABLE first AS SELECT * FROM t")
    sizes = []
    for turn in range(40):
        rows = [{"k": f"k{n}", "v": turn, "$deleted": n == 0} for n in range(200)]
        db.insert("t", [*rows, {"k": f"once{turn}", "v": turn}])
        db.restart()
        db.wait(4 * DAY)  # A declared table keeps its versions for as long as streams keep records.
        with db.engine.transaction() as engine:
            sizes.append(engine.graph.nodes["T"].log.count)
    assert max(sizes) < 3000
    db.execute("CREATE TABLE copy AS SELECT * FROM t")
    assert db.table("copy") == db.table("first")
    assert len(db.table("copy")) == 199 + 40


@pytest.mark.parametrize(
    ("start", "values"), [("earliest", [1, 2, 3, 4]), ("latest", [4]), ("2000", [2, 3, 4])]
)
def test_query_starts_where_auto_offset_reset_says(db, start, values):
    for value in (1, 2, 3):
        put(db, "r", value, ROWTIME=value * 1000)
    db.execute(f"SET 'auto.offset.reset'='{start}'; CREATE STREAM copy AS SELECT * FROM r")
    subscription = db.subscribe("SELECT v FROM r EMIT CHANGES")
    put(db, "r", 4, ROWTIME=0)
    assert db.column("SELECT v FROM copy") == [row["V"] for row in subscription.poll()] == values


@pytest.mark.parametrize(("ending", "values"), [("", [1, 2]), ("DELETE TOPIC", [2])])
def test_topic_outlives_its_source_unless_deleted(db, ending, values):
    put(db, "r", 1)
    db.execute(f"DROP STREAM r {ending}")
    db.restart()
    declare(db, "r", topic="r")
    put(db, "r", 2)
    assert db.column("SELECT v FROM r") == values


def test_sources_on_one_topic_share_its_records(db):
    put(db, "r", 1)
    columns = "k STRING PRIMARY KEY, v INT"
    declare(db, "latest", columns=columns, topic="r", verb="CREATE SOURCE TABLE")
    db.restart()
    put(db, "r", 2)
    assert db.counts("latest") == {"k1": 1, "k2": 2}
    db.execute("DROP TABLE latest")
    put(db, "r", 3)
    db.execute("DROP STREAM r")
    declare(db, "again", topic="r")
    assert db.column("SELECT v FROM again") == [1, 2, 3]


def test_early_verdict_stands_when_a_record_is_read_later(db):
    window = "WINDOW TUMBLING (SIZE 1 HOUR)"
    db.execute(f"CREATE TABLE n AS SELECT k, COUNT(*) FROM r {window} GROUP BY k; PAUSE ALL")
    put(db, "r", 1, ROWTIME=NOW + 2 * DAY)
    db.restart()
    db.wait(3 * DAY)
    db.execute("RESUME ALL")
    assert (db.table("n"), db.skipped) == ([], {"early": 1})


def test_skipped_records_join_the_processing_log(db):
    declare(db, "ksql_processing_log", columns="reason STRING, topic STRING", topic="log")
    db.restart()
    db.insert("r", [{"k": "a", "v": "many"}])
    assert db.query("SELECT * FROM ksql_processing_log") == [{"REASON": "bad", "TOPIC": "r"}]
