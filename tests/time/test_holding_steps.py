"""A step waits for the rows that an earlier step holds back, however far its other inputs move."""

from itertools import islice, product

import duckdb
import pytest

import tailrace
from tests.time import held_cases
from tests.time.cases import DAY, HOUR, MINUTE, NOW, Case, Clock, Insert, Wait, flat, play
from tests.time.held_cases import HELD, LATER, as_tuples, with_grace
from tests.time.runs import run, write

STREAMS = held_cases.STREAMS.replace("@", "")
every_pair = pytest.mark.parametrize(
    ("held", "later"),
    [pytest.param(HELD[h], LATER[s], id=f"{h}, then {s}") for h, s in product(HELD, LATER)],
)


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect() as connection:
        yield connection


def in_two_queries(held, later, minutes):
    script = with_grace(held_cases.derived_stream(held), minutes).replace("@", "")
    return STREAMS + script, with_grace(f"{later.query} {held_cases.emit(later.query)};", minutes)


def files(folder, records):
    for name in held_cases.SOURCES:
        rows = [row for source, (row,) in records if source == name]
        yield f"{name}={write(folder / f'{name}.jsonl', rows)}"


@every_pair
def test_sorted_records_give_the_rows_of_standard_sql(randoms, duck, held, later):
    for random in randoms:
        records, minutes = held_cases.sorted_records(random), random.choice([0, 1, 3])
        wanted = held_cases.expected(duck, held, later, records)
        one = STREAMS, with_grace(held_cases.in_one_query(held, later), minutes)
        given, skipped = play(
            Case(*random.choice([one, in_two_queries(held, later, minutes)]), records)
        )
        assert (as_tuples(flat(given)), skipped) == (wanted, {})


@every_pair
@pytest.mark.parametrize("minutes", [1, None], ids=["grace", "no grace"])
def test_sorted_files_give_the_rows_of_standard_sql(randoms, duck, tmp_path, held, later, minutes):
    for random in islice(randoms, 0, None, 8):
        records = held_cases.sorted_records(random)
        script = STREAMS + with_grace(held_cases.in_one_query(held, later), minutes)
        result = run(tmp_path, script, files(tmp_path, records))
        wanted = held_cases.expected(duck, held, later, records)
        assert (as_tuples(result.rows), result.skips) == (wanted, [])


@pytest.mark.parametrize("held", HELD.values(), ids=HELD)
def test_data_folder_gives_the_same_rows_across_restarts_and_to_a_later_query(
    randoms, duck, tmp_path, held
):
    random, later = next(randoms), LATER["optional side"]
    records = held_cases.sorted_records(random)
    script, query = in_two_queries(held, later, 1)
    with tailrace.connect(data=tmp_path, clock=Clock()) as db:
        db.execute(f"{script} CREATE STREAM live AS {query}")
    for start in range(0, len(records), 30):
        with tailrace.connect(data=tmp_path, clock=Clock()) as db:
            for record in records[start : start + 30]:
                db.insert(*record)
    with tailrace.connect(data=tmp_path, clock=Clock()) as db:
        db.execute(f"CREATE STREAM replayed AS {query}")
        assert db.query("SELECT * FROM replayed") == db.query("SELECT * FROM live") != []
        db.finish()
        wanted = held_cases.expected(duck, held, later, records)
        assert (as_tuples(db.query("SELECT * FROM live")), db.skipped) == (wanted, {})


def record(source, time_ms, id_=1, value=0):
    return Insert(source, [{"id": id_, "v": value, "ts": time_ms}])


def before_the_end(script, query, *steps):
    given, skipped = play(Case(script, query, steps))
    return as_tuples(flat(given[:-1])), skipped


def both_forms(x, query):
    """Return the script and the query with `x` as a subquery, and with it as a derived stream."""
    return [
        (STREAMS, f"WITH x AS ({x}) {query} EMIT CHANGES;"),
        (f"{STREAMS} CREATE STREAM x AS {x};", f"{query} EMIT CHANGES;"),
    ]


FIRST_ACK = (
    "SELECT id, v FROM k"
    " QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY ts GRACE PERIOD 1 MINUTE {}) = 1"
)
HANDLED = (
    "SELECT a.id, x.v FROM a"
    " LEFT JOIN x WITHIN (0 SECONDS, 5 MINUTES) GRACE PERIOD 1 MINUTE {} ON a.id = x.id"
)
TIMEOUT = "IDLE TIMEOUT 1 MINUTE"


@pytest.mark.parametrize(("script", "query"), both_forms(FIRST_ACK.format(""), HANDLED.format("")))
def test_side_that_gives_no_rows_holds_nothing_up_while_its_source_moves_on(script, query):
    steps = record("k", 0, 9), record("a", MINUTE), record("a", HOUR, 2)
    assert before_the_end(script, query, *steps) == ([], {})
    assert before_the_end(script, query, *steps, record("k", HOUR, 9)) == ([(1, None)], {})


@pytest.mark.parametrize(
    ("script", "query"),
    [
        *both_forms(FIRST_ACK.format(TIMEOUT), HANDLED.format("")),
        *both_forms(FIRST_ACK.format(TIMEOUT), HANDLED.format(TIMEOUT)),
        both_forms(FIRST_ACK.format(""), HANDLED.format(TIMEOUT))[0],
    ],
)
def test_idle_timeout_moves_a_quiet_side_on_while_the_other_is_busy(script, query):
    steps = [record("a", NOW), record("a", NOW, 2), record("k", NOW, 1, 7)]
    for minute in range(1, 12):
        steps += Wait(MINUTE), record("a", NOW + minute * MINUTE, 100 + minute)
    rows, skipped = before_the_end(script, query, *steps)
    assert ([row for row in rows if row[0] < 100], skipped) == ([(1, 7), (2, None)], {})


@pytest.mark.parametrize(
    ("script", "query"), both_forms(FIRST_ACK.format(""), HANDLED.format(TIMEOUT))
)
def test_idle_timeout_ends_the_wait_for_a_side_that_has_never_had_a_record(script, query):
    steps = record("a", NOW), Wait(MINUTE), Wait(10 * MINUTE)
    assert before_the_end(script, query, *steps) == ([(1, None)], {})


def test_window_waits_for_each_query_that_inserts_into_its_stream():
    script = f"""{STREAMS}
        CREATE STREAM x (id INT, v INT) WITH (kafka_topic='x', value_format='JSON');
        INSERT INTO x {FIRST_ACK.format("")};
        INSERT INTO x SELECT id, v FROM r;"""
    query = "SELECT id, COUNT(*) FROM x WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY id EMIT FINAL;"
    steps = record("k", 0), record("r", 1), record("r", HOUR), record("k", HOUR)
    assert before_the_end(script, query, *steps) == ([(1, 2)], {})


def test_join_forgets_rows_while_a_side_that_gives_none_moves_on():
    query = (
        "WITH x AS (SELECT id, MAX(v) FROM k WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY id"
        " HAVING MAX(v) > 0)"
        " SELECT r.v FROM r JOIN x WITHIN 1 MINUTE GRACE PERIOD 1 MINUTE ON r.id = x.id EMIT FINAL;"
    )
    steps = [record(source, minute * MINUTE) for minute in range(60) for source in "rk"]
    assert before_the_end(STREAMS, query, *steps, record("r", 0)) == ([], {"late": 1})


@pytest.mark.parametrize(
    ("held", "later", "records"),
    [
        ("outer join", "window", [("a", 30), ("k", 270, 2), ("r", 3600)]),
        ("windows", "optional side", [("r", 0), ("a", 200), ("r", 300), ("a", 310, 2)]),
    ],
)
def test_files_with_a_data_folder_need_no_grace_period(duck, tmp_path, held, later, records):
    """A record is given as its source, its time in seconds, and perhaps its id."""
    held, later = HELD[held], LATER[later]
    records = [record(source, 1000 * seconds, *id_) for source, seconds, *id_ in records]
    ends = [record(name, day * DAY, id_=9) for day in (1, 3, 5) for name in held_cases.SOURCES]
    script = STREAMS + with_grace(held_cases.in_one_query(held, later), None)
    result = run(tmp_path, script, files(tmp_path, records + ends), "--data", tmp_path / "data")
    rows = as_tuples(row for row in result.rows if row["ID"] != 9)
    assert (rows, result.skips) == (held_cases.expected(duck, held, later, records), [])
