"""A case is a script, a query, some steps, and a naive model of what they must give.

The steps are plain data and `take` needs only a connection, so a test can put anything between two
of them, such as a restart. `predict` says what each step must give, and `check` compares the two.
"""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from itertools import groupby
from random import Random
from typing import NamedTuple

import tailrace

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
DELETED = "$deleted"


def at(text):
    """Return epoch ms for ISO text, or for a time of day such as 10:01 on 2 March 2026."""
    text = text if "T" in text else f"2026-03-02T{text}Z"
    return round(datetime.fromisoformat(text).timestamp() * 1000)


NOW = at("2027-01-01T00:00Z")


class Insert(NamedTuple):
    source: str
    rows: list


class Wait(NamedTuple):
    """Move the clock on, and tick."""

    length_ms: int


class Finish(NamedTuple):
    pass


class Case(NamedTuple):
    script: str
    query: str
    steps: list  # One row to an Insert. The Finish at the end is implied.
    model: Callable | None = None
    # Where the rules leave the order of one step's rows open: a stable sort key for them.
    order: Callable | None = None
    start_ms: int = NOW  # What the clock reads at first.


class Model:
    """The rules at their simplest: keep everything, and look through all of it every time."""

    def __init__(self):
        self.now_ms = NOW
        self.rows = []
        self.skipped = Counter()

    def insert(self, source, row):
        raise NotImplementedError

    def tick(self):
        pass

    def finish(self):
        pass

    def capped(self, time_ms):
        """Return how far a record moves stream time."""
        return min(time_ms, self.now_ms)

    def admits(self, *needed, time_ms):
        """Say whether a window or a join can use a record, and count it if not."""
        if time_ms is None or None in needed:
            self.skipped["bad"] += 1
        elif time_ms > self.now_ms + DAY:
            self.skipped["early"] += 1
        else:
            return True
        return False


class Clock:
    def __init__(self, now_ms=NOW):
        self.now_ms = now_ms

    def __call__(self):
        return self.now_ms


def take(db, clock, step):
    match step:
        case Insert():
            db.insert(step.source, step.rows)
        case Wait():
            clock.now_ms += step.length_ms
            db.tick()
        case Finish():
            db.finish()


def play(case, steps=None):
    """Return the engine's rows for each step, and its counts of skipped records."""
    with tailrace.connect(clock=(clock := Clock(case.start_ms))) as db:
        db.execute(case.script)
        subscription, given = db.subscribe(case.query), []
        for step in [*(case.steps if steps is None else steps), Finish()]:
            take(db, clock, step)
            given.append([rounded(row) for row in subscription.poll()])
        return given, db.skipped


def predict(case):
    """Return what `play` must."""
    model, given = case.model(), []
    model.now_ms = case.start_ms
    for step in [*case.steps, Finish()]:
        match step:
            case Insert():
                for row in step.rows:
                    model.insert(step.source, row)
            case Wait():
                model.now_ms += step.length_ms
                model.tick()
            case Finish():
                model.finish()
        given.append([rounded(row) for row in model.rows])
        model.rows.clear()
    return given, dict(model.skipped)


def rounded(row):
    return {name: round(v, 6) if isinstance(v, float) else v for name, v in row.items()}


def batched(steps, random, longest):
    """Join neighbouring inserts into batches of random lengths."""
    for source, run in groupby(steps, lambda step: getattr(step, "source", None)):
        if source is None:
            yield from run
            continue
        rows = [row for step in run for row in step.rows]
        while rows:
            cut = random.randint((longest + 1) // 2, longest)
            yield Insert(source, rows[:cut])
            del rows[:cut]


def flat(given):
    return [row for rows in given for row in rows]


def state(rows, *key):
    """Return the table that some changes leave."""
    table = {}
    for row in rows:
        table[tuple(row[name] for name in key)] = row
    return {place: row for place, row in table.items() if DELETED not in row}


def difference_from_model(case):
    (given, skipped), (expected, expected_skipped) = play(case), predict(case)
    for step, ours, theirs in zip([*case.steps, Finish()], given, expected, strict=True):
        if case.order:
            ours, theirs = sorted(ours, key=case.order), sorted(theirs, key=case.order)
        if ours != theirs:
            return f"At {step}\n  the engine gave {ours}\n  the model gave  {theirs}"
    if skipped != expected_skipped:
        return f"The engine skipped {skipped}, and the model {expected_skipped}"
    return None


def difference_between_cuts(case):
    given, skipped = play(case)
    for longest in (4, 10_000):
        steps = list(batched(case.steps, Random(0), longest))
        other, other_skipped = play(case, steps)
        if (flat(other), other_skipped) != (flat(given), skipped):
            return (
                f"Row by row: {flat(given)} {skipped}\n"
                f"In batches of up to {longest}: {flat(other)} {other_skipped}"
            )
    return None


def check(case, *differences):
    """Fail, with the fewest steps that still show it, if a function finds a difference."""
    for difference in differences or (difference_from_model, difference_between_cuts):
        if difference(case):
            small = shrink(case, difference)
            lines = [small.script, small.query, *map(str, small.steps), difference(small)]
            raise AssertionError("\n".join(lines))


def shrink(case, difference):
    length = len(case.steps)
    while length := length // 2:
        for start in reversed(range(0, len(case.steps), length)):
            smaller = case._replace(steps=case.steps[:start] + case.steps[start + length :])
            if difference(smaller):
                case = smaller
    return case
