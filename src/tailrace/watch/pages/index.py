"""The names of all devices and signals, which every open page shares.

Reading all of `signals_latest` is quick for a small plant, and then each request sees a fresh copy.
For a large one it is done in the background, and seldom enough to take a small share of the time.
The values that a page shows are then looked up by key.
"""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing
from sys import intern
from time import monotonic

from tailrace.charting import Key, PullReader
from tailrace.watch.pages.latest import (
    LATEST_SQL,
    Latest,
    Presence,
    Status,
    look_up,
    presences_of,
    status_of,
)

_FRESH_SECONDS = 0.25
_QUICK_SIGNALS = 2000  # With up to this many, a request waits for a fresh copy.
_REST_PER_WORK = 15
_OLDEST_SECONDS = 60


class Index:
    """`signals_latest` at one moment."""

    def __init__(self, devices: dict[str, list[Latest]], now_ms: int) -> None:
        self.devices, self.now_ms = devices, now_ms
        self.signals = sum(map(len, devices.values()))
        self.presences = presences_of(devices, now_ms)
        self.read_at = monotonic()

    async def statuses(self, reader: PullReader, keys: Iterable[Key]) -> list[Status]:
        """Return the present status of these signals. One that does not exist is left out."""
        keys = list(dict.fromkeys(keys))
        if self.signals > _QUICK_SIGNALS:
            found = await look_up(reader, keys)
        else:
            devices = {device for device, _ in keys}
            found = {it.key: it for device in devices for it in self.devices.get(device, ())}
        unknown = Presence("live", 0)
        return [
            status_of(found[key], self.presences.get(key[0], unknown), reader.now_ms)
            for key in keys
            if key in found
        ]


class Indexer:
    """Keeps the index current while pages ask for it. Use it only from the event loop."""

    def __init__(self) -> None:
        self._index: Index | None = None
        self._reading: asyncio.Task[Index] | None = None
        self._work_seconds = 0.0

    async def index(self, reader: PullReader) -> Index:
        if self._reading and self._reading.done():
            reading, self._reading = self._reading, None
            reading.result()  # If it failed in the background, this request says why.
        index = self._index
        age_seconds = monotonic() - index.read_at if index else _OLDEST_SECONDS
        is_quick = index is None or index.signals <= _QUICK_SIGNALS
        rest_seconds = _FRESH_SECONDS if is_quick else _REST_PER_WORK * self._work_seconds
        if index and age_seconds < min(rest_seconds, _OLDEST_SECONDS):
            return index
        self._reading = reading = self._reading or asyncio.create_task(self._read(reader.shared()))
        if index and not is_quick and age_seconds < _OLDEST_SECONDS:
            return index
        try:
            return await asyncio.shield(reading)
        finally:
            if self._reading is reading and reading.done():
                self._reading = None

    async def _read(self, reader: PullReader) -> Index:
        started_at, devices = monotonic(), dict[str, list[Latest]]()
        async with aclosing(reader.batches(LATEST_SQL)) as batches:
            async for rows in batches:
                for device, signal, *rest in rows:
                    latest = Latest(intern(device), intern(signal), *rest)
                    devices.setdefault(device, []).append(latest)
        self._index = await reader.service.in_scan_thread(lambda: Index(devices, reader.now_ms))
        self._work_seconds = monotonic() - started_at
        return self._index
