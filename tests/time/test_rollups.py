"""Rollups of rollups: an update replaces the earlier value, and no child comes too late."""

from functools import partial
from random import Random

import pytest

from tailrace.model.errors import AnalysisError
from tests.time.cases import DAY, HOUR, Case, at, check, difference_between_cuts, flat, play
from tests.time.rollup_cases import Level, difference_between_levels, random_levels, rollup_case
from tests.time.window_cases import OPTIONS, START, inserts, some_options, stream
from tests.time.window_models import Window

each_emit = pytest.mark.parametrize("final", [False, True], ids=["changes", "final"])


def check_levels(random, levels, count=60):
    case = rollup_case(random, levels, count)
    check(case, partial(difference_between_levels, levels), difference_between_cuts)


@pytest.mark.parametrize("kind", OPTIONS)
@each_emit
@pytest.mark.slow
def test_each_level_is_the_aggregate_of_the_level_below(randoms, kind, final):
    for random in randoms:
        check_levels(random, random_levels(random, kind, final))


@pytest.mark.parametrize("option", ["per_key", "fill", "idle", "offset", "revise"])
@each_emit
@pytest.mark.slow
def test_child_with_one_option(randoms, option, final):
    for random in randoms:
        check_levels(random, random_levels(random, "TUMBLING", final, [option]))


@pytest.mark.parametrize("kind", OPTIONS)
@each_emit
@pytest.mark.slow
def test_child_with_several_options(randoms, kind, final):
    for random in randoms:
        check_levels(random, random_levels(random, kind, final, some_options(random, kind)))


@pytest.mark.parametrize("per_key", [False, True], ids=["shared time", "time per key"])
@each_emit
def test_window_closes_with_its_last_child(final, per_key):
    child = Level(Window("TUMBLING", 10, grace_ms=5, final=final, per_key=per_key))
    parent = Level(Window("TUMBLING", 20, final=True, per_key=per_key))
    steps = inserts({"dev": "a", "ts": START + ms, "v": 1} for ms in (1, 24, 19, 25))
    script = stream() + child.sql(0) + parent.sql(1)
    given, skipped = play(Case(script, "SELECT n FROM t1 EMIT CHANGES;", steps))
    assert (flat(given[:3]), given[3], skipped) == ([], [{"N": 2}], {})


def test_rollup_has_no_idle_timeout_of_its_own_to_close_it_before_its_children():
    child, parent = (Level(Window("TUMBLING", size_ms, idle_ms=1)) for size_ms in (10, 20))
    with pytest.raises(AnalysisError, match="Put IDLE TIMEOUT in the WINDOW of T0"):
        play(Case(stream() + child.sql(0) + parent.sql(1), "SELECT * FROM t1 EMIT CHANGES;", []))


@each_emit
def test_hours_roll_up_into_a_local_day_of_25(final):
    hours = Level(Window("TUMBLING", HOUR, final=final))
    days = Level(Window("TUMBLING", DAY, final=True, zone="Europe/Berlin"))
    start_ms = at("2026-10-24T22:00Z")
    steps = inserts({"dev": "a", "ts": start_ms + hour * HOUR, "v": 1} for hour in range(-1, 26))
    script = stream() + hours.sql(0) + days.sql(1)
    given, _ = play(Case(script, "SELECT parts FROM t1 EMIT CHANGES;", steps))
    assert [row["PARTS"] for row in flat(given)] == [1, 25, 1]


@each_emit
def test_rollup_fills_its_own_empty_windows(final):
    child = Level(Window("TUMBLING", 10, grace_ms=0, final=final))
    parent = Level(Window("TUMBLING", 20, final=True, fill_ms=100))
    steps = inserts({"dev": "a", "ts": START + ms, "v": 1} for ms in (1, 11, 61))
    script = stream() + child.sql(0) + parent.sql(1)
    given, _ = play(Case(script, "SELECT parts FROM t1 EMIT CHANGES;", steps))
    assert [row["PARTS"] for row in flat(given)] == [2, 0, 0, 1]


@each_emit
def test_window_with_a_hundred_children(final):
    child = Level(Window("TUMBLING", 4, grace_ms=25), having=True)
    check_levels(
        Random(0), [child, Level(Window("TUMBLING", 1000, final=final), by_device=False)], 200
    )
