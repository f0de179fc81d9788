"""The ways of running a script through the library. Each must agree with a live run in memory.

The promise is: "The same records, in the same order of arrival, give the same rows, whether a query
ran live, was paused, started later, is a push query, or ran beside one that failed."

A way takes a `Trial`, and returns the results that it expects and those that it got.
"""

from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from tests.memory.budgets import tiny_budget
from tests.simulation.driver import EARLIEST, Driver
from tests.simulation.scripts import Script, Statement, sql_of
from tests.simulation.steps import Step

MINUTE_MS, DAY_MS = 60_000, 86_400_000


class Trial(NamedTuple):
    script: Script
    steps: tuple[Step, ...]
    folder: Path  # It is empty.
    calls: list[str]  # The way notes here what it does.

    def in_memory(self):
        return Driver(self.script, None, self.calls)

    def in_folder(self, *aggregates):
        return Driver(self.script, self.folder, self.calls, aggregates)

    def live(self):
        return _live(self.script, self.steps)

    def with_same_records(self):
        """Return a trial whose streams store the same records, whenever its queries start.

        Under REVISE FOR, "retention and deduplication last at least as long". So such a query
        changes which records its stream takes in, and cannot do that before it exists.
        """
        if "REVISE FOR" not in self.script.sql:
            return self
        return self._replace(script=self.script.rewritten(r"(?<=deduplicate_for=')[^']+", "1 HOUR"))

    def cut(self, purpose):
        """Return the steps before some point, and the others."""
        draws = [step.random(purpose).random() for step in self.steps]
        at = draws.index(max(draws)) + 1
        return self.steps[:at], self.steps[at:]


class Fragile:
    """A sum. While it is broken, an odd value gives it a state that cannot be stored."""

    is_broken = False

    def init(self):
        return [0]

    def add(self, state, value: int):
        state.append(object() if self.is_broken and value % 2 else value)

    def merge(self, state, other):
        state += other

    def result(self, state) -> int:
        return sum(each for each in state if isinstance(each, int))


@lru_cache(maxsize=4)
def _live(script, steps):
    with Driver(script, aggregates=[Fragile] * ("fragile" in script.sql)) as driver:
        driver.execute(script.sql)
        driver.watch()
        driver.play(steps)
        return driver.results()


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
        return _straight(trial, driver, _pauser(driver))


def pausing_in_folder(trial):
    with _small_steps(), trial.in_folder() as driver:
        return _straight(trial, driver, _pauser(driver))


def pausing_and_reopening(trial):
    def pause_or_reopen(step):
        pause(step)
        if step.random("reopen").random() < 0.08:
            driver.reopen()

    with trial.in_folder() as driver:
        pause = _pauser(driver)
        driver.execute(trial.script.sql)
        driver.play(trial.steps, pause_or_reopen, in_batches=True)
        driver.execute(f"RESUME ALL; {EARLIEST}")
        driver.watch()
        return trial.live(), driver.results()


def late_together(trial):
    return _late(trial.with_same_records(), [trial.script.queries])


def late_one_by_one(trial):
    return _late(trial.with_same_records(), _groups(trial.script))


def everything(trial):
    """Queries start one by one, while earlier ones are paused and the folder is reopened."""

    def start_pause_or_reopen(step):
        while groups and step.random(f"start {len(groups)}").random() < 0.15:
            driver.execute(sql_of(groups.pop(0)))
        pause(step, among=len(trial.script.queries) - sum(map(len, groups)))
        if step.random("reopen").random() < 0.05:
            driver.reopen()

    trial = trial.with_same_records()
    with _small_steps(), trial.in_folder() as driver:
        groups, pause = _groups(trial.script), _pauser(driver)
        driver.execute(sql_of(trial.script.sources))
        driver.play(trial.steps, start_pause_or_reopen, in_batches=True)
        driver.execute(sql_of(query for group in groups for query in group))
        driver.execute(f"RESUME ALL; {EARLIEST}")
        driver.watch()
        return trial.live(), driver.results()


def push_live(trial):
    with trial.in_folder() if trial.steps[-1].salt % 2 else trial.in_memory() as driver:
        driver.execute(trial.script.sql)
        expected = _push(trial, driver)
        driver.play(trial.steps, _pauser(driver, chance=0.05), in_batches=True)
        driver.execute("RESUME ALL")
        return expected, driver.results()


def push_from_earliest(trial):
    before, after = trial.cut("push")
    with _small_steps(), trial.in_folder() as driver:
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
    with _eager_compaction(), trial.in_folder() as driver:
        return _straight(trial, driver, _pauser(driver))


def late_after_compaction(trial):
    """The later queries start when the tables that the earlier ones derive have been compacted."""
    trial = trial.with_same_records()
    script, (before, after) = trial.script, trial.cut("start")
    groups = _groups(script)
    count = trial.steps[-1].random("early").randrange(len(groups) or 1)
    early = [query for group in groups[:count] for query in group]
    late = script.queries[len(early) :]
    before += (Step(11 * MINUTE_MS, "tick"), Step(MINUTE_MS, "tick"))
    trial = trial._replace(steps=before + after)
    with _eager_compaction(), trial.in_folder() as driver:
        driver.execute(sql_of([*script.sources, *early]))
        driver.play(before, in_batches=True)
        driver.execute(f"{sql_of(late)} {EARLIEST}")
        driver.watch(dict.fromkeys(query.target for query in late))
        driver.play(after, in_batches=True)
        got = driver.results()
    # "What survives compaction" keeps its position, and only "a declared table keeps its versions".
    # So a query that reads a compacted table sees fewer changes, but must end with the same rows.
    compacted = {query.target for query in early if query.shape != "stream"}
    thinned = script.downstream(q.target for q in late if compacted.intersection(q.reads))
    # Past the versions that are kept, "a record finds the oldest version left". And the windows
    # that a RETENTION has removed are not there to be read.
    expiring = script.downstream(q.target for q in early if "RETENTION" in q.select) & compacted
    unsure = script.downstream(
        q.target
        for q in late
        if q.target in thinned and (q.shape == "stream" or expiring.intersection(q.reads))
    )
    # As in ksqlDB, a group whose rows have all left a table stays, with a total of 0. Nothing of
    # such a group survives compaction.
    totals = {q.target for q in late if q.shape == "table" and "GROUP BY" in q.select} & thinned
    unsure |= script.downstream(q.target for q in late if totals.intersection(q.reads))
    expected = dict(trial.live())
    for results, name in product([expected, got], totals):
        results[f"table {name}"] = [row for row in results[f"table {name}"] if row["V"] != 0]
    promised = [f"rows of {q.target}" for q in late if q.target not in thinned]
    promised += [f"table {name}" for name in script.targets if name not in unsure]
    return {label: rows for label, rows in expected.items() if label in promised}, got


def tiny_budget_in_memory(trial):
    """State moves to a temporary file at some point, and then keeps leaving memory."""
    trial.live()
    state_bytes = trial.steps[-1].random("budget").choice([0, 0, 2000, 5000])
    with tiny_budget(state_bytes), trial.in_memory() as driver:
        return _straight(trial, driver, _pauser(driver, chance=0.05))


def tiny_budget_in_folder(trial):
    trial.live()
    with tiny_budget():
        return (pausing_and_reopening if trial.steps[-1].salt % 2 else reopening)(trial)


WAYS = [
    *(tiny_budget_in_memory, tiny_budget_in_folder),
    *(batches, data_folder, reopening),
    *(pausing_in_memory, pausing_in_folder, pausing_and_reopening, pausing_past_retention),
    *(late_together, late_one_by_one, late_after_compaction),
    *(push_live, push_from_earliest, failing_neighbour, everything),
]


def _straight(trial, driver, before=lambda step: None):
    driver.execute(trial.script.sql)
    driver.watch()
    driver.play(trial.steps, before, in_batches=True)
    driver.execute("RESUME ALL")
    return trial.live(), driver.results()


def _pauser(driver, chance=0.2):
    query_ids, paused = driver.script.query_ids, set()

    def pause_or_resume(step, among=None):
        if among != 0 and (random := step.random("pause")).random() < chance:
            query_id = random.choice(query_ids[:among])
            driver.execute(f"{'RESUME' if query_id in paused else 'PAUSE'} {query_id}")
            paused.symmetric_difference_update([query_id])

    return pause_or_resume


def _groups(script):
    """Cut the queries into the smallest groups that can be started one after the other.

    A query cannot take back what it has read. So an INSERT INTO is created together with the
    earlier readers of its target: "queries that one script or request creates start together".
    Likewise with the other writers of a target that keeps only the first copy of a record.
    """
    groups = []
    for query in script.queries:
        rivals = {query.target} & script.merged_once
        places = (
            place
            for place, group in enumerate(groups)
            if any(query.target in each.reads or each.target in rivals for each in group)
        )
        first = min(places, default=len(groups))
        groups[first:] = [[*(each for group in groups[first:] for each in group), query]]
    return groups


def _late(trial, groups):
    def start_some(step):
        while groups and step.random(f"start {len(groups)}").random() < 0.06:
            driver.execute(sql_of(groups.pop(0)))

    with _small_steps(), trial.in_folder() as driver:
        driver.execute(sql_of(trial.script.sources))
        driver.play(trial.steps, start_some, in_batches=True)
        for group in groups:
            driver.execute(sql_of(group))
        driver.execute(EARLIEST)
        driver.watch()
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


@contextmanager
def _small_steps():
    """Logs are merged and read a few records at a time, so that a short one has many steps too."""
    with (
        patch("tailrace.backends.local.block_logs.MOST_ROW_BLOCKS", 3),
        patch("tailrace.backends.local.tails.FULL_ENTRIES", 40),
        patch("tailrace.backends.local.tails.FEWEST_ENTRIES", 0),
        patch("tailrace.backends.local.isolation.RECORDS_PER_STEP", 7),
        patch("tailrace.backends.local.readers._RECORDS_PER_FETCH", 5),
    ):
        yield


def _eager_compaction():
    return patch("tailrace.backends.local.compaction._MIN_TO_COMPACT", -(10**6))
