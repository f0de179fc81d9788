"""RHYTHM and EXPECTED_COUNT, over seeded series of times."""

import random
from itertools import accumulate

import pytest
from functions.accumulators import Aggregate, Row

from tailrace.model.types import BIGINT

BUCKET_MS = 300_000


def result(name, times, parts=1):
    aggregate = Aggregate(name, BIGINT)
    acc = aggregate.state()
    for part in range(parts):
        aggregate.merge(acc, aggregate.state(Row((time,)) for time in times[part::parts]))
    return aggregate.result(acc, 0, BUCKET_MS)


def jittered(chance, period_ms, jitter_ms):
    first_ms = chance.randrange(period_ms)
    ticks = range(first_ms - period_ms, BUCKET_MS + period_ms, period_ms)
    times = (tick + chance.randint(-jitter_ms, jitter_ms) for tick in ticks)
    return [time for time in times if 0 <= time < BUCKET_MS]


@pytest.mark.parametrize("period_ms", [20, 100, 1000, 7000, 10_000, 45_000])
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_a_whole_bucket_lacks_nothing(period_ms, jitter):
    for seed in range(10 if period_ms > 100 else 2):
        times = jittered(random.Random(seed), period_ms, int(period_ms * jitter))
        assert result("RHYTHM", times) == pytest.approx(period_ms, rel=jitter)
        assert result("EXPECTED_COUNT", times) == len(times)


@pytest.mark.parametrize("lost", [[0], [29], [2], [20], [3, 4, 5], range(12, 25), range(6, 30)])
def test_each_missing_record_is_expected(lost):
    times = [4000 + 10_000 * step for step in range(30) if step not in lost]
    assert result("EXPECTED_COUNT", times) == 30


def test_an_outage_shows_in_spite_of_jitter():
    for seed in range(20):
        times = jittered(random.Random(seed), 1000, 20)
        del times[100:160]
        assert result("EXPECTED_COUNT", times) == pytest.approx(300, abs=2)


def test_records_that_share_their_second_count_as_they_come():
    times = [second * 1000 for second in range(150) for _ in range(10)]
    assert result("EXPECTED_COUNT", times) == 3000


@pytest.mark.parametrize("count", [3, 5, 8, 12])
def test_changes_at_random_times_hardly_ever_have_a_rhythm(count):
    def times(chance):
        return list(accumulate(round(chance.expovariate(1 / 20_000)) for _ in range(count)))

    assert sum(bool(result("RHYTHM", times(random.Random(seed)))) for seed in range(300)) <= 1


def test_a_sensor_that_goes_off_after_a_fixed_time_has_no_rhythm():
    gaps = [gap for wait in (3, 7, 2, 12, 5, 9) for gap in (wait * 90_000, 90_000)]
    assert result("RHYTHM", list(accumulate(gaps))) is None


def test_records_that_were_held_up_do_not_end_a_rhythm():
    assert result("RHYTHM", [3000 * n + 1200 * (n in (3, 8)) for n in range(12)]) == 3000


def test_a_burst_is_no_rhythm():
    assert result("RHYTHM", list(range(5000, 5100))) is None
    assert result("EXPECTED_COUNT", list(range(5000, 5100))) is None


@pytest.mark.parametrize("name", ["RHYTHM", "EXPECTED_COUNT"])
def test_neither_order_nor_parts_matter(name):
    for seed in range(30):
        chance = random.Random(seed)
        times = [time for time in jittered(chance, 5000, 50) if chance.random() < 0.8]
        wanted = result(name, times)
        chance.shuffle(times)
        assert result(name, times) == result(name, times, parts=3) == wanted
