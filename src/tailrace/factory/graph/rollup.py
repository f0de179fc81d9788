"""Running `rollup.sql` as a bounded job."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import tailrace
from tailrace.factory.contract.times import format_time
from tailrace.factory.graph.observations import Observation
from tailrace.factory.graph.sections import TABLES, Section, Tables, nest


class Bucket(NamedTuple):
    factory_id: str
    start_ms: int


def roll_up(
    buckets: Collection[Bucket],
    observations: Iterable[Observation],
    *,
    bucket_minutes: int | None = None,
    ai_threshold: float | None = None,
    sample_interval_ms: int | None = None,
) -> dict[Bucket, Section]:
    """Return each bucket's bounds and sections. A setting that is None has the script's default."""
    settings = {
        "bucket_minutes": bucket_minutes,
        "ai_threshold": ai_threshold,
        "sample_interval_ms": sample_interval_ms,
    }
    variables = {name: value for name, value in settings.items() if value is not None}
    with tailrace.connect(bounded=True) as db:
        db.execute(files(__package__).joinpath("rollup.sql").read_text(), variables=variables)
        results = {table: db.subscribe(f"SELECT * FROM {table} EMIT CHANGES;") for table in TABLES}
        db.insert("buckets", [{"factory_id": id_, "time_ms": start} for id_, start in buckets])
        _insert(db, observations)
        db.finish()
    found: dict[Bucket, Tables] = defaultdict(lambda: {table: [] for table in TABLES})
    for table, rows in results.items():
        for row in rows.poll():
            found[Bucket(row["FACTORY_ID"], row["WINDOWSTART"])][table].append(row)
    for bucket in buckets:
        if bucket not in found:
            raise ValueError(f"No bucket starts at {format_time(bucket.start_ms)}.")
    return {bucket: nest(found[bucket]) for bucket in buckets}


def _insert(db: tailrace.Connection, observations: Iterable[Observation]) -> None:
    # Of two readings at one instant, SQL takes the later to arrive as the last. A fixed order
    # makes a rerun give the same item, whatever order the store returns them in.
    ordered = sorted(observations, key=lambda it: (it.stream, it.time_ms, it.id))
    for stream, batch in groupby(ordered, lambda it: it.stream):
        rows = [
            {"factory_id": it.factory_id, "time_ms": it.time_ms, "id": it.id, **it.values}
            for it in batch
        ]
        db.insert(stream, rows)
