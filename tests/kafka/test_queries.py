"""A query that is cut into stages over three partitions gives what the embedded engine gives."""

import random

import pytest

import tailrace

SOURCES = """
CREATE STREAM sales (shop STRING KEY, ts BIGINT, item INT, price DECIMAL(6, 2),
    tags ARRAY<STRING>, till STRUCT<floor INT, name STRING>)
  WITH (KAFKA_TOPIC='@sales', PARTITIONS=3, FORMAT='JSON', TIMESTAMP='ts');
CREATE STREAM returns (ts BIGINT, item INT, why STRING)
  WITH (KAFKA_TOPIC='@returns', PARTITIONS=3, VALUE_FORMAT='DELIMITED', TIMESTAMP='ts');
CREATE TABLE items (item INT PRIMARY KEY, ts BIGINT, maker INT, name STRING)
  WITH (KAFKA_TOPIC='@items', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE makers (maker INT PRIMARY KEY, ts BIGINT, land STRING)
  WITH (KAFKA_TOPIC='@makers', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE stock (item BIGINT PRIMARY KEY, ts BIGINT, left_over INT)
  WITH (KAFKA_TOPIC='@stock', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
SET 'auto.offset.reset' = 'earliest';
SET 'ksql.output.topic.name.prefix' = '@';
"""
QUERIES = {
    "by_key": "TABLE SELECT shop, COUNT(*) n, SUM(price) total FROM sales GROUP BY shop",
    "by_decimal": "TABLE SELECT price, till->floor, COUNT(*) n FROM sales "
    "GROUP BY price, till->floor",
    "filtered": "TABLE SELECT item, MAX(till->name) m FROM sales WINDOW TUMBLING (SIZE 1 MINUTE) "
    "WHERE shop = 'a' GROUP BY item",
    "visits": "TABLE SELECT item, COLLECT_LIST(tags) seen FROM sales "
    "WINDOW SESSION (8 SECONDS, GRACE PERIOD 1 HOUR) GROUP BY item",
    "recent": "TABLE SELECT item, COUNT(*) n FROM sales WINDOW SLIDING (SIZE 30 SECONDS) "
    "GROUP BY item",
    "rollup": "TABLE SELECT m, COUNT(*) n FROM filtered WINDOW TUMBLING (SIZE 2 MINUTES) "
    "GROUP BY m",
    "by_maker": "TABLE SELECT maker, COUNT(*) n FROM items GROUP BY maker HAVING COUNT(*) > 0",
    "stocked": "TABLE SELECT s.item, name, left_over FROM stock s JOIN items i ON s.item = i.item",
    "made": "TABLE SELECT item, land FROM items i LEFT JOIN makers m ON i.maker = m.maker",
    "by_land": "TABLE SELECT land, SUM(price) total FROM sales s JOIN items i ON s.item = i.item "
    "JOIN makers m ON i.maker = m.maker GROUP BY land",
    "regrets": "STREAM SELECT s.item, price, why FROM sales s JOIN returns r "
    "WITHIN 5 SECONDS GRACE PERIOD 1 SECOND ON s.item = r.item",
    "kept": "STREAM SELECT s.item, s.ts, why FROM sales s LEFT JOIN returns r "
    "WITHIN 5 SECONDS GRACE PERIOD 1 SECOND ON s.item = r.item",
    "hops": "TABLE SELECT item, COUNT(*) n FROM sales "
    "WINDOW HOPPING (SIZE 1 MINUTE, ADVANCE BY 20 SECONDS) GROUP BY item EMIT FINAL",
    "own_time": "TABLE SELECT item, COUNT(*) n FROM sales "
    "WINDOW TUMBLING (SIZE 30 SECONDS, TIME PER KEY) GROUP BY item EMIT FINAL",
    "rises": "STREAM SELECT shop, price - LAG(price) OVER (PARTITION BY item) rise FROM sales",
    "named": "STREAM SELECT s.item, s.ts, name FROM sales s LEFT JOIN items "
    "FOR SYSTEM_TIME AS OF s.ts i ON s.item = i.item",
    "named_if_made": "STREAM SELECT s.item, s.ts, name FROM sales s LEFT JOIN "
    "(SELECT * FROM items WHERE maker IS NOT NULL) FOR SYSTEM_TIME AS OF s.ts i ON s.item = i.item",
    "made_when_sold": "STREAM SELECT s.item, s.ts, land FROM sales s JOIN made "
    "FOR SYSTEM_TIME AS OF s.ts m ON s.item = m.item",
    "dearest": "TABLE SELECT item, price FROM sales "
    "QUALIFY DENSE_RANK() OVER (PARTITION BY item ORDER BY price DESC) <= 2",
    "last_sale": "TABLE SELECT item, ts FROM sales "
    "QUALIFY ROW_NUMBER() OVER (PARTITION BY item ORDER BY ts DESC) = 1",
    "returned_after": "STREAM SELECT r.item, r.ts, l.ts FROM returns r LEFT JOIN last_sale "
    "FOR SYSTEM_TIME AS OF r.ts l ON r.item = l.item",
    "first_sale": "STREAM SELECT item, ts FROM sales "
    "QUALIFY ROW_NUMBER() OVER (PARTITION BY item ORDER BY ts) = 1",
    "newest_items": "TABLE SELECT maker, item FROM items WHERE maker IS NOT NULL "
    "QUALIFY ROW_NUMBER() OVER (PARTITION BY maker ORDER BY ts DESC) <= 2",
    "busiest": "TABLE SELECT item, COUNT(*) n FROM sales WINDOW TUMBLING (SIZE 1 MINUTE) "
    "GROUP BY item QUALIFY RANK() OVER (PARTITION BY WINDOWSTART ORDER BY n DESC) <= 2 EMIT FINAL",
    "moving": "STREAM SELECT item, ts, MAX(price) OVER (PARTITION BY item ORDER BY ts "
    "RANGE INTERVAL '20' SECOND PRECEDING GRACE PERIOD 1 SECOND) top FROM sales",
    "extremes": "TABLE SELECT maker, MAX(name) m, COUNT(DISTINCT name) n FROM items GROUP BY maker",
    "total": "TABLE SELECT COUNT(*) n, MAX(price) top FROM sales",
    "total_again": "TABLE SELECT n + 1 more FROM total",
    "minutes": "TABLE SELECT COUNT(*) n FROM sales WINDOW TUMBLING (SIZE 1 MINUTE)",
    "sold": "TABLE SELECT item FROM sales GROUP BY item",
    "seen": "STREAM SELECT DISTINCT item, till->floor FROM sales",
    "in_use": "TABLE SELECT DISTINCT maker FROM items",
    "moves": "STREAM SELECT item, ts FROM sales UNION ALL SELECT item, ts FROM returns "
    "UNION ALL SELECT item + 1, ts FROM sales",
    "spread": "TABLE WITH c AS (SELECT item, COUNT(*) n FROM sales GROUP BY item) "
    "SELECT n, COUNT(*) items FROM c GROUP BY n",
    "cheaper": "STREAM SELECT a.shop, a.item, a.ts, b.price FROM sales a LEFT JOIN sales b "
    "ON a.shop = b.shop AND a.item = b.item AND b.price < a.price "
    "AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '20' SECOND",
    "siblings": "TABLE SELECT a.item, b.item, a.name FROM items a LEFT JOIN items b "
    "ON a.maker = b.maker AND a.item < b.item",
    "best": "TABLE WITH c AS (SELECT item, COUNT(*) n FROM sales WINDOW TUMBLING (SIZE 1 MINUTE) "
    "GROUP BY item) SELECT item, n FROM c JOIN (SELECT WINDOWSTART ws, MAX(n) m FROM c "
    "GROUP BY WINDOWSTART) t ON c.WINDOWSTART = ws AND n = m",
    "top_sales": "STREAM SELECT s.ts, price FROM sales s JOIN (SELECT MAX(price) top FROM sales "
    "WINDOW TUMBLING (SIZE 20 SECONDS)) t ON price = top AND s.ts >= t.WINDOWSTART "
    "AND s.ts < t.WINDOWEND EMIT FINAL",
    "tagged": "STREAM SELECT item, EXPLODE(tags) tag FROM sales PARTITION BY item",
}

PULL_QUERIES = [
    "SELECT MAX(n), COUNT(*) FROM by_key",
    "SELECT DISTINCT land FROM stock s JOIN made m ON s.item = m.item ORDER BY 1 DESC",
    "SELECT name, SUM(price) FROM sales s JOIN items i ON s.item = i.item "
    "GROUP BY name ORDER BY 2 DESC, 1 LIMIT 9",
    "SELECT WINDOWSTART, COUNT(*) FROM sales WINDOW SESSION (1 SECOND) ORDER BY 1",
    "SELECT land FROM makers WHERE maker = 1",
]


def made_up_rows(rng):
    """Yield sources' names and rows, in time order."""
    for ts in range(1000, 300_000, 500):
        item, kind = rng.randrange(12), rng.random()
        if kind < 0.6:
            till = {"floor": rng.randrange(2), "name": rng.choice("xyz")}
            row = {"shop": rng.choice("abcde"), "price": f"{rng.randrange(1, 4)}.50", "till": till}
            yield "sales", row | {"ts": ts, "item": item, "tags": rng.sample("pqr", 2)}
        elif kind < 0.7:
            yield "returns", {"ts": ts, "item": item, "why": rng.choice(["size", "colour"])}
        elif kind < 0.85:
            yield "items", {"ts": ts, "item": item, "maker": rng.randrange(5), "name": str(ts)}
        elif kind < 0.92:
            yield "makers", {"ts": ts, "maker": rng.randrange(4), "land": rng.choice("KLM")}
        else:
            yield "stock", {"ts": ts, "item": item, "left_over": ts}


def create(name):
    kind, select = QUERIES[name].split(" ", 1)
    return f"CREATE {kind} {name} AS {select};"


def answer(db, name):
    return sorted(map(repr, db.query(f"SELECT * FROM {name}")))


def test_every_kind_of_query_agrees_with_the_embedded_engine(cluster, tmp_path):
    rows, script = list(made_up_rows(random.Random(1))), "".join(map(create, QUERIES))
    first, second = cluster.connect(), cluster.connect()
    first.run(SOURCES)
    with tailrace.connect(tmp_path / "embedded") as embedded:
        embedded.execute(cluster.named(SOURCES) + script)
        with embedded.engine.transaction(), first.engine.transaction():
            for name, row in rows:
                embedded.insert(name, [row])
                first.insert(name, [row])
        first.run(script)
        for name in QUERIES:
            expected = answer(embedded, name)
            assert expected
            cluster.eventually(lambda name=name: answer(second, name), expected)
        for sql in PULL_QUERIES:
            assert first.query(sql) == second.query(sql) == embedded.query(sql) != [], sql
    assert cluster.warnings == []


def test_a_join_by_time_finds_the_versions_of_a_filtered_table(cluster):
    db = cluster.connect()
    table = "CREATE OR REPLACE TABLE known AS SELECT item, name FROM items WHERE maker > {};"
    db.run(f"""{SOURCES} {table.format(0)}
        CREATE STREAM named AS SELECT r.item, name FROM returns r
          LEFT JOIN known k ON r.item = k.item;""")
    db.run(table.format(1))
    changes = [(10, 2), (40, 0), (20, 1), (30, 2)]
    db.insert("items", [{"item": 1, "ts": ts, "maker": n, "name": str(ts)} for ts, n in changes])
    db.insert("returns", [{"item": 1, "ts": 50}])
    cluster.eventually(lambda: len(db.query("SELECT name FROM named")), 1)
    db.insert("returns", [{"item": 1, "ts": ts} for ts in (15, 25, 35)])
    cluster.eventually(
        lambda: sorted(map(str, (row["NAME"] for row in db.query("SELECT name FROM named")))),
        ["10", "30", "None", "None"],
    )


READINGS = """
SET 'auto.offset.reset' = 'earliest';
CREATE STREAM readings (device STRING, ts BIGINT)
  WITH (KAFKA_TOPIC='@readings', PARTITIONS=3, VALUE_FORMAT='JSON', TIMESTAMP='ts');
CREATE TABLE counts WITH (KAFKA_TOPIC='@counts') AS SELECT device, COUNT(*) AS n FROM readings
  WINDOW TUMBLING (SIZE 10 SECONDS{options}) GROUP BY device EMIT FINAL;
"""


def readings(*times, device="press"):
    return [{"device": device, "ts": ts} for ts in times]


@pytest.mark.parametrize("room", [2**25, 3000])
def test_a_partition_that_runs_ahead_makes_no_other_late(cluster, monkeypatch, room):
    """With little room, the blocks that must wait are dropped and read again."""
    monkeypatch.setattr("tailrace.backends.kafka.input_channels.WAITING_BYTES", room)
    cluster.create("@readings")
    cluster.send("@readings", readings(*range(0, 3_000_001, 100)), partition=0)
    cluster.send("@readings", readings(*range(0, 1_000_000, 20)), partition=1)
    db = cluster.connect()
    db.run(READINGS.format(options=""))
    assert cluster.values("@counts", 300) == [{"N": 600}] * 100 + [{"N": 100}] * 200
    assert db.skipped == {}


def test_a_record_that_is_late_in_its_own_partition_is_logged(cluster):
    cluster.create("@readings")
    late = [*readings(1000), *readings(10_000, device="lathe"), *readings(2000, 15_000, 20_000)]
    cluster.send("@readings", late, partition=0)
    db = cluster.connect()
    db.run(READINGS.format(options=""))
    assert cluster.values("@counts", 3) == [{"N": 1}] * 3
    cluster.eventually(lambda: db.skipped, {"late": 1})
    assert db.log[0].record == '{"DEVICE":"press"}'


def test_idle_timeout_closes_the_last_window(cluster):
    db = cluster.connect()
    db.run(READINGS.format(options=", IDLE TIMEOUT 1 SECOND"))
    db.insert("readings", readings(9000, 9500))
    assert cluster.values("@counts", 1) == [{"N": 2}]


def test_a_push_query_reads_all_partitions_in_time_order(cluster):
    cluster.create("@readings")
    for partition in range(3):
        cluster.send("@readings", readings(*range(partition, 60_000, 3)), partition=partition)
    db = cluster.connect()
    db.run(READINGS.partition("CREATE TABLE")[0])
    query = "SELECT COUNT(*) AS n FROM readings WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY device"
    assert list(db.subscribe(f"{query} EMIT FINAL LIMIT 5")) == [{"N": 10_000}] * 5


def test_a_push_query_knows_a_tables_rows_but_shows_only_what_is_new(cluster):
    db = cluster.connect()
    db.run(
        "CREATE TABLE t (k INT PRIMARY KEY, v INT) "
        "WITH (KAFKA_TOPIC='@t', PARTITIONS=2, FORMAT='JSON');"
    )
    db.insert("t", [{"k": k, "v": 1} for k in range(5)])
    rows = db.subscribe("SELECT v, COUNT(*) AS n FROM t GROUP BY v EMIT CHANGES LIMIT 1")
    db.insert("t", [{"k": 5, "v": 1}])
    assert list(rows) == [{"V": 1, "N": 6}]


def test_a_rollup_waits_for_every_child(cluster):
    """Each partition of the children's topic has one writer, so its windows come in order."""
    cluster.create("@readings")
    for partition in range(3):
        times = range(1000 * partition, 3_100_000, 3000)
        rows = [row for ts in times for name in "abcdefgh" for row in readings(ts, device=name)]
        cluster.send("@readings", rows, partition=partition)
    db = cluster.connect()
    db.run(READINGS.format(options=""))
    db.run("""CREATE TABLE sums WITH (KAFKA_TOPIC='@sums') AS SELECT device, SUM(n) AS n
        FROM counts WINDOW TUMBLING (SIZE 100 SECONDS) GROUP BY device EMIT FINAL;""")
    assert cluster.values("@sums", 240) == [{"N": 100}] * 240
    assert db.skipped == {}


def test_blocks_that_have_been_read_are_deleted(cluster, monkeypatch):
    monkeypatch.setattr("tailrace.backends.kafka.workers._PURGE_SECONDS", 0)
    db = cluster.connect()
    db.run(READINGS.format(options=""))
    (topic,) = (t for t in cluster.broker.topics() if cluster.id in t and "repartition" in t)
    cluster.eventually(lambda: cluster.broker.starts([(topic, 0)], 0)[topic, 0] > 0, True)
