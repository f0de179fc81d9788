import pytest

from tests.time import stream_cases
from tests.time.cases import check
from tests.time.join_models import OUTER_SIDES
from tests.time.window_cases import OPTIONS, random_window


def test_repeats_are_dropped_unless_dated_a_span_later(randoms):
    for random in randoms:
        check(stream_cases.deduplication_case(random))


def test_lag_goes_by_event_time_among_the_rows_that_pass_where(randoms):
    for random in randoms:
        check(stream_cases.lag_case(random))


@pytest.mark.parametrize("kind", OUTER_SIDES)
def test_record_goes_down_both_sides_of_a_join_before_the_next_one(randoms, kind):
    for random in randoms:
        check(stream_cases.joined_diamond_case(random, kind))


@pytest.mark.parametrize("kind", OPTIONS)
def test_record_goes_down_both_ways_into_a_stream_before_the_next_one(randoms, kind):
    for random in randoms:
        window = random_window(random, kind, final=random.random() < 0.5)
        check(stream_cases.united_diamond_case(random, window))
