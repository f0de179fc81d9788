"""The ways of running a script through the library. Each must agree with a live run in memory.

The promise is: "The same records, in the same order of arrival, give the same rows, whether a query
ran live, was paused, started later, is a push query, or ran beside one that failed."

A way takes a `Trial`, and returns the results that it expects and those that it got.
"""

from unittest.mock import patch

from tests.memory.budgets import tiny_budget
from tests.simulation.driver import EARLIEST
from tests.simulation.scripts import Statement
from tests.simulation.trials import (
    DAY_MS,
    MINUTE_MS,
    Fragile,
    eager_compaction,
    pauser,
    small_steps,
)


def batches(trial):
    with trial.in_memory() as driver:
        return _straight(trial, driver)


def data_folder(trial):
    with trial.in_folder() as driver:
        return _straight(trial, driver)


def reopening(trial):
    def sometimes_reopen(step):
        if step.random("reopen").random() < 0.1:
            driver.reopen()
            driver.watch()

    with trial.in_folder() as driver:
        return _straight(trial, driver, sometimes_reopen)


def pausing_in_memory(trial):
    with trial.in_memory() as driver:
        return _straight(trial, driver, pauser(driver))


def pausing_in_folder(trial):
    with small_steps(), trial.in_folder() as driver:
        return _straight(trial, driver, pauser(driver))


def pausing_and_reopening(trial):
    def pause_or_reopen(step):
        pause(step)
        if step.random("reopen").random() < 0.08:
            driver.reopen()

    with trial.in_folder() as driver:
        pause = pauser(driver)
        driver.execute(trial.script.sql)
        driver.play(trial.steps, pause_or_reopen, in_batches=True)
        driver.execute(f"RESUME ALL; {EARLIEST}")
        driver.watch()
        return trial.live(), driver.results()


def push_live(trial):
    with trial.in_folder() if trial.steps[-1].salt % 2 else trial.in_memory() as driver:
        driver.execute(trial.script.sql)
        expected = _push(trial, driver)
        driver.play(trial.steps, pauser(driver, chance=0.05), in_batches=True)
        driver.execute("RESUME ALL")
        return expected, driver.results()


def push_from_earliest(trial):
    before, after = trial.cut("push")
    with small_steps(), trial.in_folder() as driver:
        driver.execute(trial.script.sql)
        driver.play(before, in_batches=True)
        driver.execute(EARLIEST)
        expected = _push(trial, driver)
        driver.play(after, in_batches=True)
        return expected, driver.results()


def failing_neighbour(trial):
    """One more query fails, and is resumed when its function has been mended. It has a reader."""
    script, (before, after) = trial.script, trial.cut("mend")
    streams = [name for name, shape in script.shapes.items() if shape == "stream"]
    if not streams:
        return {}, {}
    source = trial.steps[-1].random("neighbour").choice(streams)
    total = f"SELECT k, fragile(v) AS v FROM {source} GROUP BY k"
    joined = f"SELECT l.k AS k, r.v AS v FROM {source} l JOIN f r ON l.k = r.k"
    added = (
        Statement("f", "table", "CREATE TABLE f AS", total, (source,)),
        Statement("g", "stream", "CREATE STREAM g AS", joined, (source, "f")),
    )
    trial = trial._replace(script=script._replace(queries=script.queries + added))
    with trial.in_folder(Fragile) as driver:
        driver.execute(trial.script.sql)
        driver.watch()
        with patch.object(Fragile, "is_broken", True):
            driver.play(before, in_batches=True)
        driver.execute("RESUME ALL")
        driver.play(after, in_batches=True)
        return trial.live(), driver.results()


def pausing_past_retention(trial):
    """Logs are compacted and cut while queries are paused, and must keep what those need."""
    waits = [0] * 20 + [11 * MINUTE_MS] * 3 + [8 * DAY_MS]
    steps, shift_ms = [], 0
    for step in trial.steps:
        wait_ms = step.random("wait").choice(waits)
        shift_ms += wait_ms
        steps.append(step.later(shift_ms)._replace(wait_ms=step.wait_ms + wait_ms))
    trial = trial._replace(steps=tuple(steps))
    with eager_compaction(), trial.in_folder() as driver:
        return _straight(trial, driver, pauser(driver))


def tiny_budget_in_memory(trial):
    """State moves to a temporary file at some point, and then keeps leaving memory."""
    trial.live()
    state_bytes = trial.steps[-1].random("budget").choice([0, 0, 2000, 5000])
    with tiny_budget(state_bytes), trial.in_memory() as driver:
        return _straight(trial, driver, pauser(driver, chance=0.05))


def tiny_budget_in_folder(trial):
    trial.live()
    with tiny_budget():
        return (pausing_and_reopening if trial.steps[-1].salt % 2 else reopening)(trial)


WAYS = [
    batches,
    data_folder,
    reopening,
    pausing_in_memory,
    pausing_in_folder,
    pausing_and_reopening,
    push_live,
    push_from_earliest,
    failing_neighbour,
    pausing_past_retention,
    tiny_budget_in_memory,
    tiny_budget_in_folder,
]


def _straight(trial, driver, before=lambda step: None):
    driver.execute(trial.script.sql)
    driver.watch()
    driver.play(trial.steps, before, in_batches=True)
    driver.execute("RESUME ALL")
    return trial.live(), driver.results()


def _push(trial, driver):
    """Run each query's SELECT as a push query too. Return the rows that they should give."""
    expected, targets = {}, [query.target for query in trial.script.queries]
    for query in trial.script.queries:
        if targets.count(query.target) == 1 and not query.is_insert:
            emit = "" if " EMIT " in query.select else " EMIT CHANGES"
            driver.subscribe(label := f"push query like {query.target}", query.select + emit)
            rows = trial.live()[f"rows of {query.target}"]
            expected[label] = [{c: row[c] for c in row if c not in ("S", "E", "T")} for row in rows]
    return expected
