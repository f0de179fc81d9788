"""Inserting and subscribing, in memory."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pandas
import polars
import pyarrow
import pytest

import tailrace

ALL = "SELECT * FROM readings EMIT CHANGES"
PEAKS = "SELECT * FROM peaks EMIT CHANGES"
PRESS = {"device": "press", "watts": 80}
PEAK = {"DEVICE": "press", "WINDOWSTART": 0, "WINDOWEND": 60_000, "PEAK": 80}


def test_json_lines_are_inserted_and_a_broken_one_is_logged(db):
    db.insert("readings", b'{"device": "press", "watts": 1}\n{\n{"device": "press", "watts": 2}')
    assert db.query("SELECT total FROM totals") == [{"TOTAL": 3}]
    assert [it.position for it in db.log] == ["<insert>:2"]


def test_subscription_starts_now_and_gives_each_row_once(db):
    db.insert("readings", [PRESS])
    totals = db.subscribe("SELECT * FROM totals WHERE total > ? EMIT CHANGES", [75])
    assert totals.poll() == []
    db.insert("readings", [PRESS, {"device": "lathe", "watts": 1}])
    assert totals.poll() == [{"DEVICE": "press", "TOTAL": 160}]
    assert totals.poll() == []


def test_earliest_offset_starts_with_the_rows_of_a_table(db):
    db.insert("readings", [PRESS])
    db.execute("SET 'auto.offset.reset' = 'earliest';")
    assert db.subscribe("SELECT total FROM totals EMIT CHANGES").poll() == [{"TOTAL": 80}]


def test_rowtime_key_sets_the_time_and_the_clock_does_otherwise(db, clock):
    times = db.subscribe("SELECT ROWTIME AS t FROM readings EMIT CHANGES")
    db.insert("readings", [{**PRESS, "ROWTIME": 5}, PRESS, {**PRESS, "rowTime": 6}])
    assert [row["T"] for row in times.poll()] == [5, clock.now_ms, 6]


def test_finish_closes_every_window_and_ends_iteration(db):
    peaks = db.subscribe(PEAKS)
    db.insert("readings", [{**PRESS, "ROWTIME": 5}])
    db.finish()
    assert list(peaks) == [PEAK]


def test_close_closes_no_window(db):
    peaks = db.subscribe(PEAKS)
    db.insert("readings", [PRESS])
    db.close()
    assert list(peaks) == []
    with pytest.raises(tailrace.UsageError, match="closed"):
        db.insert("readings", [PRESS])


def test_tick_acts_on_the_given_clock(db, clock):
    peaks = db.subscribe(PEAKS)
    db.insert("readings", [{**PRESS, "ROWTIME": 5}])
    clock.now_ms += 119_999
    db.tick()
    clock.now_ms += 1
    assert peaks.poll() == []
    db.tick()
    assert peaks.poll() == [PEAK]


def test_real_clock_needs_no_tick():
    with tailrace.connect() as db:
        db.execute("CREATE STREAM s (k INT) WITH (kafka_topic='s', value_format='JSON');")
        counts = db.subscribe("""SELECT COUNT(*) AS n FROM s
            WINDOW SESSION (1 MILLISECOND, IDLE TIMEOUT 1 MILLISECOND) GROUP BY k EMIT FINAL""")
        db.insert("s", {"k": 1})
        assert counts.poll(timeout=60) == [{"N": 1}]


def test_iteration_waits_for_rows_from_other_threads(db):
    rows = db.subscribe(f"{ALL} LIMIT 200")
    with ThreadPoolExecutor(4) as pool:
        inserts = [pool.submit(db.insert, "readings", [PRESS]) for _ in range(200)]
        assert len(list(rows)) == 200
    assert [each.exception() for each in inserts] == [None] * 200
    assert db.query("SELECT total FROM totals") == [{"TOTAL": 16_000}]


def test_async_iteration_leaves_the_loop_free(db):
    async def collect(rows):
        asyncio.get_running_loop().call_soon(db.insert, "readings", [PRESS, PRESS])
        return [row async for row in rows]

    assert asyncio.run(collect(db.subscribe(f"{ALL} LIMIT 1"))) == [
        {"DEVICE": "press", "WATTS": 80}
    ]


def test_closed_subscription_gets_no_more(db):
    with db.subscribe(ALL) as rows:
        db.insert("readings", [PRESS])
    db.insert("readings", [PRESS])
    assert len(list(rows)) == 1


def test_deletion_goes_in_and_comes_out_as_a_key_with_a_mark(db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT) WITH (kafka_topic='t', format='JSON');")
    changes = db.subscribe("SELECT * FROM t EMIT CHANGES")
    db.insert("t", [{"id": 1, "v": 2}, {"id": 1, "$deleted": True}])
    assert changes.poll() == [{"ID": 1, "V": 2}, {"ID": 1, "$deleted": True}]


@pytest.mark.parametrize(
    ("make", "convert"),
    [(pandas.DataFrame, "to_pandas"), (polars.DataFrame, "to_polars"), (pyarrow.table, "to_arrow")],
)
def test_tables_of_other_libraries_go_in_and_come_out(db, make, convert):
    rows = db.subscribe(ALL)
    db.insert("readings", make({"device": ["a", "b"], "watts": [1, None]}))
    result = rows.poll()
    assert result == [{"DEVICE": "a", "WATTS": 1}, {"DEVICE": "b", "WATTS": None}]
    db.insert("readings", getattr(result, convert)())
    assert rows.poll() == result


def test_bad_row_is_logged_and_costs_no_neighbour(db):
    db.insert("readings", [PRESS, {"device": "press", "watts": "many"}, PRESS])
    assert db.query("SELECT total FROM totals") == [{"TOTAL": 160}]
    assert db.skipped == {"bad": 1}
    assert [(entry.topic, entry.position) for entry in db.log] == [("r", "<insert>:2")]


def test_error_has_position_cause_and_fix_and_the_connection_goes_on(db):
    with pytest.raises(tailrace.AnalysisError) as raised:
        db.subscribe("SELECT wats FROM readings EMIT CHANGES")
    error = raised.value
    assert (error.span.line, error.span.column) == (1, 8)
    assert error.cause == "Stream READINGS has no column WATS."
    assert error.fix.startswith("Did you mean WATTS?")
    with pytest.raises(tailrace.UsageError, match="Did you mean READINGS"):
        db.insert("reading", [PRESS])
    db.insert("readings", [PRESS])
    assert db.query("SELECT total FROM totals") == [{"TOTAL": 80}]


def test_decorators_register_functions_by_their_annotations(db):
    @db.function
    def digits(number: int) -> Iterator[int]:
        yield from map(int, str(number))

    @db.aggregate
    class Product:
        def init(self):
            return 1

        def add(self, state, value: int):
            return state * value

        def merge(self, state, other):
            return state * other

        def result(self, state) -> int:
            return state

    db.execute("""CREATE STREAM split AS SELECT device, digits(watts) AS digit FROM readings;
        CREATE TABLE products AS SELECT device, product(digit) AS p FROM split GROUP BY device;""")
    db.insert("readings", [{"device": "press", "watts": 234}])
    assert db.query("SELECT p FROM products") == [{"P": 24}]
    assert list(digits(12)) == [1, 2]
