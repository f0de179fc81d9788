"""Buckets again from the processed objects, which outlive the table's observations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

from msgspec import MsgspecError, Struct, json

from tailrace import DataError
from tailrace.factory.contract.latest import Latest
from tailrace.factory.contract.states import FactoryState, InfraState
from tailrace.factory.contract.times import format_time, parse_time
from tailrace.factory.graph.aggregator import Aggregator, Written
from tailrace.factory.graph.observations import Bucket, Observation, as_stored, observe, risk_point
from tailrace.factory.stores.interfaces import Objects
from tailrace.factory.stores.layout import HOUR_MS, processed_folder

S = TypeVar("S", FactoryState, InfraState)


class _Record(Struct, Generic[S]):
    source_message_id: str
    factory_id: str
    source_timestamp: str
    data: S


_DATASETS = {"factory_state": _Record[FactoryState], "infra_state": _Record[InfraState]}


def rebuild(
    aggregator: Aggregator, factory_ids: Iterable[str], from_ms: int, to_ms: int
) -> Iterator[Written]:
    """Write the buckets that overlap [from, to), but no new one where nothing at all was stored."""
    size_ms, first_ms = aggregator.settings.bucket_ms, from_ms - from_ms % HOUR_MS

    @lru_cache(maxsize=1)
    def hour(factory_id: str, hour_ms: int) -> dict[int, list[Observation]]:
        by_start = defaultdict(list)
        for it in _observations(aggregator.stores.objects, factory_id, hour_ms):
            by_start[it.time_ms - it.time_ms % size_ms].append(it)
        return by_start

    def source(bucket: Bucket) -> list[bytes]:
        factory_id, start_ms = bucket
        return as_stored(hour(factory_id, start_ms - start_ms % HOUR_MS).get(start_ms, []))

    buckets = [
        Bucket(factory_id, start_ms)
        for factory_id in factory_ids
        for hour_ms in range(first_ms, to_ms, HOUR_MS)
        for start_ms in sorted(hour(factory_id, hour_ms))
        if from_ms < start_ms + size_ms and start_ms < to_ms
    ]
    return (written for step in aggregator.write(buckets, source) for written in step)


def _observations(objects: Objects, factory_id: str, hour_ms: int) -> Iterator[Observation]:
    # A burst of changes names its snapshots ahead of their calculations, so the first ten
    # minutes of the next hour are read too.
    next_ms = hour_ms + HOUR_MS
    lead = processed_folder(factory_id, "state_snapshot", next_ms) + format_time(next_ms)[:-5]
    folders = {it: [processed_folder(factory_id, it, hour_ms)] for it in _DATASETS}
    folders["state_snapshot"] = [processed_folder(factory_id, "state_snapshot", hour_ms), lead]
    for dataset, prefixes in folders.items():
        for key, body in (found for prefix in prefixes for found in objects.scan(prefix)):
            try:
                observation = _observation(dataset, body)
            except (MsgspecError, ValueError) as error:
                raise DataError(f"The object {key} cannot be read: {error}.") from None
            if observation and hour_ms <= observation.time_ms < hour_ms + HOUR_MS:
                yield observation


def _observation(dataset: str, body: bytes) -> Observation | None:
    if dataset not in _DATASETS:
        return risk_point(json.decode(body, type=Latest))
    it: _Record[FactoryState] = json.decode(body, type=_DATASETS[dataset])
    return observe(it.factory_id, parse_time(it.source_timestamp), it.source_message_id, it.data)
