from random import Random

import pytest

from tailrace.dataflow.skip_counts import Count


@pytest.mark.parametrize("seed", range(5))
def test_record_counts_once_in_whatever_order_it_is_skipped(seed):
    random, count, seen = Random(seed), Count(), set()
    for _ in range(2000):
        seen.add(record := (random.choice("01"), random.randrange(600)))
        count.add(record)
        assert count.records == len(seen)


def test_second_query_adds_nothing_after_more_skips_than_are_remembered():
    count = Count()
    for _ in range(2):
        for position in range(5, 30_000, 3):
            count.add(("", position))
    assert count.records == len(range(5, 30_000, 3))
    assert len(count.counted[""]) <= 2000
