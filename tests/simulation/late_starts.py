"""The ways of running a script whose queries start later, from the records of a data folder."""

from itertools import product

from tests.simulation.driver import EARLIEST
from tests.simulation.scripts import sql_of
from tests.simulation.steps import Step
from tests.simulation.trials import MINUTE_MS, eager_compaction, pauser, small_steps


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
    with small_steps(), trial.in_folder() as driver:
        groups, pause = _groups(trial.script), pauser(driver)
        driver.execute(sql_of(trial.script.sources))
        driver.play(trial.steps, start_pause_or_reopen, in_batches=True)
        driver.execute(sql_of(query for group in groups for query in group))
        driver.execute(f"RESUME ALL; {EARLIEST}")
        driver.watch()
        return trial.live(), driver.results()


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
    with eager_compaction(), trial.in_folder() as driver:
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
    looks_up = {
        q for q in late if q.shape == "stream" or (q.shape == "windows" and "JOIN" in q.select)
    }
    unsure = script.downstream(
        q.target
        for q in late
        if q.target in thinned and (q in looks_up or expiring.intersection(q.reads))
    )
    # As in ksqlDB, a group whose rows have all left a table stays, with a total of 0 or NULL.
    # Nothing of such a group survives compaction.
    totals = {q.target for q in late if q.shape == "table" and "GROUP BY" in q.select} & thinned
    unsure |= script.downstream(q.target for q in late if totals.intersection(q.reads))
    expected = dict(trial.live())
    for results, name in product([expected, got], totals):
        results[f"table {name}"] = [row for row in results[f"table {name}"] if row["V"]]
    promised = [f"rows of {q.target}" for q in late if q.target not in thinned]
    promised += [f"table {name}" for name in script.targets if name not in unsure]
    return {label: rows for label, rows in expected.items() if label in promised}, got


WAYS = [late_together, late_one_by_one, everything, late_after_compaction]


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

    with small_steps(), trial.in_folder() as driver:
        driver.execute(sql_of(trial.script.sources))
        driver.play(trial.steps, start_some, in_batches=True)
        for group in groups:
            driver.execute(sql_of(group))
        driver.execute(EARLIEST)
        driver.watch()
        return trial.live(), driver.results()
