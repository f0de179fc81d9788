"""Dataclasses in and out, NumPy's values from functions, and results shown as tables."""

import random
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated

import numpy as np
import pytest

import tailrace


class Mode(Enum):
    ON = "on"


@dataclass(slots=True)
class Part:
    size: int
    made: date | None = None


@dataclass
class Order:
    id: int
    at: datetime | None = None
    mode: Mode | None = None
    main: Part | None = None
    parts: list[Part] = field(default_factory=list)
    by_name: dict[str, Part] = field(default_factory=dict)


ORDERS = """CREATE TYPE part AS STRUCT<size INT, made DATE>;
CREATE TABLE orders (id INT PRIMARY KEY, at TIMESTAMP, mode STRING, main part, parts ARRAY<part>,
  by_name MAP<STRING, part>) WITH (kafka_topic='o', value_format='JSON');"""


def test_dataclasses_come_back_as_they_went_in(db):
    db.execute(ORDERS)
    part, at = Part(1, date(2026, 1, 2)), datetime(2026, 1, 2, 3, tzinfo=UTC)
    orders = [Order(n, at, Mode.ON, part, [part, Part(n)], {"a": part}) for n in range(200)]
    db.insert("orders", orders[:100])
    db.insert("orders", [{"id": 500, "parts": [], "by_name": {}}, *orders[100:]])
    db.insert("orders", Order(501))
    found = db.query("SELECT * FROM orders ORDER BY id", row_type=Order)
    assert (found, db.skipped) == ([*orders, Order(500), Order(501)], {})


def test_a_bad_dataclass_is_logged_as_a_bad_dict_is(db):
    db.execute(ORDERS)
    db.insert("orders", [Order(1), Order("x")])
    assert db.skipped == {"bad": 1} and '"id":"x"' in db.log[0].record


def test_a_class_that_does_not_fit_is_refused_by_name(db):
    with pytest.raises(tailrace.UsageError, match=r"no column for Part\.size"):
        db.query("SELECT * FROM totals", row_type=Part)
    with pytest.raises(tailrace.UsageError, match="not a dataclass"):
        db.query("SELECT * FROM totals", row_type=dict)


def test_a_deletion_never_looks_like_a_row(db):
    @dataclass
    class Change:
        id: int
        mode: str | None
        deleted: bool

    db.execute(ORDERS)
    with pytest.raises(tailrace.UsageError, match="deleted: bool"):
        db.subscribe("SELECT * FROM orders EMIT CHANGES", row_type=Order)
    changes = db.subscribe("SELECT * FROM orders EMIT CHANGES", row_type=Change)
    db.insert("orders", [{"id": 1, "mode": "on"}, {"id": 1, "$deleted": True}])
    assert changes.poll() == [Change(1, "on", False), Change(1, None, True)]


def test_a_row_that_its_class_refuses_takes_no_other_with_it(db):
    db.execute(ORDERS)
    rows = db.subscribe(
        "SELECT watts AS id, device AS mode FROM readings EMIT CHANGES", row_type=Order
    )
    db.insert("readings", [{"device": it, "watts": n} for n, it in enumerate(["on", "?", "on"])])
    assert [each.id for each in rows.poll()] == [0]
    with pytest.raises(ValueError, match="not a valid Mode"):
        rows.poll()
    assert [each.id for each in rows.poll()] == [2]


@pytest.mark.parametrize(
    ("hint", "value", "expected"),
    [
        (bool, np.bool_(True), True),
        (np.bool_, np.bool_(False), False),
        (int, np.uint8(3), 3),
        (np.int32, np.int32(3), 3),
        (float, np.float32(0.5), 0.5),
        (np.float64, np.float64(0.5), 0.5),
        (float, np.array(0.5), 0.5),
        (str, np.str_("é"), "é"),
        (Annotated[Decimal, "DECIMAL(4, 1)"], np.int64(2), Decimal("2.0")),
        (datetime, np.datetime64("1970-01-01T00:00:01", "ns"), 1000),
        (datetime, np.datetime64("1970-01-02"), 86_400_000),
        (date, np.datetime64("1970-01-03"), 2),
        (list[float], np.array([1.0, 2.0]), [1.0, 2.0]),
        (list[bool], [np.bool_(True)], [True]),
        (int, np.bool_(True), None),
        (int, np.float64(1.5), None),
        (int, np.uint64(2**63), None),
    ],
)
def test_a_function_may_return_numpys_values(db, hint, value, expected):
    def given(n: int) -> hint:
        return value

    db.function(given)
    [row] = db.query("SELECT given(1) AS v")
    assert (row["V"], type(row["V"])) == (expected, type(expected))
    assert bool(db.skipped) == (expected is None)


def test_an_aggregates_state_may_hold_numpys_scalars_in_a_data_folder(tmp_path):
    class Roots:
        def init(self):
            return [np.float64(0), np.int64(0)]

        def add(self, state, value: float):
            return self.merge(state, [np.sqrt(value), np.int64(1)])

        def merge(self, one, other):
            return [one[0] + other[0], one[1] + other[1]]

        def result(self, state) -> float:
            return state[0] / state[1]

    for value, mean in [(4, 2.0), (16, 3.0)]:
        with tailrace.connect(tmp_path) as db:
            db.aggregate(Roots)
            db.execute("""
                CREATE STREAM IF NOT EXISTS s (k INT, v DOUBLE)
                  WITH (kafka_topic='s', value_format='JSON');
                CREATE TABLE IF NOT EXISTS t AS SELECT k, roots(v) AS r FROM s GROUP BY k""")
            db.insert("s", {"k": 1, "v": value})
            assert db.query("SELECT r FROM t WHERE k = ?", [np.int64(1)]) == [{"R": mean}]


def test_a_result_prints_as_a_table_and_its_repr_stays_a_lists(db):
    rows = db.query("SELECT ? AS name, 12 AS n, CAST('2026-01-02' AS DATE) AS day", ["a\x1b\n"])
    assert str(rows).splitlines() == [
        "NAME    |  N | DAY",
        "--------+----+-----------",
        "a\\x1b\\n | 12 | 2026-01-02",
        "(1 row)",
    ]
    assert repr(rows) == repr(list(rows))
    assert str(db.execute("DEFINE a='b'")) == "(0 rows)"


def test_html_keeps_text_as_text(db):
    html = db.query("SELECT ? AS `<i>`, ARRAY['<b>'] AS a", ["<script>&\"'"])._repr_html_()
    assert "<th>&lt;i&gt;</th>" in html and "<td>&lt;script&gt;&amp;&quot;&#x27;</td>" in html
    assert "<b>" not in html


def test_a_long_result_shows_its_ends_and_its_length(db):
    db.insert("readings", [{"device": f"d{n:04}", "watts": 1} for n in range(1000)])
    rows = db.query("SELECT * FROM totals ORDER BY device")
    for shown in (str(rows), rows._repr_html_()):
        assert shown.index("d0029") < shown.index("...") < shown.index("d0970")
        assert "d0030" not in shown and "d0999" in shown and "(1,000 rows)" in shown


def test_rows_one_at_a_time_give_what_a_list_gives():
    chance = random.Random(1)
    times = [f"2026-01-01T00:{n // 60:02}:{n % 60:02}Z" for n in range(600)]
    values = [1.5, 2, None, float("nan"), "x", np.float32(3)]
    rows = [
        {chance.choice("kkkK"): n % 3, "at": chance.choice([at] * 9 + [None, times[0]]), "v": v}
        for n, at in enumerate(times)
        for v in [chance.choice(values)]
    ]

    def run(inserts):
        with tailrace.connect() as db:
            db.execute("""CREATE STREAM s (k INT, at STRING, v DOUBLE)
                WITH (kafka_topic='s', value_format='JSON', timestamp='at');
                CREATE STREAM copy AS SELECT * FROM s""")
            sums = db.subscribe("""SELECT k, SUM(v) FROM copy
                WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k EMIT FINAL""")
            for each in inserts:
                db.insert("s", each)
            return sums.poll(), [(it.reason, it.message, it.record) for it in db.log]

    sums, log = run(rows)
    assert (sums, log) == run([rows]) and len(sums) > 20 and len(log) > 100
