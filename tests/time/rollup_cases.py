"""Chains of windowed tables T0, T1, ..., each a rollup of the one before.

The model of a level is the aggregate, from nothing, of the last rows of the level below.
"""

from collections import defaultdict
from typing import NamedTuple

import tailrace
from tests.time.cases import DELETED, Case, Clock, Finish, Wait, state, take
from tests.time.window_cases import inserts, random_window, readings, stream, with_waits
from tests.time.window_models import Window

KEY = ("DEV", "WINDOWSTART", "WINDOWEND")
FIRST_COLUMNS = "COUNT(*) AS n, SUM(v) AS s, MIN(v) AS low, MAX(v) AS last, COUNT(*) AS parts"
COLUMNS = "SUM(n) AS n, SUM(s) AS s, MIN(s) AS low, LATEST_BY_TIME(s) AS last, COUNT(*) AS parts"


class Level(NamedTuple):
    window: Window
    having: bool = False  # Leaves out groups whose N is 2, 5, 8...
    by_device: bool = True  # Else all devices are one group, 'all'.

    def sql(self, number):
        source, columns, count = (
            (f"t{number - 1}", COLUMNS, "SUM(n)") if number else ("r", FIRST_COLUMNS, "COUNT(*)")
        )
        key = "dev" if self.by_device else "CASE WHEN dev <> '' THEN 'all' END"
        having = f"HAVING {count} % 3 <> 2" if self.having else ""
        return (
            f"CREATE TABLE t{number} AS SELECT {key} AS dev, {columns} FROM {source} "
            f"{self.window.sql} GROUP BY {key} {having} {self.window.emit};\n"
        )

    def roll_up(self, children):
        groups = defaultdict(list)
        for (dev, start_ms, _), row in sorted(children.items(), key=lambda item: item[0][1:]):
            for bounds in self.window.bounds(start_ms, start_ms):
                groups[dev if self.by_device else "all", *bounds].append(row)
        rolled = {place: totals(rows) for place, rows in groups.items()}
        return {place: row for place, row in rolled.items() if not self.having or row["N"] % 3 != 2}


def totals(rows):
    sums = [row["S"] for row in rows if row["S"] is not None]
    return {
        "N": sum(row["N"] for row in rows),
        "S": sum(sums),
        "LOW": min(sums, default=None),
        "PARTS": len(rows),
        # Children of one time may come in either order.
        "LAST": {row["S"] for row in rows if is_last(row, rows)} or {None},
    }


def is_last(row, rows):
    starts = [each["WINDOWSTART"] for each in rows if each["S"] is not None]
    return row["S"] is not None and row["WINDOWSTART"] == max(starts)


def random_levels(random, kind, final, options=()):
    first = random_window(random, kind, final, options)
    first = first._replace(grace_ms=random.choice([0, 3, 25]))
    levels, size_ms = [Level(first, random.random() < 0.3)], first.size_ms
    for _ in range(2):
        advance_ms = size_ms * random.randint(1, 3)
        size_ms = advance_ms * random.choice([1, 1, 1, 2])
        window = Window(
            "TUMBLING" if size_ms == advance_ms else "HOPPING",
            size_ms,
            None if size_ms == advance_ms else advance_ms,
            grace_ms=random.choice([None, 0, 7]),
            final=random.random() < 0.5,
            offset_ms=first.offset_ms,
            per_key=first.per_key and random.random() < 0.5,
        )
        levels.append(Level(window, random.random() < 0.3, by_device=random.random() < 0.8))
    return levels


def rollup_case(random, levels, count=60):
    script = stream() + "".join(level.sql(number) for number, level in enumerate(levels))
    steps = inserts(readings(random, count))
    steps = list(with_waits(random, steps)) if levels[0].window.idle_ms else steps
    return Case(script, f"SELECT * FROM t{len(levels) - 1} EMIT CHANGES;", steps)


def difference_between_levels(levels, case):
    """A level that emits changes must be right after every step, and any level at the end."""
    with tailrace.connect(clock=(clock := Clock(case.start_ms))) as db:
        db.execute(case.script)
        names = [f"t{number}" for number in range(len(levels))]
        subscriptions = [db.subscribe(f"SELECT * FROM {name} EMIT CHANGES;") for name in names]
        given = [[] for _ in levels]
        for step in [*case.steps, Wait(0), Finish()]:
            take(db, clock, step)
            for rows, subscription in zip(given, subscriptions, strict=True):
                rows += subscription.poll()
            for level, below, rows in zip(levels[1:], given, given[1:], strict=False):
                is_due = isinstance(step, Finish) or not level.window.final
                expected = level.roll_up(state(below, *KEY))
                is_once = level.window.final and not levels[0].window.revise_ms
                if is_due and not agrees(rows, expected, is_once):
                    return f"After {step}, {level} gave\n  {rows}\nand the model\n  {expected}"
    return None


def agrees(rows, expected, is_once):
    table = state(rows, *KEY)
    if is_once and (len(rows) != len(table) or any(DELETED in row for row in rows)):
        return False
    return table.keys() == expected.keys() and all(
        row["LAST"] in expected[place]["LAST"]
        and all(row[name] == expected[place][name] for name in ("N", "S", "LOW", "PARTS"))
        for place, row in table.items()
    )
