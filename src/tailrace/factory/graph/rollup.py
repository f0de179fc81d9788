"""Running `rollup.sql` as a bounded job."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from functools import lru_cache
from importlib.resources import files

import tailrace
from tailrace.factory.contract.times import format_time
from tailrace.factory.graph.observations import Bucket, Observation, as_stored, by_stream
from tailrace.factory.graph.sections import TABLES, Section, Tables, nest

__all__ = ["Bucket", "Rollup", "roll_up"]

_Engine = tuple[tailrace.Connection, dict[str, tailrace.Subscription]]
_VARIABLES = "bucket_minutes", "ai_threshold", "sample_interval_ms"


class Rollup:
    """One job, fed a few buckets at a time. A setting that is None has the script's default."""

    def __init__(
        self,
        *,
        bucket_minutes: int | None = None,
        ai_threshold: float | None = None,
        sample_interval_ms: int | None = None,
    ) -> None:
        settings = bucket_minutes, ai_threshold, sample_interval_ms
        self._idle = _idle_engines(*settings)
        try:
            self._db, self._results = self._idle.pop()
        except IndexError:
            self._db, self._results = _start_engine(*settings)
        self._found: dict[Bucket, Tables] = defaultdict(lambda: {table: [] for table in TABLES})

    def add(self, buckets: Collection[Bucket], bodies: list[bytes]) -> None:
        """Give these buckets all their observations, as they are stored."""
        self._db.insert("buckets", [{"factory_id": id_, "time_ms": ms} for id_, ms in buckets])
        for name, lines in by_stream(bodies).items():
            self._db.insert(name, lines)

    def finish(self) -> None:
        self._db.finish()
        for table, rows in self._results.items():
            for row in rows.poll():
                self._found[Bucket(row["FACTORY_ID"], row["WINDOWSTART"])][table].append(row)
        self._db.reset()
        self._idle.append((self._db, self._results))

    def take(self, bucket: Bucket) -> Section:
        """Return a bucket's bounds and sections, once the job has finished."""
        if bucket not in self._found:
            raise ValueError(f"No bucket starts at {format_time(bucket.start_ms)}.")
        return nest(self._found.pop(bucket))


def roll_up(
    buckets: Collection[Bucket],
    observations: Iterable[Observation],
    *,
    bucket_minutes: int | None = None,
    ai_threshold: float | None = None,
    sample_interval_ms: int | None = None,
) -> dict[Bucket, Section]:
    """Run a whole job at once."""
    job = Rollup(
        bucket_minutes=bucket_minutes,
        ai_threshold=ai_threshold,
        sample_interval_ms=sample_interval_ms,
    )
    job.add(buckets, as_stored(observations))
    job.finish()
    return {bucket: job.take(bucket) for bucket in dict.fromkeys(buckets)}


@lru_cache(maxsize=4)
def _idle_engines(*settings: float | None) -> deque[_Engine]:
    """Planning the script costs as much as ten buckets, so a job leaves its engine to the next."""
    return deque(maxlen=1)


def _start_engine(*settings: float | None) -> _Engine:
    variables = {name: it for name, it in zip(_VARIABLES, settings, strict=True) if it is not None}
    db = tailrace.connect(bounded=True)
    db.execute(files(__package__).joinpath("rollup.sql").read_text(), variables=variables)
    return db, {it: db.subscribe(f"SELECT * FROM {it} EMIT CHANGES;") for it in TABLES}
