"""Every kind of window, with every option, gives the naive model's rows at the same moments."""

from functools import partial
from random import Random

import pytest

from tests.time.cases import Case, Insert, Wait, check
from tests.time.window_cases import (
    OPTIONS,
    START,
    random_window,
    readings,
    some_options,
    stream,
    window_case,
    window_query,
)
from tests.time.window_models import MODELS, WEIGHTED, Window

each_emit = pytest.mark.parametrize("final", [False, True], ids=["changes", "final"])
each_kind = pytest.mark.parametrize("kind", OPTIONS)


@each_kind
@each_emit
def test_plain_window(randoms, kind, final):
    for random in randoms:
        check(window_case(random, random_window(random, kind, final)))


@pytest.mark.parametrize(("kind", "option"), [(k, o) for k in OPTIONS for o in OPTIONS[k]])
@each_emit
@pytest.mark.slow
def test_window_with_one_option(randoms, kind, option, final):
    for random in randoms:
        check(window_case(random, random_window(random, kind, final, [option])))


@each_kind
@each_emit
def test_options_combine(randoms, kind, final):
    for random in randoms:
        check(window_case(random, random_window(random, kind, final, some_options(random, kind))))


@pytest.mark.parametrize("kind", ["TUMBLING", "HOPPING", "SESSION"])
@each_emit
def test_no_window_starts_before_1970(randoms, kind, final):
    for random in randoms:
        rows = [row for row in readings(random, 20, start_ms=0) if (row["ts"] or 0) >= 0]
        check(window_case(random, random_window(random, kind, final), rows=rows))


@pytest.mark.parametrize("kind", ["TUMBLING", "HOPPING"])
@each_emit
def test_time_weighted_avg_holds_a_value_across_window_edges(randoms, kind, final):
    for random in randoms:
        window = random_window(random, kind, final, some_options(random, kind))
        check(window_case(random, window, ["COUNT(*)", WEIGHTED]))


@each_kind
@each_emit
def test_window_with_hundreds_of_readings(kind, final):
    random = Random(kind)
    window = Window(kind, 600, 250 if kind == "HOPPING" else None, grace_ms=20, final=final)
    rows = list(readings(random, 400, keys="a"))
    calls = ["SUM(v)", "MIN(v)", "EARLIEST_BY_TIME(v)", "LATEST_BY_OFFSET(v)"]
    check(window_case(random, window, calls, rows))
    check(window_case(random, window, ["ARRAY_SORT(COLLECT_LIST(ts))"], rows))


@each_kind
@pytest.mark.parametrize("per_key", [False, True], ids=["shared time", "per key"])
@pytest.mark.parametrize(
    "story",
    [(0, Wait(25), Wait(5), 23), (0, Wait(50), 40, Wait(25), 63)],
    ids=["every tick moves time", "a late record moves none"],
)
def test_time_in_silence(kind, per_key, story):
    window = Window(kind, 6, 3 if kind == "HOPPING" else None, 0, True, per_key=per_key, idle_ms=10)
    steps = [
        each if isinstance(each, Wait) else Insert("r", [{"dev": "a", "ts": START + each, "v": 1}])
        for each in story
    ]
    model = partial(MODELS[kind], window, ["COUNT(*)"], None)
    check(Case(stream(), window_query(window, ["COUNT(*)"]), steps, model))


def test_window_of_many_panes(randoms):
    for random in randoms:
        for options in ([], some_options(random, "HOPPING")):
            window = random_window(random, "HOPPING", True, options)
            window = window._replace(size_ms=random.choice([19, 24]), advance_ms=2)
            check(window_case(random, window, ["COUNT(*)", "AVG(v)", "EARLIEST_BY_TIME(v)"]))
