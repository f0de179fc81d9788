"""EMIT CHANGES EVERY leaves out rows on the way, and ends with the same table."""

import random

import pytest

import tailrace

STREAM = """CREATE STREAM r (k STRING KEY, ts BIGINT, v INT)
  WITH (kafka_topic='r', value_format='JSON', timestamp='ts');"""
WINDOWS = {
    "": "",
    "WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 5 SECONDS)": "",
    "WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 5 SECONDS, GRACE PERIOD 0 SECONDS)": "",
    "WINDOW TUMBLING (SIZE 10 SECONDS, REVISE FOR 20 SECONDS)": (
        "WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 20 SECONDS)"
    ),
}


def table(name, window, every=""):
    return f"""CREATE TABLE {name} AS SELECT k, COUNT(*) AS n, MAX(v) AS peak FROM r {window}
      GROUP BY k EMIT CHANGES {every};
    CREATE TABLE {name}_totals AS SELECT k, SUM(n) AS n FROM {name}
      {window and "WINDOW TUMBLING (SIZE 1 MINUTE)"} GROUP BY k;"""


def stored(db, name, where=""):
    return sorted(tuple(row.values()) for row in db.query(f"SELECT * FROM {name} {where};"))


@pytest.mark.parametrize("is_durable", [False, True])
@pytest.mark.parametrize("window", WINDOWS)
def test_a_pull_query_finds_what_plain_changes_give(tmp_path, window, is_durable):
    chance, clock = random.Random(window), [10**12]

    def connect():
        return tailrace.connect(tmp_path if is_durable else None, clock=lambda: clock[0])

    db = connect()
    db.execute(STREAM + table("held", window, "EVERY 1 MINUTE"))
    db.execute(table("plain", WINDOWS[window] or window))
    for step in range(60):
        times = (10**11 + step * 2000 - chance.randrange(40_000) for _ in range(3))
        db.insert("r", [{"k": chance.choice("abc"), "ts": ts, "v": ts % 9} for ts in times])
        clock[0] += chance.choice([0, 0, 20_000])
        if is_durable and step % 13 == 5:
            db.close()
            db = connect()
        if is_durable and step in (20, 30):
            db.execute("PAUSE ALL;" if step == 20 else "RESUME ALL;")
        if step % 7 == 0 and not 20 <= step < 30:
            where = chance.choice(["", "WHERE k = 'a'"])
            assert stored(db, "held", where) == stored(db, "plain", where)
    assert stored(db, "held_totals") == stored(db, "plain_totals") != []
    db.close()


def test_a_push_query_gets_the_first_change_at_once_and_then_one_for_each_interval():
    clock = [10**12]
    with tailrace.connect(clock=lambda: clock[0]) as db:
        db.execute(STREAM)
        rows = db.subscribe(
            "SELECT k, COUNT(*) AS n FROM r GROUP BY k EMIT CHANGES EVERY 5 SECONDS"
        )
        for _ in range(4):
            db.insert("r", [{"k": "a", "ts": 10**12}])
        assert [row["N"] for row in rows.poll()] == [1]
        clock[0] += 5000
        db.tick()
        assert [row["N"] for row in rows.poll()] == [4]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT k, v FROM r EMIT CHANGES EVERY 1 SECOND", "has no GROUP BY"),
        ("SELECT k FROM r GROUP BY k EMIT CHANGES EVERY 0 SECONDS", "longer than zero"),
        ("SELECT k FROM r WINDOW SESSION (1 HOUR) GROUP BY k EMIT CHANGES EVERY 1 DAY", "SESSION"),
    ],
)
def test_every_is_refused_where_it_has_no_meaning(query, cause):
    with tailrace.connect() as db, pytest.raises(tailrace.SqlError, match=cause):
        db.execute(f"{STREAM} CREATE TABLE t AS {query};")


@pytest.mark.parametrize("window", WINDOWS)
def test_rows_and_their_order_do_not_depend_on_when_changes_are_collected(monkeypatch, window):
    chance = random.Random(window)
    times = [at * 100 + chance.randrange(3000) for at in range(400)]
    rows = [{"k": chance.choice("abcdefgh"), "ts": ts} for ts in times]

    def emitted(most_noted):
        monkeypatch.setattr("tailrace.compile.aggregates.MOST_NOTED", most_noted)
        with tailrace.connect(clock=lambda: 10**12) as db:
            db.execute(STREAM)
            query = f"SELECT k, COUNT(*) AS n FROM r {window} GROUP BY k EMIT CHANGES EVERY 1 HOUR;"
            results = db.subscribe(query)
            db.insert("r", rows)
            db.finish()
            return results.poll()

    assert len(whole := emitted(10_000)) >= 8
    assert emitted(0) == emitted(7) == whole
