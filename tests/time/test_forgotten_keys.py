"""Under TIME PER KEY, a key that is a week behind the newest is closed and forgotten."""

from collections import Counter

import pytest

from tests.time.cases import DAY, HOUR, Case, at, check, difference_between_cuts, flat, play
from tests.time.window_cases import OPTIONS, inserts, stream, window_query
from tests.time.window_models import Window

START = at("2020-01-01T00:00Z") // (30 * DAY) * (30 * DAY)


def counting(window, readings):
    rows = ({"dev": dev, "ts": START + time_ms, "v": 1} for dev, time_ms in readings)
    window = window._replace(final=True, per_key=True)
    return Case(stream(), window_query(window, ["COUNT(*)"]), inserts(rows))


def counts(given):
    return [(row["DEV"], row["A0"]) for row in flat(given)]


def test_key_far_behind_is_closed_and_cannot_come_back():
    case = counting(Window("TUMBLING", HOUR), [("a", 0), ("b", 6 * DAY), ("b", 8 * DAY), ("a", 1)])
    given, skipped = play(case)
    assert (counts(given[:2]), sorted(counts(given[2:3]))) == ([], [("a", 1), ("b", 1)])
    assert skipped == {"late": 1}


def test_key_is_not_behind_itself():
    given, _ = play(counting(Window("TUMBLING", 30 * DAY), [("a", DAY), ("a", 10 * DAY)]))
    assert counts(given) == [("a", 2)]


def test_gap_of_over_a_week_is_filled_like_any_other():
    window = Window("TUMBLING", HOUR, fill_ms=2 * HOUR)
    given, _ = play(counting(window, [("a", 0), ("a", 8 * DAY)]))
    assert counts(given) == [("a", 1), ("a", 0), ("a", 0), ("a", 1)]


def window_given_twice(case):
    places = Counter((row["DEV"], row["WS"], row["WE"]) for row in flat(play(case)[0]))
    return next((f"{place} is given twice" for place in places if places[place] > 1), None)


@pytest.mark.parametrize("kind", OPTIONS)
def test_forgetting_gives_no_window_twice(randoms, kind):
    for random in randoms:
        size_ms = random.choice([1, 10]) * DAY
        window = Window(kind, size_ms, size_ms // 2 if kind == "HOPPING" else None)
        lags = {"a": 0, "b": 6 * DAY, "c": 7 * DAY}
        readings = [
            (dev, 8 * HOUR * n + n - lags[dev] - random.randrange(48) * HOUR)
            for n, dev in enumerate(random.choices("abc", [10, 1, 2], k=80))
        ]
        check(counting(window, readings), window_given_twice, difference_between_cuts)
