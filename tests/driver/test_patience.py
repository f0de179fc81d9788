"""How long a merge of broker inputs waits for the input that is furthest behind."""

import pytest

from tailrace.engine.driver.patience import Patience


@pytest.mark.parametrize(
    ("speed", "records_per_second", "seconds"),
    [(0, 0, 5), (1, 100, 6), (1, 50_000, 60), (0, 50_000, 60), (1.5, 10, None), (900, 9000, None)],
)
def test_wait_lasts_only_while_event_time_gains_on_the_clock(speed, records_per_second, seconds):
    patience = Patience(0, 0)
    ends = (
        now
        for now in range(1, 600)
        if patience.has_run_out(now, int(now * 1000 * speed), records_per_second)
    )
    assert next(ends, None) == seconds
