"""Users' functions in running queries."""

from collections.abc import Iterator

import pytest

import tailrace

STREAM = """
CREATE STREAM readings (device STRING KEY, watts INT) WITH (kafka_topic='r', value_format='JSON');
"""


class Trail:
    """The order of its rows shows in its result."""

    def init(self):
        return []

    def add(self, state, watts: int):
        if watts < 0:
            raise ValueError("negative")
        state.append(watts)

    def retract(self, state, watts: int):
        state.remove(watts)

    def merge(self, state, other):
        state.extend(other)

    def result(self, state) -> list[int]:
        return state


@pytest.fixture
def db():
    with tailrace.connect() as connection:
        connection.aggregate(Trail)
        connection.execute(STREAM)
        yield connection


def feed(db, *readings):
    db.insert("readings", [{"device": "a", "watts": w, "ROWTIME": ms} for ms, w in readings])


def column(subscription):
    return [row["V"] for row in subscription.poll()]


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ("TUMBLING (SIZE 2 SECONDS, GRACE PERIOD 1 DAY)", [[1, 3], [2]]),
        (
            "HOPPING (SIZE 3 SECONDS, ADVANCE BY 1 SECOND, GRACE PERIOD 1 DAY)",
            [[1, 2, 3], [2, 3], [2]],
        ),
        ("SESSION (1 SECOND, GRACE PERIOD 1 DAY)", [[1, 2, 3]]),
    ],
)
def test_aggregate_sees_rows_in_order_of_arrival_in_every_window(db, window, expected):
    trails = db.subscribe(
        f"SELECT trail(watts) AS v FROM readings WINDOW {window} GROUP BY device EMIT FINAL;"
    )
    feed(db, (0, 1), (2000, 2), (1000, 3))
    db.finish()
    assert column(trails) == expected


def test_row_that_an_aggregate_refuses_costs_no_other(db):
    trails = db.subscribe("SELECT trail(watts) AS v FROM readings GROUP BY device EMIT CHANGES;")
    feed(db, (0, 1), (1, -1), (2, 2))
    changes = column(trails)
    assert (changes[0], changes[-1]) == ([1], [1, 2])


def test_aggregate_of_a_table_retracts_the_old_row(db):
    db.execute(
        "CREATE TABLE peaks AS SELECT device, MAX(watts) AS w FROM readings GROUP BY device;"
    )
    trails = db.subscribe("SELECT trail(w) AS v FROM peaks GROUP BY 1 EMIT CHANGES;")
    feed(db, (0, 1), (1, 5))
    assert column(trails) == [[1], [5]]


def test_table_function_gives_no_rows_for_a_null_or_a_failure(db):
    @db.function
    def shares(watts: int) -> Iterator[float]:
        yield from (1 / watts, 2 / watts)

    rows = db.subscribe("SELECT shares(watts) AS v FROM readings EMIT CHANGES;")
    feed(db, (0, None), (1, 0), (2, 4))
    assert column(rows) == [0.25, 0.5]
