"""SIGNALS, INFLUX and DEBEZIUM_JSON with Kafka's topics as the logs."""

import json

from formats.change_events import TABLE, UNAVAILABLE, event
from formats.sparkplug_payloads import payload
from formats.unpacked import declaration

from tailrace.engine.payloads import insert_payloads

T = 1_773_482_400_000
EARLIEST = "SET 'auto.offset.reset'='earliest';"


def rows(db, sql):
    return sorted(tuple(row.values()) for row in db.query(sql))


def test_signals_are_unpacked_and_grouped_whichever_partition_they_are_in(cluster):
    cluster.create("@signals")
    for partition in range(3):
        cluster.send("@signals", [{"device": "a", "ts": T, "x": 1, "y": 2}], partition=partition)
    birth = payload({"name": "Temp", "alias": 1, "datatype": 3, "int_value": 20})
    cluster.send("@signals", [birth], key="spBv1.0/g/NBIRTH/n", partition=0)
    data = payload({"alias": 1, "int_value": 5})
    cluster.send("@signals", [data], key="spBv1.0/g/NDATA/n", partition=0)
    db = cluster.connect()
    db.run(f"""{EARLIEST} {declaration().replace("'signals'", "'@signals'")}
        CREATE TABLE totals WITH (kafka_topic='@totals') AS
          SELECT device, SUM(value) AS total FROM signals GROUP BY device;""")
    db.run("INSERT INTO signals (device, signal, value, text) VALUES ('b', 'x', 7, 'seven');")
    with db.engine.transaction():
        lines = [(1, b"m a=1,b=2 %d" % T), (2, b"nonsense")]
        receipt = insert_payloads(
            db.engine.backend, cluster.named("@signals"), lines, unit_ns=10**6
        )
    assert list(receipt.refused) == [2]
    expected = [("a", 9), ("b", 7), ("g/n", 26), ("m", 3)]
    cluster.eventually(lambda: rows(db, "SELECT * FROM totals;"), expected)
    assert rows(db, "SELECT signal, ROWTIME, timed_by FROM signals WHERE device = 'm';") == [
        ("a", T, None),
        ("b", T, None),
    ]
    assert rows(db, "SELECT text FROM signals WHERE device = 'b';") == [("seven",)]


def test_change_events_and_tombstones_make_a_table(cluster):
    cluster.create("@parts")
    for number in range(1, 5):
        after = {"id": number, "name": "a", "price": "BBo="}
        cluster.send("@parts", [event("c", None, after).encode()], key=json.dumps({"id": number}))
    cluster.send("@parts", [event("d").encode(), None], key=json.dumps({"id": 1}))
    cluster.send("@parts", [None], key=json.dumps({"id": 2}))
    db = cluster.connect()
    db.run(f"""{EARLIEST} {TABLE.replace("'parts'", "'@parts'")}
        CREATE TABLE totals WITH (kafka_topic='@totals') AS
          SELECT name, SUM(price) AS total FROM parts GROUP BY name;""")
    db.run("INSERT INTO parts VALUES (9, 'a', 1.25);")
    assert rows(db, "SELECT id FROM parts;") == [(3,), (4,), (9,)]
    cluster.eventually(lambda: rows(db, "SELECT * FROM totals;"), [("a", 22.25)])


def test_truncate_and_unchanged_value_are_completed_from_the_tables_rows(cluster):
    def send(op, number=None, name="a"):
        after = number and {"id": number, "name": name, "price": number}
        cluster.send("@parts", [event(op, None, after).encode()], key=number and str(number))

    cluster.create("@parts", partitions=1)
    send("c", 1), send("c", 2), send("t"), send("c", 3)
    db = cluster.connect()
    db.run(f"""{EARLIEST} {TABLE.replace("'parts'", "'@parts'")}
        CREATE TABLE totals WITH (kafka_topic='@totals') AS
          SELECT name, SUM(price) AS total FROM parts GROUP BY name;""")
    cluster.eventually(lambda: rows(db, "SELECT * FROM totals;"), [("a", 3)])
    db.close()
    send("u", 3, UNAVAILABLE), send("c", 4)
    db = cluster.connect()
    assert rows(db, "SELECT id, name FROM parts;") == [(3, "a"), (4, "a")]
    cluster.eventually(lambda: rows(db, "SELECT * FROM totals;"), [("a", 7)])


def test_truncate_in_one_of_several_partitions_deletes_nothing(cluster):
    cluster.create("@parts")
    cluster.send("@parts", [event("c", None, {"id": 1}).encode(), event("t").encode()], partition=0)
    db = cluster.connect()
    db.run(TABLE.replace("'parts'", "'@parts'"))
    assert rows(db, "SELECT id FROM parts;") == [(1,)]
