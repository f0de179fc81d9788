"""Topics get more partitions, or are deleted and made again, and no record is passed over."""

from collections import Counter

import pytest
from servers.process import wait_until

from tailrace.model.errors import DataError

EARLIEST = "SET 'auto.offset.reset' = 'earliest';"
STREAM = """CREATE STREAM s (k STRING KEY, site STRING, ts BIGINT)
  WITH (kafka_topic='@s', value_format='JSON', timestamp='ts');"""
TABLE = "CREATE TABLE t (k STRING PRIMARY KEY, ts BIGINT) WITH (kafka_topic='@s', format='JSON');"
SITES = "CREATE TABLE sites WITH (kafka_topic='@sites') AS SELECT site, COUNT(*) n FROM s {};"
COPY = "CREATE STREAM copy WITH (kafka_topic='@copy') AS SELECT * FROM s;"


def rows(start, stop):
    return [{"k": f"k{n % 20}", "site": "north", "ts": n} for n in range(start, stop)]


def grow(cluster, total):
    cluster.broker.add_partitions(cluster.named("@s"), total)


def make_again(cluster, partitions=1):
    cluster.broker.delete([cluster.named("@s")])
    wait_until(lambda: cluster.broker.find(cluster.named("@s")) is None)
    cluster.create("@s", partitions)


def column(db, sql):
    return lambda: sorted(value for row in db.query(sql) for value in row.values())


def error_of(db, query_id):
    with db.engine.transaction() as engine:
        return engine.graph.queries[query_id].error or ""


def test_added_partitions_are_read_unless_that_would_split_a_keys_state(cluster):
    cluster.create("@s", 2)
    keyed = "CREATE TABLE keys WITH (kafka_topic='@k') AS SELECT k, COUNT(*) n FROM s GROUP BY k;"
    with cluster.connect() as db:
        db.run(STREAM + keyed + COPY + SITES.format("WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY site"))
        db.insert("s", rows(1, 101))
        cluster.eventually(column(db, "SELECT n FROM sites"), [100])
        pushed, seen = db.subscribe("SELECT ts FROM s EMIT CHANGES"), []
        grow(cluster, 3)
        cluster.send("@s", rows(101, 151), partition=2, key="a")
        cluster.eventually(column(db, "SELECT n FROM sites"), [150])
        cluster.eventually(lambda: seen.extend(pushed.poll()) or len(seen), 50)
        cluster.eventually(lambda: "had 2 partitions" in error_of(db, "CTAS_KEYS_0"), True)
    grow(cluster, 5)
    cluster.send("@s", rows(151, 201), partition=4, key="b")
    db = cluster.connect()
    db.insert("s", rows(201, 301))
    cluster.eventually(column(db, "SELECT n FROM sites"), [300])
    assert sorted(value["TS"] for value in cluster.values("@copy", 300)) == list(range(1, 301))
    assert column(db, "SELECT ts FROM s")() == list(range(1, 301))
    replaced = COPY.replace("CREATE", "CREATE OR REPLACE").replace(
        "'@copy'", "'@copy', partitions=2"
    )
    db.run(replaced.replace(";", " WHERE ts > 301;"))
    cluster.send("@s", rows(301, 303), partition=4)
    assert max(value["TS"] for value in cluster.values("@copy", 301)) == 302


def test_a_join_that_has_rows_waiting_takes_added_partitions_on_either_side(cluster):
    for name in ("@s", "@r"):
        cluster.create(name, 1)
    db = cluster.connect()
    db.run(f"""{STREAM} {STREAM.replace(" s ", " r ").replace("@s", "@r")}
        CREATE STREAM j WITH (kafka_topic='@j') AS
          SELECT s.ts, s.site FROM s JOIN r WITHIN 1 HOUR ON s.ts = r.ts;""")
    for step, name in enumerate(["@s", "@r", "@s"]):
        for topic in ("@s", "@r"):
            last = cluster.broker.partitions(cluster.named(topic)) - 1
            cluster.send(topic, rows(10 * step + 1, 10 * step + 11), partition=last)
        cluster.messages("@j", 10 * step + 10)
        topic = cluster.named(name)
        cluster.broker.add_partitions(topic, cluster.broker.partitions(topic) + 1)
    assert len(cluster.messages("@j")) == 30


@pytest.mark.parametrize("is_running", [True, False])
def test_a_stream_whose_topic_was_made_again_is_read_from_its_start(cluster, is_running):
    cluster.create("@s", 1)
    (db := cluster.connect("own")).run(STREAM + SITES.format("GROUP BY site"))
    cluster.send("@s", rows(0, 100))
    cluster.eventually(column(db, "SELECT n FROM sites"), [100])
    if not is_running:
        db.close()
    make_again(cluster)
    cluster.send("@s", rows(100, 250))
    db = db if is_running else cluster.connect("own")
    cluster.eventually(column(db, "SELECT n FROM sites"), [250])


def test_a_table_whose_topic_was_made_again_has_none_of_its_old_rows(cluster):
    cluster.create("@s", 1)
    db = cluster.connect()
    db.run(TABLE + "CREATE TABLE u WITH (kafka_topic='@u') AS SELECT * FROM t;")
    db.insert("t", rows(0, 20))
    assert column(db, "SELECT ts FROM t")() == list(range(20))
    pushed = db.subscribe("SELECT * FROM t EMIT CHANGES")
    make_again(cluster)
    db.insert("t", rows(40, 45) * 6)
    assert column(db, "SELECT ts FROM t")() == list(range(40, 45))
    cluster.eventually(lambda: "rows of the old table" in error_of(db, "CTAS_U_0"), True)
    wait_until(lambda: any("TRANSIENT_0 has stopped" in each for each in cluster.warnings))
    pushed.close()


def test_an_input_reads_added_partitions_and_a_topic_that_was_made_again(
    cluster, start_server, tmp_path
):
    cluster.create("@s", 1)
    (script := tmp_path / "s.sql").write_text(cluster.named(STREAM))
    source = f"s=kafka://{cluster.address}?start=latest"
    server = start_server(script, "--input", source)

    def expect(count):
        times = Counter(range(1, count + 1))
        cluster.eventually(lambda: Counter(n for (n,) in server.rows("SELECT ts FROM s;")), times)

    cluster.send("@s", rows(1, 11))
    expect(10)
    grow(cluster, 2)
    cluster.send("@s", rows(11, 21), partition=1)
    expect(20)
    make_again(cluster, 2)
    cluster.send("@s", rows(21, 41), partition=1)
    expect(40)
    server.stop()
    make_again(cluster, 3)
    for partition in range(3):
        cluster.send("@s", rows(41 + 30 * partition, 71 + 30 * partition), partition=partition)
    server.start()
    expect(130)


def commands(cluster):
    return f"_tailrace-{cluster.id}-commands"


def test_the_command_topic_is_made_to_keep_its_commands(cluster):
    cluster.create(commands(cluster), 1, retention_ms="604800000")
    cluster.deny("ALTER_CONFIGS", "TOPIC", commands(cluster))
    with pytest.raises(DataError, match=r"lose with retention.ms=604800000.*ACL is AlterConfigs"):
        cluster.connect()
    cluster.deny("ALTER_CONFIGS", "TOPIC", commands(cluster), is_denied=False)
    cluster.connect()
    cluster.eventually(lambda: cluster.broker.config(commands(cluster))["retention.ms"], "-1")


@pytest.mark.parametrize("lost", [1, 2])
def test_a_catalog_that_has_lost_commands_is_not_served_as_empty(cluster, monkeypatch, lost):
    monkeypatch.setattr("tailrace.backends.kafka.command_topic._LOOK_EVERY_SECONDS", 0)
    (db := cluster.connect()).run("CREATE TYPE a AS INT; CREATE TYPE b AS INT;")
    assert db.engine.backend.fault() is None
    cluster.broker.purge({(commands(cluster), 0): lost})
    assert "have been deleted" in db.engine.backend.fault()
    with pytest.raises(DataError, match=f"The first {lost} commands .* have been deleted"):
        cluster.connect()
