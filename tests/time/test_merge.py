"""The merge by event time."""

import random
from itertools import accumulate, chain

import pytest

from tailrace.dataflow.merge import merged_order, take_ready
from tailrace.operators.base import FOREVER


class Arriving:
    """An input whose rows arrive a few at a time. A row is its watermark, input and place."""

    def __init__(self, rows):
        self.coming, self.waiting, self.bound_ms = rows, [], -1

    def arrive(self, count):
        self.waiting += self.coming[:count]
        self.bound_ms = self.coming[count - 1][0] if count < len(self.coming) else FOREVER
        self.coming = self.coming[count:]

    def take(self, limit_ms):
        taken = [row for row in self.waiting if row[0] <= limit_ms]
        del self.waiting[: len(taken)]
        return taken


@pytest.mark.parametrize("seed", range(50))
def test_order_does_not_depend_on_how_rows_arrive(seed):
    rng = random.Random(seed)
    times = [[n // 3 + rng.randrange(4) for n in range(rng.randrange(40))] for _ in range(4)]
    rows = [
        [(watermark, number, place) for place, watermark in enumerate(accumulate(own, max))]
        for number, own in enumerate(times)
    ]
    inputs, merged, lowest_ms = list(map(Arriving, rows)), [], -1
    while lowest_ms < FOREVER:
        rng.choice(inputs).arrive(rng.randint(1, 5))
        ready, lowest_ms = take_ready(inputs)
        taken = list(chain(*ready))
        merged += (taken[index] for index in merged_order([row[0] for row in taken]))
    assert merged == sorted(chain(*rows))
