import math
import random
from fractions import Fraction

import pytest
from functions.accumulators import Aggregate, Row

import tailrace
from tailrace.functions.aggregates.held_values import HeldValues
from tailrace.model.types import DOUBLE
from tailrace.model.windows import DAY_MS, Window

WEEK_MS = 7 * DAY_MS


def mean_of(points, start, end, **options):
    aggregate = Aggregate("TIME_WEIGHTED_AVG", DOUBLE, **options)
    acc = aggregate.state(Row((value,), time) for time, value in points)
    assert repr(aggregate.empty(start, end)) == repr(aggregate.result(acc, start, end))
    return aggregate.result(acc, start, end)


def window(kind="TUMBLING", **options):
    return Window(kind=kind, size_ms=10, advance_ms=10, **options)


def naive_mean(points, start, end, hold_ms, max_hold_ms):
    """Look at each millisecond in turn."""
    held = max((time for time in points if start - hold_ms <= time <= start), default=None)
    values = []
    for time in range(start, end):
        held = time if time in points else held
        has_run_out = held is None or time - held >= (max_hold_ms or math.inf)
        values += [] if has_run_out else [points[held]]
    if odd := [value for value in values if not math.isfinite(value)]:
        return sum(odd)
    return float(sum(map(Fraction, values)) / len(values)) if values else None


def test_a_value_holds_until_the_next_and_across_window_edges():
    points = [(0, 1), (2, 1), (3, 0), (7, 4)]
    assert [mean_of(points, start, start + 5) for start in (0, 5, 10)] == [0.6, 2.4, 4.0]


def test_the_time_before_the_first_value_does_not_count():
    assert mean_of([(6, 2), (8, 4)], 0, 10) == 3.0
    assert mean_of([(10, 2)], 0, 10) is None


def test_with_no_window_the_span_is_from_the_first_value_to_the_last():
    assert mean_of([(4, 100), (0, 1), (3, 5)], None, None, window=None) == 2.0


def test_a_span_of_no_length_gives_the_last_value_to_arrive():
    assert mean_of([(5, 1), (5, 2)], None, None, window=None) == 2.0
    assert mean_of([(0, 9), (5, 1), (5, 2)], 5, 5, window=window("SESSION")) == 2.0
    assert mean_of([(10, 3)], 0, 10, window=window("SLIDING")) == 3.0


@pytest.mark.parametrize(
    ("options", "hold_ms"),
    [({}, WEEK_MS), ({"retention_ms": 9 * DAY_MS}, 9 * DAY_MS), ({"fill_for_ms": 1}, WEEK_MS)],
)
def test_a_value_is_carried_for_a_week_or_as_long_as_the_window_says(options, hold_ms):
    assert mean_of([(0, 3)], hold_ms, hold_ms + 10, window=window(**options)) == 3.0
    assert mean_of([(0, 3)], hold_ms + 1, hold_ms + 11, window=window(**options)) is None


@pytest.mark.parametrize("span", [12, 70])  # Only a long one has running areas.
@pytest.mark.parametrize(("seed", "max_hold_ms"), [*enumerate([None, 2, None, 9, None, 1])])
def test_every_mean_is_exact_whatever_came_before_and_was_forgotten(seed, span, max_hold_ms):
    r = random.Random(seed)
    history, points = HeldValues(15, False, max_hold_ms), {key: {} for key in "abc"}
    for now in range(20, 2500):
        key, time = r.choice("aaaaaaaaabbc"), now - r.randrange(10)
        odd = r.choice([math.nan, math.inf, -math.inf, 1.7e308, -1.7e308, 5e-324])
        points[key][time] = odd if r.random() < seed / 50 else r.uniform(-5, 5)
        for _ in range(r.choice([1, 2])):
            history.add(key, time, points[key][time])
        history.forget(now - span - 8)
        if r.random() < 0.3:
            key, start = r.choice("abc"), now - r.randrange(span + 9)
            expected = naive_mean(points[key], start, start + span, 15, max_hold_ms)
            assert repr(history.mean(key, start, start + span, start + span)) == repr(expected)


def test_memory_levels_off_with_new_keys_and_new_points_for_ever():
    history = HeldValues(hold_ms=100, includes_end=False)
    for now in range(20_000):
        history.add(now, now, 1.0)
        history.add("steady", now, 1.0)
        history.forget(now - 10)
    assert sum(len(steps.times) for steps in history.steps.values()) < 1500


@pytest.mark.parametrize(
    ("clause", "means"),
    [
        ("TUMBLING (SIZE 5 MINUTES) GROUP BY dev EMIT FINAL", [0.6, 2.4, 4.0]),
        ("TUMBLING (SIZE 5 MINUTES, FILL EMPTY) GROUP BY dev EMIT FINAL", [0.6, 2.4, 4.0, 4.0]),
        (
            "HOPPING (SIZE 10 MINUTES, ADVANCE BY 5 MINUTES) GROUP BY dev EMIT FINAL",
            [1.5, 3.2, 4, 4],
        ),
        ("SESSION (4 MINUTES) GROUP BY dev EMIT FINAL", [3 / 7, 4.0]),
        ("SLIDING (SIZE 4 MINUTES) GROUP BY dev EMIT CHANGES", [1.0, 1.0, 1.0, 0.0, 4.0]),
    ],
)
def test_it_works_in_every_kind_of_window(clause, means):
    readings = [(0, 1.0), (2, 1.0), (3, 0.0), (7, 4.0), (16, 4.0)]
    with tailrace.connect() as db:
        db.execute(
            "CREATE STREAM r (dev STRING KEY, v DOUBLE) WITH (kafka_topic='r', format='JSON');"
        )
        results = db.subscribe(f"SELECT TIME_WEIGHTED_AVG(v) AS mean FROM r WINDOW {clause}")
        db.insert("r", [{"dev": "a", "v": v, "ROWTIME": minute * 60_000} for minute, v in readings])
        db.finish()
        assert [row["MEAN"] for row in results.poll()] == means


SOURCE = "CREATE STREAM r (dev STRING KEY, v DOUBLE) WITH (kafka_topic='r', format='JSON');"
TEN_MINUTES = "WINDOW TUMBLING (SIZE 10 MINUTES) GROUP BY dev"


def insert(db, *readings):
    db.insert("r", [{"dev": dev, "v": v, "ROWTIME": at * 60_000} for dev, at, v in readings])


def means_of(query, *readings):
    with tailrace.connect() as db:
        db.execute(SOURCE)
        results = db.subscribe(query)
        insert(db, *readings)
        db.finish()
        return [tuple(row.values()) for row in results.poll()]


def test_at_the_end_of_the_input_a_value_is_carried_to_the_newest_record_of_any_key():
    query = f"SELECT dev, TIME_WEIGHTED_AVG(v) FROM r {TEN_MINUTES} EMIT FINAL"
    readings = [("a", 0, 10), ("a", 1, 30), ("b", 4, None)]
    assert means_of(query, *readings) == [("a", 25), ("b", None)]


def test_a_row_is_updated_when_its_window_ends_if_its_mean_has_changed():
    query = f"SELECT dev, TIME_WEIGHTED_AVG(v) FROM r {TEN_MINUTES} EMIT CHANGES"
    readings = [("a", 0, 10), ("b", 0, 7), ("a", 1, 30), ("a", 2, 30), ("b", 12, 7)]
    expected = [("a", 10), ("b", 7), ("a", 10), ("a", 20), ("a", 28), ("b", 7)]
    assert means_of(query, *readings) == expected


def test_stream_time_outlasts_a_restart(tmp_path):
    with tailrace.connect(tmp_path) as db:
        db.execute(SOURCE)
        db.execute(f"CREATE TABLE t AS SELECT dev, TIME_WEIGHTED_AVG(v) m FROM r {TEN_MINUTES};")
        insert(db, ("a", 0, 10), ("b", 4, None))
    with tailrace.connect(tmp_path) as db:
        insert(db, ("a", 1, 30))
        assert db.query("SELECT m FROM t WHERE dev = 'a'") == [{"M": 25}]


def test_time_after_a_value_has_run_out_counts_on_neither_side():
    mean = "TIME_WEIGHTED_AVG(v, INTERVAL '3' MINUTE)"
    filled = "WINDOW TUMBLING (SIZE 10 MINUTES, FILL EMPTY) GROUP BY dev EMIT FINAL"
    readings = [("a", 0, 10), ("a", 9, 50), ("a", 30, 1)]
    assert means_of(f"SELECT {mean} FROM r {filled}", *readings) == [(20,), (50,), (None,), (1,)]
    assert means_of(f"SELECT {mean} FROM r GROUP BY dev EMIT CHANGES", *readings)[-1] == (30,)


@pytest.mark.parametrize("length", ["'90' SECOND", "'1.5' minutes", "' +90000 ' MILLISECOND"])
def test_an_interval_is_an_amount_in_quotes_and_a_unit(length):
    query = f"SELECT TIME_WEIGHTED_AVG(v, INTERVAL {length}) FROM r {TEN_MINUTES} EMIT FINAL"
    assert means_of(query, ("a", 0, 10), ("a", 5, 0), ("a", 6, 0)) == [(15 / 2.5,)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("TIME_WEIGHTED_AVG(v, INTERVAL '0' MINUTE)", "not longer than zero"),
        ("TIME_WEIGHTED_AVG(v, INTERVAL '-1' MINUTE)", "not longer than zero"),
        ("TIME_WEIGHTED_AVG(v, INTERVAL 'five minutes')", "is not a number"),
        ("TIME_WEIGHTED_AVG(v, INTERVAL '1' MONTH)", "no fixed length"),
        ("TIME_WEIGHTED_AVG(v, INTERVAL '0.0001' SECOND)", "whole number of milliseconds"),
        (f"TIME_WEIGHTED_AVG(v, INTERVAL '{'9' * 30}' DAY)", "too long"),
        ("TIME_WEIGHTED_AVG(v, 5000)", "does not accept"),
    ],
)
def test_a_wrong_interval_is_refused(call, cause):
    with pytest.raises(tailrace.SqlError, match=cause):
        means_of(f"SELECT {call} FROM r {TEN_MINUTES} EMIT FINAL")


def test_interval_is_still_a_name():
    with tailrace.connect() as db:
        db.execute("CREATE STREAM interval (interval INT) WITH (kafka_topic='i', format='JSON');")
        results = db.subscribe("SELECT interval - 1 interval FROM interval EMIT CHANGES")
        db.insert("interval", {"interval": 3})
        assert results.poll() == [{"INTERVAL": 2}]
