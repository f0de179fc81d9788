"""Figures that take time to measure: rates, and the size of state. Use them under the lock."""

from collections import deque
from time import monotonic

from tailrace.backends.local.engine import DurableEngine

_SAMPLES = 11
_RESTS_PER_COUNT = 200


class Rates:
    """Records per second into each stream and table, over the last few samples."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, dict[str, int]]] = deque(maxlen=_SAMPLES)

    def sample(self, engine: DurableEngine) -> None:
        nodes = engine.graph.nodes
        self._samples.append((monotonic(), {n: sum(c.offsets) for n, c in nodes.items()}))

    def of(self, name: str) -> float:
        (start, before), (end, after) = self._samples[0], self._samples[-1]
        added = after.get(name, 0) - before.get(name, 0)
        return round(added / (end - start), 2) if added > 0 else 0.0


class StateSizes:
    """Counting reads every key under the lock, so a count that took long is used for a while."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        self._stale_at = 0.0

    def samples(self, engine: DurableEngine) -> list[tuple[dict[str, str], int]]:
        if (start := monotonic()) >= self._stale_at:
            self._sizes = engine.state_backend.sizes()
            self._stale_at = start + (monotonic() - start) * _RESTS_PER_COUNT
        owners = {f"query {query_id}": {"query": query_id} for query_id in engine.graph.queries}
        for log in engine.topics.values():
            if log.node:
                owners[f"source {log.id}"] = {"source": log.source.name}
        return [(labels, self._sizes.get(owner, 0)) for owner, labels in owners.items()]
