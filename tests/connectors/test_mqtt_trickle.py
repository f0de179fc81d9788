"""Against a model of a broker: a trickle shares commits, and a backlog is not held up."""

import pytest

from tailrace.mqtt import Trickle


def run(times, window, most_busy=0):
    """Return each commit's time and size. Messages are published at these times."""
    trickle, commits, taken, held, now = Trickle(), [], 0, 0, 0.0
    trickle.most_busy = most_busy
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


def test_busy_flow_shares_a_commit_for_five_seconds_if_the_window_was_asked_for():
    times = [n / 200 for n in range(4000)]
    assert len(run(times, window=2000, most_busy=1600)) in (4, 5)
    assert len(run(times, window=2000)) > 100


@pytest.mark.parametrize("window", [5, 20, 32, 1000])
def test_broker_that_ignores_the_window_costs_a_backlog_one_pause(window):
    assert run([0] * 4000, window, 24_000)[-1][0] < run([0] * 4000, window)[-1][0] + 0.6
