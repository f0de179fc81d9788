"""Under EMIT FINAL, a row that WHERE drops moves time and ends a silence. It is never logged."""

import pytest

from tests.time.cases import Case, check, flat, play
from tests.time.runs import with_iso_times
from tests.time.window_cases import (
    OPTIONS,
    START,
    inserts,
    near_the_clock,
    random_window,
    readings,
    some_options,
    stream,
    window_case,
)
from tests.time.window_models import WEIGHTED


@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("final", [False, True], ids=["changes", "final"])
@pytest.mark.slow
def test_windows_after_a_filter(randoms, kind, final):
    for random in randoms:
        for options in ([], some_options(random, kind)):
            window = random_window(random, kind, final, options)
            case = window_case(random, window, least=random.choice([2, 7]))
            check(near_the_clock(random, case) if random.random() < 0.3 else case)


def test_dropped_rows_carry_a_value_on(randoms):
    for random in randoms:
        window = random_window(random, "TUMBLING", True, some_options(random, "TUMBLING"))
        check(window_case(random, window, [WEIGHTED], least=5))


def test_times_in_iso_text_give_the_same_rows(randoms):
    for random in randoms:
        rows, window = list(readings(random)), random_window(random, "TUMBLING", True)
        case = window_case(random, window, ["COUNT(*)"], rows, least=6)
        texts = case._replace(script=stream(columns="dev VARCHAR KEY, ts VARCHAR, v INT"))
        batch = [case.steps[0]._replace(rows=with_iso_times(rows))]
        assert flat(play(texts, batch)[0]) == flat(play(case)[0])


def test_key_that_fails_for_a_dropped_row_is_not_logged():
    query = (
        "SELECT 10 / v AS k, COUNT(*) AS n FROM r WINDOW TUMBLING (SIZE 1 SECOND, TIME PER KEY) "
        "WHERE v <> 0 GROUP BY 10 / v EMIT FINAL;"
    )
    steps = inserts({"dev": "a", "ts": START, "v": v} for v in (0, 5))
    assert play(Case(stream(), query, steps)) == ([[], [], [{"K": 2, "N": 1}]], {})
