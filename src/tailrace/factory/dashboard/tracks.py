"""Observations and graph items as the lines of charts. What is missing has no point."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

from msgspec import Struct, json

from tailrace.factory.contract.readings import AI_SCORES, SENSOR_READINGS, USAGES
from tailrace.factory.contract.times import parse_time
from tailrace.factory.graph.observations import Observation, Readings, RiskPoint, Usages

RISK = "risk_score"

Point = tuple[float, ...]  # Time and value; or a bucket's start, mean, minimum and maximum.
Quality = tuple[int, int, int]  # A bucket's start, and its sensor samples: received and expected.

_Points = defaultdict[tuple[str, str | None], list[Point]]


class Track(Struct, gc=False):
    metric: str
    node: str | None
    points: list[Point]


class _Summary(Struct, gc=False):
    mean: float
    min: float
    max: float
    count: int = 0

    def merged(self, other: "_Summary") -> "_Summary":
        count = (self.count or 1) + (other.count or 1)
        mean = self.mean + (other.mean - self.mean) * (other.count or 1) / count
        return _Summary(mean, min(self.min, other.min), max(self.max, other.max), count)


class _Infra(Struct, gc=False):
    nodes: list[dict[str, _Summary | str]] = []


class _Detection(Struct, gc=False):
    by_type: dict[str, _Summary] = {}


class _Counts(Struct, gc=False):
    source_count: int
    expected_count: int
    sensor_count: int | None = None


class _Bucket(Struct, gc=False):
    """Only what charts draw, which decodes several times as fast as the whole item."""

    bucket_start: str
    sensor: dict[str, _Summary]
    risk: dict[str, _Summary]
    infra: _Infra
    ai_detection: _Detection
    quality: _Counts
    bucket_minutes: int = 5


_BUCKET = json.Decoder(_Bucket)


def sample_tracks(observations: Iterable[Observation]) -> list[Track]:
    points: _Points = defaultdict(list)

    def add(time_ms: int, node: str | None, values: object, metrics: Iterable[str]) -> None:
        for metric in metrics:
            if (value := getattr(values, metric)) is not None:
                points[metric, node].append((time_ms, value))

    for it in observations:
        if isinstance(it, Readings):
            add(it.time_ms, None, it, SENSOR_READINGS + AI_SCORES)
        elif isinstance(it, RiskPoint):
            points[RISK, None].append((it.time_ms, it.score))
        elif isinstance(it, Usages):
            for node in it.nodes:
                add(it.time_ms, node.node_id, node, USAGES if node.node_id else ())
    return [Track(metric, node, own) for (metric, node), own in points.items()]


def bucket_tracks(
    bodies: Iterable[bytes], step_ms: int = 1
) -> tuple[list[Track], list[Quality], dict[int, int]]:
    """Also return each bucket's quality, and its `source_count` by its start.

    The graph items, in time order, are merged into buckets that start at multiples of `step_ms`.
    """
    summaries = defaultdict[tuple[str, str | None], dict[int, _Summary]](dict)
    sensed, expected, source_counts = Counter[int](), Counter[int](), Counter[int]()

    def add(start_ms: int, node: str | None, own: Mapping[str, Any]) -> None:
        for metric, it in own.items():
            if isinstance(it, _Summary):
                earlier = summaries[metric, node].get(start_ms)
                summaries[metric, node][start_ms] = earlier.merged(it) if earlier else it

    next_ms = None
    for bucket in map(_BUCKET.decode, bodies):
        own_ms, length_ms = parse_time(bucket.bucket_start), bucket.bucket_minutes * 60_000
        start_ms = own_ms - own_ms % step_ms
        # Where items are merged, one that is absent must still count as expected.
        for absent_ms in range(next_ms or own_ms, own_ms, length_ms) if step_ms > length_ms else ():
            expected[absent_ms - absent_ms % step_ms] += bucket.quality.expected_count
        next_ms = own_ms + length_ms
        # A bucket with more samples than expected does not make up for another's lack.
        most = bucket.quality.expected_count if step_ms > length_ms else inf
        sensed[start_ms] += int(min(_sensor_count(bucket), most))
        expected[start_ms] += bucket.quality.expected_count
        source_counts[start_ms] += bucket.quality.source_count
        add(start_ms, None, bucket.sensor | bucket.ai_detection.by_type)
        add(start_ms, None, {RISK: bucket.risk.get("score")})
        for node in bucket.infra.nodes:
            add(start_ms, str(node["node_id"]), node)
    tracks = [
        Track(metric, node, [(at, it.mean, it.min, it.max) for at, it in own.items()])
        for (metric, node), own in summaries.items()
    ]
    quality = [(at, sensed[at], count) for at, count in expected.items()]
    return tracks, quality, {at: source_counts[at] for at in expected}


def _sensor_count(bucket: _Bucket) -> int:
    """An item of an older release has none, and counted empty messages in its `source_count`."""
    if bucket.quality.sensor_count is not None:
        return bucket.quality.sensor_count
    readings = max((it.count for it in bucket.sensor.values()), default=0)
    return min(readings, bucket.quality.source_count)
