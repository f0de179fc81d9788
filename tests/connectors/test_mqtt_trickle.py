"""Against a model of a broker: a trickle shares commits, and a backlog is not held up."""

import pytest

from tailrace.mqtt import Trickle


def run(times, window):
    """Return each commit's time and size. Messages are published at these times."""
    trickle, commits, taken, held, now = Trickle(), [], 0, 0, 0.0
    while taken < len(times) or held:
        count = min(sum(each <= now for each in times[taken : taken + window]), window - held)
        taken, held = taken + count, held + count
        trickle.note(now, count)
        if not trickle.may_wait(now):
            commits += [(now, held)] if held else []
            trickle.committed(now)
            held = 0
        now += 0.002 if count else 0.05
    return commits


@pytest.mark.parametrize("per_second", [1, 10, 30])
def test_trickle_is_committed_every_ten_seconds(per_second):
    commits = run([n / per_second for n in range(60 * per_second)], window=1000)
    assert len(commits) == 6
    assert commits[0][0] < 10.2


@pytest.mark.parametrize("window", [1, 5, 20, 1000])
def test_backlog_waits_for_one_pause_at_most(window):
    assert run([0] * 2000, window)[-1][0] < 1.3 + 0.002 * 2000 / window + 0.3


@pytest.mark.parametrize("window", [1, 5, 20, 32])
def test_small_window_does_not_let_a_trickle_queue_up(window):
    assert run([n / 10 for n in range(600)], window)[-1][0] < 61.5
