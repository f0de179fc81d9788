"""Generated scripts give one answer, however they are run. CONTRIBUTING.md has more on this."""

from unittest.mock import patch

import pytest

from tailrace.dataflow import replay
from tests.simulation.simulation import failures

QUICK_SEEDS, SLOW_SEEDS, SEEDS_PER_TEST = 6, 240, 10


@pytest.mark.parametrize("seed", range(QUICK_SEEDS))
def test_every_way_of_running_a_script_gives_the_same_rows(seed):
    check([seed])


@pytest.mark.slow
@pytest.mark.parametrize("first", range(QUICK_SEEDS, QUICK_SEEDS + SLOW_SEEDS, SEEDS_PER_TEST))
def test_many_more_scripts_do_too(first):
    check(range(first, first + SEEDS_PER_TEST))


@pytest.mark.slow
def test_simulation_notices_a_replay_that_ignores_steps_of_time():
    with patch.object(replay, "_mark", lambda *arguments: None):
        report = next(each for seed in range(50) for each in failures(seed, ["late_together"]))
    assert report.startswith("Seed ") and "CREATE STREAM" in report
    assert 1 <= report.count("db.insert(") <= 4


def check(seeds):
    for seed in seeds:
        for report in failures(seed):
            pytest.fail(report, pytrace=False)
