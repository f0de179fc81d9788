"""The graph aggregator, over any stores. All the buckets of a run go through one rollup job.

A run is a generator of short steps, so that a live pipeline can take messages between them.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import MsgspecError, Struct, convert, json, structs

from tailrace import StorageError, UsageError
from tailrace.factory.contract.envelope import is_safe_id, read_time
from tailrace.factory.contract.times import Clock, format_time, system_clock
from tailrace.factory.graph.items import from_graph_object, graph_attributes, graph_object
from tailrace.factory.graph.observations import Bucket, stored_bodies
from tailrace.factory.graph.pending import marked, unmark
from tailrace.factory.graph.rollup import Rollup
from tailrace.factory.graph.sections import Section
from tailrace.factory.settings import Settings
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import Item, Stores

Source = Callable[[Bucket], Iterable[bytes]]  # Gives observations as they are stored.

BUCKETS_PER_JOB = 200  # About 10 MB of the engine's state, and one step to close it all.
_BUCKETS_PER_STEP = 4
_MOST_ATTEMPTS = 50


class Written(Struct, gc=False):
    bucket: Bucket
    item: Item
    source_count: int
    object_key: str | None
    is_changed: bool


class _Event(Struct):
    factories: list[str] | None = None
    bucket_minutes: int | None = None
    lookback_buckets: int | None = None
    bucket_start: str | None = None
    write_dynamodb: bool = True
    write_s3: bool = True


class Aggregator(Struct, frozen=True):
    stores: Stores
    settings: Settings
    wall_clock: Clock = system_clock  # For `ttl` and `created_at`.
    writes_table: bool = True
    writes_objects: bool = True

    def handle(self, event: object, now_ms: int) -> dict[str, Any]:
        """Take an event of Aegis-Pi's aggregator function, and return its answer."""
        try:
            asked = convert(event or {}, _Event, strict=False)
            minutes = asked.bucket_minutes or self.settings.bucket_minutes
            settings = structs.replace(self.settings, bucket_minutes=minutes)
            settings.__post_init__()
            buckets = _asked_buckets(asked, settings, now_ms)
        except (MsgspecError, ValueError) as error:
            raise UsageError(f"The aggregator's event is wrong: {error}.") from None
        own = Aggregator(
            self.stores, settings, self.wall_clock, asked.write_dynamodb, asked.write_s3
        )
        is_regular = own == self and asked.bucket_start is None
        steps = own.run(now_ms, now_ms, buckets) if is_regular else own.write(buckets)
        processed = [_processed(it) for step in steps for it in step]
        return {"status": "ok", "bucket_minutes": minutes, "processed": processed}

    def run(
        self,
        now_ms: int,
        closed_by_ms: int | None,
        also: Sequence[Bucket] = (),
        only: Container[str] | None = None,
    ) -> Iterator[list[Written]]:
        """Write these buckets, and the marked ones: all, or those closed by some time.

        Marks of factories that are not in `only` are left to another processor.
        """
        table, size_ms = self.stores.table, self.settings.bucket_ms
        marks = marked(table, None if closed_by_ms is None else closed_by_ms // size_ms * size_ms)
        due: dict[Bucket, list[Item]] = {bucket: [] for bucket in also}
        for (factory_id, start_ms), item in marks.items():  # The size may have been another then.
            if only is None or factory_id in only:
                due.setdefault(Bucket(factory_id, start_ms // size_ms * size_ms), []).append(item)
        for step in self.write(list(due)):
            with self.stores.batch():
                for item in (item for it in step for item in due[it.bucket]):
                    unmark(table, item, now_ms)
            yield step

    def write(
        self, buckets: Sequence[Bucket], source: Source | None = None
    ) -> Iterator[list[Written]]:
        """Write these buckets, from the table's observations unless there is another source."""
        settings = self.settings
        source = source or partial(stored_bodies, self.stores.table, settings.bucket_ms)
        for some in _slices(buckets, BUCKETS_PER_JOB):
            job = Rollup(
                bucket_minutes=settings.bucket_minutes,
                ai_threshold=settings.ai_score_threshold,
                sample_interval_ms=round(settings.expected_sample_interval_seconds * 1000),
            )
            for few in _slices(some, _BUCKETS_PER_STEP):
                job.add(few, [it for bucket in few for it in source(bucket)])
                yield []
            job.finish()
            for few in _slices(some, _BUCKETS_PER_STEP):
                with self.stores.batch():
                    step = [self._store(bucket, job.take(bucket)) for bucket in few]
                yield step

    def _store(self, bucket: Bucket, sections: Section) -> Written:
        table, minutes = self.stores.table, self.settings.bucket_minutes
        pk, sk = layout.factory_pk(bucket.factory_id), layout.graph_sk(minutes, bucket.start_ms)
        prefix = self.settings.s3_output_prefix.strip("/")
        key = layout.graph_key(prefix, bucket.factory_id, minutes, bucket.start_ms)
        for _ in range(_MOST_ATTEMPTS):
            stored, wall_ms = table.get(pk, sk), self.wall_clock()
            earlier = json.decode(stored.body) if stored else self._archived(bucket, key, wall_ms)
            attributes = graph_attributes(sections, earlier, minutes, wall_ms)
            is_changed = stored is None or attributes is not earlier
            if stored is None:  # An item that comes back lives as long as a new one.
                now = format_time(wall_ms // 1000 * 1000)
                attributes = attributes | {"created_at": now, "updated_at": now}
                stored = Item(pk, sk, b"", wall_ms // 1000 + self._ttl_ms // 1000)
            item = structs.replace(stored, body=json.encode(attributes))
            if is_changed and self.writes_table and not table.swap(item):
                continue
            if self.writes_objects:
                self.stores.objects.put({key: graph_object(item)})
                if self._is_overtaken(item, is_changed):
                    continue
            count = attributes["quality"]["source_count"]
            return Written(bucket, item, count, key if self.writes_objects else None, is_changed)
        raise StorageError(
            f"Other writers keep changing {sk} of {bucket.factory_id}.", fix="Retry."
        )

    def _is_overtaken(self, item: Item, was_swapped: bool) -> bool:
        """Another run may have written a better object just before ours."""
        if not (self.writes_table and self.stores.table.write_lag_ms):
            return False
        current = self.stores.table.get(item.pk, item.sk)
        return current is not None and current.revision != item.revision + was_swapped

    def _archived(self, bucket: Bucket, key: str, wall_ms: int) -> Section | None:
        """The object outlives the item and the observations, and must not get poorer either."""
        may_have_expired = abs(wall_ms - bucket.start_ms) >= self._ttl_ms
        body = self.stores.objects.get(key) if may_have_expired else None
        return from_graph_object(body) if body else None

    @property
    def _ttl_ms(self) -> int:
        return round(self.settings.graph_ttl_hours * layout.HOUR_MS)


def _asked_buckets(asked: _Event, settings: Settings, now_ms: int) -> list[Bucket]:
    size_ms, factory_ids = settings.bucket_ms, asked.factories or settings.factory_ids
    if not all(is_safe_id("factory_id", it) for it in factory_ids):
        raise ValueError("one of its factories is no factory_id")
    if asked.bucket_start is None:
        count, end_ms = (
            asked.lookback_buckets or settings.lookback_buckets,
            now_ms // size_ms * size_ms,
        )
        starts = range(max(end_ms - count * size_ms, 0), end_ms, size_ms)
    elif (start_ms := read_time("bucket_start", asked.bucket_start)) % size_ms:
        raise ValueError(f"no bucket starts at {asked.bucket_start}")
    else:
        starts = range(start_ms, start_ms + 1)
    return [Bucket(factory_id, start) for factory_id in factory_ids for start in starts]


def _processed(written: Written) -> dict[str, Any]:
    return {
        "factory_id": written.bucket.factory_id,
        "bucket_start": format_time(written.bucket.start_ms),
        "source_count": written.source_count,
        "dynamodb_sk": written.item.sk,
        "s3_key": written.object_key,
    }


def _slices(buckets: Sequence[Bucket], size: int) -> Iterator[Sequence[Bucket]]:
    return (buckets[start : start + size] for start in range(0, len(buckets), size))
