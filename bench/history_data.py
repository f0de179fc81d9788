"""The readings of the history benchmark, and how its figures are taken."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from time import perf_counter

DEVICES, PERIOD_MS, START_MS = 1000, 2000, 1_778_720_400_000
KEY = "press-500"

_PART = 102_400


@dataclass(frozen=True)
class Readings:
    """Each device reports every 2 s, at a moment of its own. Values are noise with two decimals."""

    count: int

    def parts(self) -> Iterator[list[tuple[str, int, float]]]:
        """Yield the device, the time and the value of each reading, in order of time."""
        random = Random(1)
        phases = sorted((random.randrange(PERIOD_MS), f"press-{n}") for n in range(DEVICES))
        for first in range(0, self.count, _PART):
            part = []
            for number in range(first, min(first + _PART, self.count)):
                phase_ms, device = phases[number % DEVICES]
                time_ms = START_MS + number // DEVICES * PERIOD_MS + phase_ms
                part.append((device, time_ms, round(random.gauss(25, 4), 2)))
            yield part

    def of_key(self) -> list[float]:
        return [value for part in self.parts() for device, _, value in part if device == KEY]


def best_ms(
    ask: Callable[[], list[float]],
    expected: list[float],
    rounds: int = 7,
    clock: Callable[[], float] = perf_counter,
) -> float:
    """Return the shortest time in which a query gave the right values."""
    times = []
    for _ in range(rounds):
        start = clock()
        values = ask()
        times.append(clock() - start)
        if sorted(values) != sorted(expected):
            raise SystemExit(
                f"A query gave {len(values)} values, not the {len(expected)} expected."
            )
    return 1000 * min(times)


def folder_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
