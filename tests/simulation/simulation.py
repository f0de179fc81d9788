"""Makes a script and its steps from a seed, tries the ways of running it, and reports a failure."""

import logging
import os
import traceback
import warnings
from functools import partial
from itertools import zip_longest
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from tests.simulation import files, late_starts, ways
from tests.simulation.kinds import random_script
from tests.simulation.on_kafka import on_kafka
from tests.simulation.steps import random_steps
from tests.simulation.trials import Trial

WAYS = {way.__name__: way for way in ways.WAYS + late_starts.WAYS + files.WAYS}
# Each step is a commit, which takes no time in a folder that is in memory.
_FOLDERS = "/dev/shm" if os.path.isdir("/dev/shm") else None


def case_of(seed):
    script = random_script(random := Random(seed))
    return script, random_steps(random, script, random.randint(10, 35))


def failures(seed, names=WAYS, *, shrinks=True):
    """Yield a report for each of the named ways that gives other results than it should."""
    script, steps = case_of(seed)
    for name in names:
        if fault := fault_of(WAYS[name], script, steps):
            small = _shrunk(WAYS[name], script, steps) if shrinks else (script, steps)
            fault = fault_of(WAYS[name], *small) or fault
            yield f"Seed {seed}, way {name}:\n{small[0].sql}\n\n{fault}\n"


def failure_on_kafka(seed, address):
    """Return a report, or None. It is not shrunk, as each run takes seconds."""
    fault = fault_of(partial(on_kafka, address), *case_of(seed))
    return fault and f"Seed {seed}, on Kafka:\n{fault}\n"


def fault_of(way, script, steps):
    """Return the calls that were made and the first difference, or None if there is none."""
    calls = []
    logging.disable(logging.WARNING)
    try:
        with TemporaryDirectory(dir=_FOLDERS) as folder, warnings.catch_warnings(action="ignore"):
            difference = _difference(*way(Trial(script, steps, Path(folder), calls)))
    except Exception:
        difference = traceback.format_exc()
    finally:
        logging.disable(logging.NOTSET)
    listing = "\n".join(calls).replace(repr(script.sql), "script")
    return difference and f"{listing}\n\n{difference}"


def _difference(expected, got):
    for label, rows in expected.items():
        if rows != got[label]:
            pairs = zip_longest(rows, got[label], fillvalue="nothing")
            lines = [
                f"  {one}" if one == other else f"! {one}, got {other}" for one, other in pairs
            ]
            return "\n".join([f"Expected {label}:", *lines])
    return None


def _shrunk(way, script, steps):
    """Remove statements and steps for as long as the way still fails."""
    while True:
        size = len(script.sql), len(steps)
        for statement in reversed(script.sources + script.queries):
            smaller = script.without(statement)
            fewer = tuple(step for step in steps if not step.row or step.action in smaller.shapes)
            if smaller.queries and fewer and fault_of(way, smaller, fewer):
                script, steps = smaller, fewer
        for length in (8, 3, 1):
            for start in reversed(range(0, len(steps), length)):
                fewer = _without(steps, start, start + length)
                if fewer and fault_of(way, script, fewer):
                    steps = fewer
        if size == (len(script.sql), len(steps)):
            return script, steps


def _without(steps, start, stop):
    """The next step takes over the waits, so that the others happen at the times they did."""
    wait_ms = sum(step.wait_ms for step in steps[start : stop + 1])
    following = [step._replace(wait_ms=wait_ms) for step in steps[stop : stop + 1]]
    return (*steps[:start], *following, *steps[stop + 1 :])
