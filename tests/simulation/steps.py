"""What happens to a script: disorderly rows, a clock that moves, and ticks."""

from random import Random
from typing import NamedTuple

START_MS = 1_700_000_040_000


class Step(NamedTuple):
    """The clock moves on, and then a row is inserted, or there is a tick or a `finish`."""

    wait_ms: int
    action: str  # "tick", "finish", or the name of the source that gets the row.
    row: tuple = ()  # Pairs of a column and its value.
    salt: int = 0

    def random(self, purpose=""):
        """Decides what else a way of running does here. Removing other steps does not change it."""
        return Random(f"{self.salt} {purpose}")

    def later(self, length_ms):
        """Return the step with its row dated later."""
        row = tuple((name, v + length_ms if name == "ts" and v else v) for name, v in self.row)
        return self._replace(row=row)


def random_steps(random, script, count):
    steps, now_ms = [], START_MS
    # A record from outside cannot wait for a query that is behind. Where a stream keeps only the
    # first copy of a record, the order of arrival would then not be the same.
    merged = script.merged_once
    sources = [each for each in script.sources if each.target not in merged]
    for _ in range(count):
        rows, draw = [step for step in steps if step.row], random.random()
        if draw < 0.005:
            step = Step(0, "finish")
        elif draw < 0.015:  # The clock is set back.
            step = Step(random.choice([-3000, -20_000]), "tick")
        elif draw < 0.15:
            step = Step(random.choice([0, 1000, 3000, 3000, 12_000, 40_000]), "tick")
        elif draw < 0.25 and rows:  # A row is sent again.
            step = random.choice(rows[-6:])._replace(wait_ms=0)
        else:
            source, wait_ms = random.choice(sources), random.choice([0, 0, 0, 500, 2000])
            step = Step(wait_ms, source.target, _row(random, source, now_ms + wait_ms))
        steps.append(step._replace(salt=random.getrandbits(32)))
        now_ms += step.wait_ms
    last = random.choice([Step(0, "finish"), Step(60_000, "tick")])
    return (*steps, last._replace(salt=random.getrandbits(32)))


def _row(random, source, now_ms):
    key = random.choices(["a", "b", "c", None], [8, 6, 2, 1])[0]
    lead_ms = random.choices(
        [0, -500, -2000, -5000, -15_000, -90_000, 2000, 9000, 600_000, 200_000_000],
        [30, 10, 10, 6, 3, 1, 3, 2, 1, 1],
    )[0]
    row = {"k": key, "v": random.choices([random.randrange(20), None], [15, 1])[0]}
    if " ts " in source.head:
        row["ts"] = random.choices([now_ms + lead_ms, None], [40, 1])[0]
    if source.shape == "table" and random.random() < 0.2:
        row |= {"v": None, "$deleted": True}
    return tuple(row.items())
