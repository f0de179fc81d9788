import pytest

from tailrace.model.errors import ParseError
from tests.time import join_cases
from tests.time.cases import HOUR, SECOND, Case, Finish, Insert, Wait, check, flat, play
from tests.time.join_models import OUTER_SIDES, Within
from tests.time.window_cases import START, with_waits
from tests.time.window_models import Window


@pytest.mark.parametrize("kind", OUTER_SIDES)
@pytest.mark.parametrize("grace", [False, True], ids=["no grace", "grace"])
def test_stream_stream_join(randoms, kind, grace):
    for random in randoms:
        check(join_cases.stream_join_case(random, kind, grace=grace))


def null_row_and_match(case):
    """Each row's `v` is its own, so it says which row of a side a result came from."""
    rows, join, in_time = flat(play(case)[0]), case.model(), set()
    for side, (row,) in case.steps:
        if row["ts"] is not None and not join.is_closed(side, row):
            in_time.add(row["v"])
        join.insert(side, row)
    for own, other in (("LV", "RV"), ("RV", "LV")):
        alone = {row[own] for row in rows if row[other] is None} & in_time
        if both := [row for row in rows if row[other] is not None and row[own] in alone]:
            return f"A row of {both} also has a NULL row."
    return None


@pytest.mark.parametrize("kind", ["LEFT", "RIGHT", "FULL"])
def test_row_that_arrives_within_grace_never_has_both_a_null_row_and_a_match(randoms, kind):
    for random in randoms:
        case = join_cases.stream_join_case(random, kind, grace=True)
        check(case, null_row_and_match)
        check(case._replace(steps=random.sample(case.steps, len(case.steps))), null_row_and_match)


def outer_join(kind, *steps):
    """A step is a side, a key and a time in seconds, or is empty for the end of the input."""
    query = join_cases.stream_join_query(kind, Within(2 * SECOND, 2 * SECOND, HOUR))
    steps = [
        Insert(step[0], [{"id": step[1], "ts": step[2] * SECOND, "v": number}])
        if step
        else Finish()
        for number, step in enumerate(steps)
    ]
    given, skipped = play(Case(join_cases.STREAMS, query, steps))
    return [(row["LV"], row["RV"]) for row in flat(given) if row["K"] == "x"], skipped


@pytest.mark.parametrize("kind", ["LEFT", "FULL"])
def test_row_that_arrives_out_of_order_waits_for_the_grace_period(kind):
    assert outer_join(kind, ("r", "other", 3), ("l", "x", 0), ("r", "x", 0)) == ([(1, 2)], {})


def test_match_that_comes_after_the_null_row_is_late():
    steps = ("l", "x", 0), ("r", "other", 3603), ("r", "x", 0)
    assert outer_join("LEFT", *steps) == ([(0, None)], {"late": 1})


def test_row_that_arrives_after_its_grace_is_written_at_once_and_it_and_its_match_are_counted():
    steps = ("r", "other", 3603), ("l", "x", 0), ("r", "x", 0)
    assert outer_join("LEFT", *steps) == ([(1, None), (1, 2)], {"late": 2})


@pytest.mark.parametrize(("kind", "rows"), [("INNER", []), ("LEFT", [(0, None)])])
def test_match_for_a_row_that_its_own_side_has_moved_past_is_late(kind, rows):
    steps = ("l", "x", 0), ("l", "other", 7200), ("r", "x", 1)
    assert outer_join(kind, *steps) == (rows, {"late": 1})


def test_match_that_comes_after_the_end_of_input_is_late():
    assert outer_join("LEFT", ("l", "x", 0), (), ("r", "x", 0)) == ([(0, None)], {"late": 1})


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_stream_sees_the_table_as_it_is_on_arrival(randoms, kind):
    for random in randoms:
        check(join_cases.lookup_join_case(random, kind))


@pytest.mark.parametrize("kind", OUTER_SIDES)
def test_table_table_join(randoms, kind):
    for random in randoms:
        check(join_cases.table_join_case(random, kind))


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_foreign_key_join(randoms, kind):
    for random in randoms:
        check(join_cases.foreign_key_case(random, kind))


def test_table_aggregate_retracts_the_old_row(randoms):
    for random in randoms:
        check(join_cases.table_totals_case(random))


@pytest.mark.parametrize("kind", OUTER_SIDES)
def test_silence_lets_unmatched_rows_go(randoms, kind):
    for random in randoms:
        case = join_cases.stream_join_case(random, kind, grace=True, idle_ms=random.choice([3, 10]))
        check(case._replace(steps=list(with_waits(random, case.steps))))


@pytest.mark.parametrize(
    ("within", "cause"),
    [("", "no GRACE PERIOD"), ("GRACE PERIOD 1 SECOND", "longer than zero")],
)
def test_idle_timeout_with_no_meaning_is_refused(within, cause):
    query = f"SELECT * FROM l LEFT JOIN r WITHIN 1 SECOND {within} IDLE TIMEOUT 0 SECONDS ON 1 = 1;"
    with pytest.raises(ParseError, match=cause):
        play(Case(join_cases.STREAMS, query, []))


@pytest.mark.parametrize("kind", ["LEFT", "RIGHT", "FULL"])
@pytest.mark.parametrize("is_derived", [False, True], ids=["one query", "two queries"])
@pytest.mark.parametrize("idle_ms", [None, 4])
def test_window_after_an_outer_join_counts_its_null_rows(randoms, kind, is_derived, idle_ms):
    for random in randoms:
        within = join_cases.random_within(random, grace=True)._replace(idle_ms=idle_ms)
        steps = []
        for number in range(80):
            row = {"id": random.choice("abcdef"), "ts": START + 2 * number, "v": number}
            steps += [Insert(random.choice("lr"), [row]), Wait(2)]
        steps = [step for step in steps if isinstance(step, Wait) or random.random() < 0.7]
        joined = join_cases.stream_join_query(kind, within)
        rows = "j" if is_derived else f"l {kind} JOIN r {within.sql} ON l.id = r.id"
        window = Window("TUMBLING", 6, final=True, idle_ms=idle_ms and 2)
        query = f"SELECT COUNT(*) AS n FROM {rows} {window.sql} GROUP BY 1 EMIT FINAL;"
        script = f"{join_cases.STREAMS} CREATE STREAM j AS {joined}"
        given, skipped = play(Case(script, query, steps, start_ms=START))
        expected = flat(play(Case(join_cases.STREAMS, joined, steps, start_ms=START))[0])
        assert (sum(row["N"] for row in flat(given)), skipped) == (len(expected), {})
        assert flat(given[:-1])
