"""Rates and the size of state, which take time to measure. Hold the engine's lock to use them."""

from collections import deque
from time import monotonic

from tailrace.engine.engine import Engine

_SAMPLES = 11
_REUSE_FACTOR = 200  # A count is reused for this many times as long as it took.


class Rates:
    """Records per second into each stream and table, over the last few samples."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, dict[str, int]]] = deque(maxlen=_SAMPLES)

    def sample(self, engine: Engine) -> None:
        nodes = engine.graph.nodes
        self._samples.append((monotonic(), {n: sum(c.offsets) for n, c in nodes.items()}))

    def of(self, name: str) -> float:
        (start, before), (end, after) = self._samples[0], self._samples[-1]
        added = after.get(name, 0) - before.get(name, 0)
        return round(added / (end - start), 2) if added > 0 else 0.0


class StateSizes:
    """The number of stored keys of each query and table, cached.

    Counting reads every key under the engine's lock. So the longer a count took, the longer it is
    reused.
    """

    def __init__(self) -> None:
        self._sizes: dict[tuple[str, str], int] = {}
        self._stale_at = 0.0

    def samples(self, engine: Engine) -> list[tuple[dict[str, str], int]]:
        if (start := monotonic()) >= self._stale_at:
            self._sizes = engine.backend.state_sizes()
            self._stale_at = start + (monotonic() - start) * _REUSE_FACTOR
        return [({label: name}, size) for (label, name), size in self._sizes.items()]
