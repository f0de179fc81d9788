"""What the API answers with. Everything is read through the stores' interfaces."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec import Struct, convert, json

from tailrace.factory.contract.latest import Latest
from tailrace.factory.dashboard.ageing import next_limit_ms
from tailrace.factory.dashboard.causes import concern_of
from tailrace.factory.dashboard.rows import FleetRow, fleet_row
from tailrace.factory.dashboard.tracks import (
    RISK,
    Point,
    Quality,
    Track,
    bucket_tracks,
    sample_tracks,
)
from tailrace.factory.graph.observations import Bucket, stored_observations
from tailrace.factory.processor.processor import Refusal
from tailrace.factory.reader import Reader
from tailrace.factory.settings import Settings
from tailrace.factory.stores import layout
from tailrace.factory.stores.interfaces import Stores
from tailrace.serving import ADMIN_ONLY

LISTED = 50  # Refused messages, or alerts of one concern.
IMAGES = 12

_MOST_BUCKETS = 720  # About. Past this many, neighbours are merged.
_IMAGE_DAYS = 2
_ALERTS_SEARCHED = 5000
_REFUSALS_SEARCHED = 200
_EXCERPT_CHARACTERS = 600
_NAMED_FACTORY = re.compile(r'"factory_id"\s*:\s*("(?:[^"\\]|\\.){1,250}")')
_LATEST = json.Decoder(Latest)


class Series(Struct):
    factory_id: str
    from_ms: int
    to_ms: int
    bucket_ms: int
    resolution: str  # samples or buckets
    tracks: list[Track]
    quality: list[Quality]
    source_counts: dict[int, int]  # By a bucket's start: its samples with any reading at all.


class Refused(Struct, gc=False):
    received_at: str
    reason: str
    factory_id: str | None  # The one that the message names, however broken it is.
    excerpt: str


class Picture(Struct, gc=False):
    event_type: str
    source_timestamp: str
    s3_key: str


class _ProcessedImage(Struct):
    source_timestamp: str
    data: dict[str, Any]


def refused_row(refusal: Refusal) -> Refused:
    named = _NAMED_FACTORY.search(refusal.message)
    try:
        factory_id = json.decode(named[1], type=str) if named else None
    except ValueError:
        factory_id = None
    excerpt = refusal.message[:_EXCERPT_CHARACTERS]
    return Refused(refusal.received_at, refusal.reason, factory_id, excerpt)


def without_text(rows: Iterable[Refused]) -> list[Refused]:
    """Return what others than admins may see. A reason can quote its message, so it goes too."""
    return [Refused(row.received_at, ADMIN_ONLY, None, "") for row in rows]


def listed_alerts(newest_first: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep the newest of each concern, so that a flood of lost heartbeats pushes out no fire."""
    counts, kept = Counter[str](), []
    for alert in newest_first:
        counts[concern := concern_of(alert["reason"])] += 1
        if counts[concern] <= LISTED:
            kept.append(alert | {"concern": concern})
    return kept


class Views:
    def __init__(self, stores: Stores, settings: Settings) -> None:
        self.reader, self._settings = Reader(stores, settings.bucket_minutes), settings
        self._table, self._objects = stores.table, stores.objects

    def latest(self, factory_id: str) -> Latest | None:
        item = self.reader.latest(factory_id)
        return _LATEST.decode(item.body) if item else None

    def everyone(self) -> list[Latest]:
        return list(filter(None, map(self.latest, self.reader.factory_ids())))

    def row(self, latest: Latest, now_ms: int) -> FleetRow:
        return fleet_row(latest, self._settings.risk_of(latest.factory_id), now_ms)

    def next_limit_ms(self, latest: Latest, now_ms: int) -> int | None:
        return next_limit_ms(latest, self._settings.risk_of(latest.factory_id), now_ms)

    def fleet(self, factories: Iterable[Latest], now_ms: int) -> list[FleetRow]:
        """Lowest score first. A factory with no score yet comes just before the safe ones."""
        rows = (self.row(latest, now_ms) for latest in factories)
        unscored = self._settings.risk.safe_from - 0.001
        return sorted(rows, key=lambda row: unscored if row.score is None else row.score)

    def limits(self, factory_id: str) -> dict[str, object]:
        return {
            "risk": self._settings.risk_of(factory_id),
            "ai_score_threshold": self._settings.ai_score_threshold,
            "sample_interval_ms": round(self._settings.expected_sample_interval_seconds * 1000),
        }

    def series(self, factory_id: str, hours: int, now_ms: int) -> Series:
        return self.between(factory_id, now_ms - hours * layout.HOUR_MS, now_ms, now_ms)

    def between(self, factory_id: str, from_ms: int, to_ms: int, now_ms: int) -> Series:
        """An hour is drawn from what snapshots held, filed by its own time: so a backlog heals it.

        It runs on past its end, since a device's clock may be ahead.
        """
        settings = self._settings
        merged = -((from_ms - to_ms) // (_MOST_BUCKETS * settings.bucket_ms))
        bucket_ms = settings.bucket_ms * max(merged, 1)
        kept_from_ms = now_ms - round(settings.graph_ttl_hours * layout.HOUR_MS)
        bodies = self._graph(factory_id, from_ms - from_ms % bucket_ms, to_ms, kept_from_ms)
        tracks, quality, counts = bucket_tracks(bodies, bucket_ms)
        series = Series(factory_id, from_ms, to_ms, bucket_ms, "buckets", tracks, quality, counts)
        if to_ms - from_ms <= layout.HOUR_MS and from_ms >= kept_from_ms:
            span_ms = to_ms - from_ms + round(settings.future_tolerance_seconds * 1000)
            samples = stored_observations(self._table, span_ms, Bucket(factory_id, from_ms))
            series.resolution, series.tracks = "samples", sample_tracks(samples)
        return series

    def _graph(
        self, factory_id: str, from_ms: int, to_ms: int, kept_from_ms: int
    ) -> Iterator[bytes]:
        """Yield the graph items of a range in order. Their objects stand in once they expire."""
        prefix, minutes = self._settings.s3_output_prefix.strip("/"), self._settings.bucket_minutes
        # An item lives from when it is written, which is after its bucket has ended.
        cut_ms = max(kept_from_ms - kept_from_ms % self._settings.bucket_ms, from_ms)
        end_ms = min(cut_ms, to_ms - to_ms % self._settings.bucket_ms + self._settings.bucket_ms)
        first, end = (layout.graph_key(prefix, factory_id, minutes, ms) for ms in (from_ms, end_ms))
        days = range(from_ms - from_ms % layout.DAY_MS, end_ms, layout.DAY_MS)
        for day_ms in days if from_ms < end_ms else ():
            folder = layout.graph_day_folder(prefix, factory_id, minutes, day_ms)
            yield from (
                body for key, body in sorted(self._objects.scan(folder)) if first <= key < end
            )
        if cut_ms <= to_ms:
            yield from (item.body for item in self.reader.graph(factory_id, cut_ms, to_ms))

    def risk(self, factory_id: str, now_ms: int) -> list[Point]:
        tracks = self.series(factory_id, 1, now_ms).tracks
        return next((track.points for track in tracks if track.metric == RISK), [])

    def alerts(self, factory_id: str | None) -> list[dict[str, Any]]:
        return listed_alerts(self.reader.alerts(factory_id, _ALERTS_SEARCHED))

    def refused(self, factory_id: str | None, now_ms: int) -> list[Refused]:
        found = self.reader.refused(now_ms, LISTED if factory_id is None else _REFUSALS_SEARCHED)
        rows = map(refused_row, convert(found, list[Refusal]))
        return [row for row in rows if factory_id in (None, row.factory_id)][:LISTED]

    def images(self, latest: Latest, now_ms: int) -> list[Picture]:
        """Return the newest of the last two days, or else the last there ever was."""
        last = latest.latest_image_snapshot
        if last is None:
            return []
        found = list(islice(self._recent_images(latest.factory_id, now_ms), IMAGES))
        return found or [Picture(last.event_type, last.source_timestamp, last.s3_key)]

    def image(self, factory_id: str, key: str) -> bytes | None:
        """A device chooses the key in its message, so only its own images are looked for."""
        is_own = key.startswith(f"image_snapshot/factory_id={factory_id}/")
        return self._objects.get(key) if is_own and ".." not in key.split("/") else None

    def _recent_images(self, factory_id: str, now_ms: int) -> Iterator[Picture]:
        for days_ago in range(-1, _IMAGE_DAYS + 1):  # A device's clock may be past midnight.
            day = layout.day_folder(now_ms - days_ago * layout.DAY_MS)
            folder = f"processed/{factory_id}/image_snapshot/{day}/"
            for key in sorted(self._objects.keys(folder), reverse=True):
                if body := self._objects.get(key):
                    it = json.decode(body, type=_ProcessedImage)
                    yield Picture(it.data["event_type"], it.source_timestamp, it.data["s3_key"])
