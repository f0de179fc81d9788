"""A stage waits for the rows that an earlier one holds back, even while that one is idle."""

import json
from random import Random

import duckdb

from tailrace.engine.clock import system_clock
from tests.time import held_cases
from tests.time.cases import DAY, Insert
from tests.time.held_cases import HELD, LATER, SOURCES, as_tuples, with_grace

PARTITIONS = 2
LAST_IDS = 90  # From this id on, records are there only to move time.
START = "SET 'auto.offset.reset' = 'earliest';" + held_cases.STREAMS


def send(cluster, producer, records):
    producer.begin_transaction()
    for source, (row,) in records:
        producer.produce(
            cluster.named(f"@{source}"), json.dumps(row), partition=row["id"] % PARTITIONS
        )
    producer.commit_transaction()


def start(cluster, script):
    for name in SOURCES:
        cluster.create(f"@{name}", PARTITIONS)
    db = cluster.connect()
    db.run(START + script)
    producer = cluster.broker.producer({"transactional.id": cluster.id})
    producer.init_transactions()
    return db, producer


def create(name, query, kind="STREAM"):
    return f"CREATE {kind} {name} WITH (kafka_topic='@{name}', partitions={PARTITIONS}) AS {query}"


def results(db, name):
    return as_tuples(db.query(f"SELECT * FROM {name} WHERE id < {LAST_IDS}"))


def test_sorted_records_give_the_rows_of_standard_sql(cluster):
    pairs = {
        "two_joins": (HELD["outer join"], LATER["left join"]),
        "after_over": (HELD["OVER"], LATER["optional side"]),
        "after_windows": (HELD["windows"], LATER["left join"]),
        "after_union": (HELD["bound in ON"], LATER["OVER"]),
    }
    script = "".join(create(name, held_cases.in_one_query(*pair)) for name, pair in pairs.items())
    held, later = pairs["derived"] = HELD["outer join"], LATER["optional side"]
    script += held_cases.derived_stream(held) + create("derived", f"{later.query};")
    db, producer = start(cluster, with_grace(script, 1))
    queries = list(db.engine.graph.queries.values())

    records = held_cases.sorted_records(Random(1), 40)
    # Only `r` goes on for a day, while the others' last rows are held.
    last_ms = records[-1].rows[0]["ts"]
    for source, length_ms in (("r", 1), ("a", 2), ("r", DAY), ("r", DAY + 1)):
        records += [Insert(source, [{"id": n, "v": 50, "ts": last_ms + length_ms}]) for n in (0, 1)]
    send(cluster, producer, records)
    cluster.eventually(lambda: {db.engine.lag(each) for each in queries}, {0})
    ends = [
        Insert(source, [{"id": LAST_IDS + n, "v": 0, "ts": last_ms + days * DAY}])
        for days in (2, 3, 4)
        for source in SOURCES
        for n in range(PARTITIONS)
    ]
    send(cluster, producer, ends)

    with duckdb.connect() as duck:
        for name, pair in pairs.items():
            wanted = held_cases.expected(duck, *pair, records)
            cluster.eventually(lambda name=name: results(db, name), wanted)
    assert db.skipped == {}


def test_idle_timeout_ends_the_wait_for_a_quiet_side(cluster):
    query = """
        WITH x AS (SELECT id, v FROM k
          QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY ts GRACE PERIOD 1 SECOND) = 1)
        SELECT a.id AS id, x.v AS v FROM a
        LEFT JOIN x WITHIN 1 SECOND GRACE PERIOD 0 SECONDS IDLE TIMEOUT 1 SECOND ON a.id = x.id;"""
    db, producer = start(cluster, create("handled", query))
    now_ms = system_clock()
    records = [("k", 1, now_ms - DAY), ("a", 1, now_ms - DAY), ("a", 2, now_ms)]
    send(cluster, producer, [Insert(s, [{"id": n, "v": 7, "ts": ms}]) for s, n, ms in records])
    cluster.eventually(lambda: results(db, "handled"), [(1, 7), (2, None)])
