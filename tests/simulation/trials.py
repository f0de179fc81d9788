"""One try of a script in one way, and what the ways have in common."""

from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from tailrace.backends.local.backend import LocalBackend
from tests.simulation.driver import Driver
from tests.simulation.scripts import Script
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


def pauser(driver, chance=0.2):
    query_ids, paused = driver.script.query_ids, set()

    def pause_or_resume(step, among=None):
        if among != 0 and (random := step.random("pause")).random() < chance:
            query_id = random.choice(query_ids[:among])
            driver.execute(f"{'RESUME' if query_id in paused else 'PAUSE'} {query_id}")
            paused.symmetric_difference_update([query_id])

    return pause_or_resume


@contextmanager
def small_steps():
    """Logs are merged and read a few records at a time, so that a short one has many steps too."""
    catch_up = LocalBackend.catch_up
    with (
        patch("tailrace.backends.local.block_logs.MOST_ROW_BLOCKS", 3),
        patch("tailrace.backends.local.tails.FULL_ENTRIES", 40),
        patch("tailrace.backends.local.tails.FEWEST_ENTRIES", 0),
        patch.object(LocalBackend, "catch_up", lambda backend, _: catch_up(backend, 7)),
        patch("tailrace.backends.local.readers._RECORDS_PER_FETCH", 5),
    ):
        yield


def eager_compaction():
    return patch("tailrace.backends.local.compaction._MIN_TO_COMPACT", -(10**6))


@lru_cache(maxsize=4)
def _live(script, steps):
    with Driver(script, aggregates=[Fragile] * ("fragile" in script.sql)) as driver:
        driver.execute(script.sql)
        driver.watch()
        driver.play(steps)
        return driver.results()
