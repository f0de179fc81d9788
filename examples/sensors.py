"""Print twenty minutes of readings from three machines as JSON Lines, in arrival order.

Each machine reports every 5 seconds over a poor network: readings overtake one another, some are
sent twice, and a few come minutes late. The oven overheats, and the lathe loses its link a while.
"""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, 10, tzinfo=UTC)
USUAL_CELSIUS = {"lathe": 41, "oven": 180, "press": 63}
OVERHEATING_SECONDS = range(660, 750)
OUTAGE_SECONDS = range(380, 500)


def readings(rng: random.Random) -> Iterator[tuple[int, dict[str, object]]]:
    """Yield each reading with the second in which it was taken."""
    for second in range(0, 20 * 60, 5):
        for machine, usual in USUAL_CELSIUS.items():
            if machine == "lathe" and second in OUTAGE_SECONDS:
                continue
            excess = 45 if machine == "oven" and second in OVERHEATING_SECONDS else 0
            celsius = round(rng.gauss(usual + excess, 1.5), 1)
            taken_at = (START + timedelta(seconds=second)).isoformat()
            yield second, {"machine": machine, "taken_at": taken_at, "celsius": celsius}


def arrivals(rng: random.Random) -> Iterator[tuple[float, dict[str, object]]]:
    """Yield each copy of a reading with the second in which it arrives."""
    for second, reading in readings(rng):
        delay = 400 if rng.random() < 0.004 else rng.uniform(0, 20)
        yield second + delay, reading
        if rng.random() < 0.01:
            yield second + delay + rng.uniform(1, 5), reading


if __name__ == "__main__":
    for _, reading in sorted(arrivals(random.Random(1)), key=lambda arrival: arrival[0]):
        print(json.dumps(reading))
