"""Observations and graph items as the lines of charts. What is missing has no point."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, json

from tailrace.factory.contract.readings import AI_SCORES, SENSOR_READINGS, USAGES
from tailrace.factory.contract.times import parse_time
from tailrace.factory.graph.observations import Observation, Readings, RiskPoint, Usages
from tailrace.factory.stores.interfaces import Item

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
    return _tracks(points)


def bucket_tracks(items: Iterable[Item]) -> tuple[list[Track], list[Quality], dict[int, int]]:
    """Also return each bucket's quality, and its `source_count` by its start."""
    points: _Points = defaultdict(list)
    quality, source_counts = [], {}

    def add(start_ms: int, node: str | None, summaries: Mapping[str, Any]) -> None:
        for metric, it in summaries.items():
            if isinstance(it, _Summary):
                points[metric, node].append((start_ms, it.mean, it.min, it.max))

    for bucket in (_BUCKET.decode(item.body) for item in items):
        start_ms = parse_time(bucket.bucket_start)
        quality.append((start_ms, _sensor_count(bucket), bucket.quality.expected_count))
        source_counts[start_ms] = bucket.quality.source_count
        add(start_ms, None, bucket.sensor | bucket.ai_detection.by_type)
        add(start_ms, None, {RISK: bucket.risk.get("score")})
        for node in bucket.infra.nodes:
            add(start_ms, str(node["node_id"]), node)
    return _tracks(points), quality, source_counts


def _sensor_count(bucket: _Bucket) -> int:
    """An item of an older release has none, and counted empty messages in its `source_count`."""
    if bucket.quality.sensor_count is not None:
        return bucket.quality.sensor_count
    readings = max((it.count for it in bucket.sensor.values()), default=0)
    return min(readings, bucket.quality.source_count)


def _tracks(points: _Points) -> list[Track]:
    return [Track(metric, node, own) for (metric, node), own in points.items()]
